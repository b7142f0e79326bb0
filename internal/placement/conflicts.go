package placement

import (
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Conflict is a node's report that a host outside the cluster answers for an address.
type Conflict struct {
	view.Conflict
	Node string
}

// Conflicts returns the running speakers' reports, but for pools which say that such answers mean nothing.
func (c *Cluster) Conflicts() map[netip.Addr]Conflict { return c.conflicts }

func reportedConflicts(cfg *config.Config, nodes []*view.Node) map[netip.Addr]Conflict {
	conflicts := map[netip.Addr]Conflict{}
	for _, node := range nodes {
		if !node.HasRunningSpeaker() {
			continue
		}
		for _, reported := range node.Speaker.Conflicts {
			pool := cfg.AnnouncingPool(reported.Address)
			if _, known := conflicts[reported.Address]; !known && pool != nil && !pool.SkipConflictCheck {
				conflicts[reported.Address] = Conflict{reported, node.Name}
			}
		}
	}
	return conflicts
}

// isAnothers reports whether an address is to be left to another host, by BGP too: a route would take it from that host
// as surely as an answer.
func (c *Cluster) isAnothers(addr netip.Addr, holders []Holder) bool {
	_, reported := c.conflicts[addr]
	return reported && !inService(addr, holders)
}
