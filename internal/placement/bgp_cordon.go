package placement

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// offer leaves out a cordoned node's routes to the routers that hear of the address from a sound node too. It leaves
// out none unless hand-over keeps the connections that the routers then send elsewhere.
func (c *Cluster) offer(
	node *view.Node, addr netip.Addr, ads []*config.BGPAdvertisement, holders []Holder, serves func(string) bool,
) offer {
	o := c.fullOffer(node, addr, ads, holders, serves)
	if !node.Cordoned || len(o.routes) == 0 {
		return o
	}
	var covered []Route
	for _, other := range c.Nodes {
		if other == node || !other.HasRunningSpeaker() {
			continue
		}
		theirs := c.fullOffer(other, addr, ads, holders, serves).routes
		if len(theirs) > 0 && !view.HandsOver(node, other) {
			return o
		}
		sound := !other.Cordoned && other.Ready && c.Fault(other.Name, addr) == nil &&
			!slices.ContainsFunc(holders, func(h Holder) bool { return h.healthOn(other.Name) < h.healthOn(node.Name) })
		for _, route := range theirs {
			if sound && carriesNow(other, route.Peer, addr) {
				covered = append(covered, route)
			}
		}
	}
	o.routes = slices.DeleteFunc(o.routes, func(route Route) bool {
		return slices.ContainsFunc(covered, func(other Route) bool { return c.sameRouter(route.Peer, other.Peer) })
	})
	if len(o.routes) == 0 {
		o.unmet = needUncordoned
	}
	return o
}

// carriesNow reports whether a node's session with a peer is up, and takes routes of an address's family.
func carriesNow(node *view.Node, peer string, addr netip.Addr) bool {
	return slices.ContainsFunc(node.Speaker.Peers, func(p view.Peer) bool {
		return p.Name == peer && p.Established && slices.Contains(p.Families, view.FamilyOf(addr))
	})
}

// sameRouter allows for a BGPPeer for each node.
func (c *Cluster) sameRouter(a, b string) bool {
	addressOf := func(name string) netip.Addr {
		i := slices.IndexFunc(c.Config.Peers, func(p config.Peer) bool { return p.Name == name })
		return c.Config.Peers[i].Address
	}
	return a == b || (addressOf(a).IsValid() && addressOf(a) == addressOf(b))
}
