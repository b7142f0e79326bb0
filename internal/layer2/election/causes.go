package election

import (
	"fmt"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The causes for which this node gains an address.
const (
	Vacant           reason.Reason = "Vacant"
	Resumed          reason.Reason = "Resumed"
	OwnerUnreachable reason.Reason = "OwnerUnreachable"
	OwnerAbsent      reason.Reason = "OwnerAbsent"
	BetterCandidate  reason.Reason = "BetterCandidate"
	LinkChanged      reason.Reason = "LinkChanged"
)

// The causes for which it loses one, besides LinkChanged.
const (
	Withdrawn         reason.Reason = "Withdrawn"
	NoLongerCandidate reason.Reason = "NoLongerCandidate"
	Yielded           reason.Reason = "Yielded"
	AddressInUse      reason.Reason = "AddressInUse"
)

// causeOfClaim says why this node is about to take an address.
func (m *Machine) causeOfClaim(a *address) reason.Why {
	p := a.owner
	if p == nil {
		p = a.former
	}
	if p == nil && a.recorded(m.self.name) {
		return reason.Why{Reason: Resumed, Detail: "it was this node's before the speaker started"}
	}
	if p == nil {
		return reason.Why{Reason: Vacant, Detail: "no other node answers for it"}
	}
	because := func(r reason.Reason, what string) reason.Why {
		return reason.Why{Reason: r, Detail: fmt.Sprintf("it moved from node %s, %s", p.node.name, what)}
	}
	switch tier := a.tierOf(p.node.name); {
	case p.gone():
		return because(OwnerUnreachable, "which stopped answering probes on "+a.link.Name)
	case p.down():
		return because(OwnerUnreachable, "whose interface "+p.Name+" is down or gone")
	case p.lapsed():
		return because(OwnerAbsent, "whose speaker stayed away until its Lease ran out")
	case tier == noTier:
		return because(BetterCandidate, "which has no usable endpoint or is no longer selected")
	case tier > a.tier:
		return because(BetterCandidate, "which ranks lower by readiness, endpoints, subnet or preference")
	}
	return because(OwnerAbsent, "which no longer answers for it")
}
