package placement

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Fault says why a node that is up does not serve one of some addresses, as far as running speakers report. It is nil
// if it serves them all.
func (c *Cluster) Fault(node string, addrs ...netip.Addr) *reason.Why {
	faults := c.faults[node]
	for i := range faults {
		if slices.ContainsFunc(addrs, faults[i].Covers) {
			return &faults[i].Why
		}
	}
	return nil
}

// Announcers names the nodes that may announce an address by either protocol, or could but for a fault.
func (c *Cluster) Announcers(addr netip.Addr, holders []Holder) (nodes []string) {
	layer2 := c.Layer2(addr, holders)
	for _, candidate := range slices.Concat(layer2.Candidates, layer2.Lapsed) {
		nodes = append(nodes, candidate.Node)
	}
	if pool := c.Config.AnnouncingPool(addr); pool != nil && len(pool.BGP) > 0 {
		ads := bgpAdvertisements(pool, holders)
		serves, _ := c.servers(addr, ads, holders, "")
		for _, node := range c.Nodes {
			if node.HasRunningSpeaker() && serves(node.Name) && len(c.reach(node, addr, ads).routes) > 0 {
				nodes = append(nodes, node.Name)
			}
		}
	}
	return nodes
}

// leavesToSoundNode reports whether a node has a fault, and another that has none advertises the address by BGP. So
// the nodes never all withdraw it.
func (c *Cluster) leavesToSoundNode(
	node *view.Node, addr netip.Addr, ads []*config.BGPAdvertisement, serves func(string) bool,
) bool {
	return c.Fault(node.Name, addr) != nil && slices.ContainsFunc(c.Nodes, func(other *view.Node) bool {
		return other.HasRunningSpeaker() && c.Fault(other.Name, addr) == nil && serves(other.Name) &&
			len(c.reach(other, addr, ads).routes) > 0
	})
}

// credibleFaults returns the reported faults by node. A node's word on itself counts, and comes first. Its word on
// another counts only while nobody finds fault with it in turn: where two nodes blame each other, the network between
// them may be at fault.
func credibleFaults(nodes []*view.Node) map[string][]view.Fault {
	blamed, faults := map[string]bool{}, map[string][]view.Fault{}
	eachFault(nodes, func(reporter string, f view.Fault) {
		if f.Node == reporter {
			faults[f.Node] = append(faults[f.Node], f)
		} else {
			blamed[f.Node] = true
		}
	})
	eachFault(nodes, func(reporter string, f view.Fault) {
		if f.Node != reporter && !blamed[reporter] {
			faults[f.Node] = append(faults[f.Node], f)
		}
	})
	return faults
}

func eachFault(nodes []*view.Node, visit func(reporter string, f view.Fault)) {
	for _, node := range nodes {
		if node.HasRunningSpeaker() {
			for _, f := range node.Speaker.Faults {
				visit(node.Name, f)
			}
		}
	}
}
