package liveness

import (
	"fmt"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// BroadcastsLost means that a node receives no broadcasts, so that new clients cannot find it.
const BroadcastsLost reason.Reason = "BroadcastsLost"

// Faults lists the nodes that this one has found to be up, and out of new clients' reach.
func (m *Monitor) Faults() []view.Fault {
	var faults []view.Fault
	for _, l := range m.links {
		for _, p := range l.peers {
			if p.broadcasts.failed {
				faults = append(faults, view.Fault{Node: p.Node.Name, Why: reason.Why{
					Reason: BroadcastsLost,
					Detail: fmt.Sprintf("%s of node %q receives no broadcasts, so new clients cannot find it",
						p.Name, p.Node.Name),
					Fix: "check the storm control and the filters of its switch port",
				}})
			}
		}
	}
	return faults
}
