package placement

import (
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Fault says why a node that is up does not serve its layer 2 addresses, as far as running speakers report. It is nil
// for a sound node.
func (c *Cluster) Fault(node string) *reason.Why { return c.faults[node] }

// credibleFaults returns the reported faults by node. A node's word on itself counts. Its word on another counts only
// while nobody finds fault with it in turn: where two nodes blame each other, the network between them is at fault.
func credibleFaults(nodes []*view.Node) map[string]*reason.Why {
	blamed, faults := map[string]bool{}, map[string]*reason.Why{}
	eachFault(nodes, func(reporter string, f view.Fault) {
		blamed[f.Node] = blamed[f.Node] || f.Node != reporter
	})
	eachFault(nodes, func(reporter string, f view.Fault) {
		if f.Node == reporter || (!blamed[reporter] && faults[f.Node] == nil) {
			faults[f.Node] = &f.Why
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
