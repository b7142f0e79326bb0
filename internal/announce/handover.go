package announce

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

func (a *Announcer) handsOver() bool { return a.handOverStatus.Off == nil }

// refreshHandOver reports whether other nodes have news of this one's hand-over to hear.
func (a *Announcer) refreshHandOver() (changed bool) {
	if a.machine != nil {
		a.devices.Table.SetPartitioned(a.machine.HeardOnlyByOthers())
	}
	was, now := a.handOverStatus, a.devices.Table.HandOver()
	a.handOverStatus = now
	return (was.Off == nil) != (now.Off == nil) || !slices.Equal(was.Unreached, now.Unreached)
}

// handOver has the kernel ready for the older connections of the addresses that the election gives this node. It must
// come before the actions are carried out.
func (a *Announcer) handOver(actions election.Actions) {
	gained := false
	for _, change := range actions.Changes {
		switch why := change.Why.Reason; {
		case change.Link == "" && (why == election.Yielded || why == election.LinkChanged):
			a.devices.Table.Lost(change.Address)
		case change.Link == "":
		// Only a planned move leaves a node that is known to serve. Any other may keep UDP flows and drop them.
		case why == election.BetterCandidate:
			a.devices.Table.MovedFrom(change.Address, change.From)
		case why == election.OwnerUnreachable || why == election.OwnerAbsent:
			a.devices.Table.Seized(change.Address)
		}
		gained = gained || (change.Link != "" && change.From != "")
	}
	if gained {
		a.devices.Table.Await()
	}
}

// answerLikeAHost has an address answer ping and refuse closed ports while this node announces it, and has its
// connections handed over whichever node does. One that a node has on an interface is a host's already.
func (a *Announcer) answerLikeAHost(addr netip.Addr, known *address) {
	announced := known.answeredOn() != "" || len(known.plan.Routes) > 0
	if announced && !known.plan.OnInterface && !a.ownAddresses[addr] {
		a.devices.Table.SetAnnounced(addr, known.plan.Ports)
	} else {
		a.devices.Table.RemoveAnnounced(addr)
	}
	if known.plan.OnInterface || known.plan.Carried != "" {
		a.devices.Table.Forget(addr)
	} else {
		a.devices.Table.Keep(addr, known.plan.Ports, announced)
	}
}
