package placement

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Carried reports whether some node that is not dead sends a route for an address over an established session. A
// speaker that is expected back counts, since a router keeps its routes through a graceful restart.
func (c *Cluster) Carried(addr netip.Addr, holders []Holder, dead map[string]time.Time) bool {
	return slices.ContainsFunc(c.Nodes, func(node *view.Node) bool {
		_, isDead := dead[node.Name]
		// This spares working out the routes of every node for a Local Service.
		hasEndpoint := slices.ContainsFunc(holders, func(h Holder) bool { return h.servedOn(node.Name) })
		return !isDead && hasEndpoint && node.HasRunningSpeaker() &&
			slices.ContainsFunc(c.Routes(node.Name, addr, holders), func(route Route) bool {
				return node.Lease == view.LeaseStopping || carriesNow(node, route.Peer, addr)
			})
	})
}
