package election

import (
	"fmt"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The causes for which this node gains an address.
const (
	// Vacant means that a node took an address for which no other answered.
	Vacant reason.Reason = "Vacant"
	// Resumed means that a restarted speaker took back its node's address.
	Resumed reason.Reason = "Resumed"
	// OwnerUnreachable means that an address moved because its node stopped answering probes, or lost its link.
	OwnerUnreachable reason.Reason = "OwnerUnreachable"
	// OwnerAbsent means that an address moved because its node's speaker stayed away, or no longer answered for it.
	OwnerAbsent reason.Reason = "OwnerAbsent"
	// BetterCandidate means that an address moved to a node that ranks higher.
	BetterCandidate reason.Reason = "BetterCandidate"
	// LinkChanged means that an address moved to another link of its node, or that its link is gone.
	LinkChanged reason.Reason = "LinkChanged"
)

// The causes for which it loses one, besides LinkChanged.
const (
	// Withdrawn means that an address is no longer to be announced on layer 2.
	Withdrawn reason.Reason = "Withdrawn"
	// NoLongerCandidate means that a node may no longer announce an address, and no other has claimed it.
	NoLongerCandidate reason.Reason = "NoLongerCandidate"
	// Yielded means that a node left an address to another that answers for it.
	Yielded reason.Reason = "Yielded"
	// AddressInUse means that a host outside the cluster already uses a new address.
	AddressInUse reason.Reason = "AddressInUse"
)

var (
	causeStoodIn           = reason.Why{Reason: Resumed, Detail: "another node stood in while the speaker was away"}
	causeWithdrawn         = reason.Why{Reason: Withdrawn, Detail: "it is no longer to be announced on layer 2"}
	causeNoLongerCandidate = reason.Why{Reason: NoLongerCandidate, Detail: "this node may no longer announce it"}
)

// causeLinkChanged says why an address leaves a link, which is nil if it had none.
func causeLinkChanged(from *link, stillCandidate bool) reason.Why {
	switch {
	case from == nil:
		return reason.Why{}
	case stillCandidate:
		return reason.Why{Reason: LinkChanged, Detail: "it moved there from " + from.Name}
	}
	return reason.Why{Reason: LinkChanged, Detail: "interface " + from.Name + " is down or gone"}
}

func causeYielded(to *liveness.Peer, presumed bool) reason.Why {
	format := "node %s answers for it"
	if presumed {
		format = "node %s, which cannot be heard, reports that it answers for it"
	}
	return reason.Why{Reason: Yielded, Detail: fmt.Sprintf(format, to.Node.Name)}
}

func causeSpeakerlessNode(node string) reason.Why {
	return reason.Why{Reason: Yielded, Detail: "node " + node + ", which runs no Fairlead speaker, answers for it"}
}

func causeAddressInUse(by view.MAC) reason.Why {
	return reason.Why{Reason: AddressInUse, Detail: fmt.Sprintf("the host %s already uses it", by)}
}

// causeOfClaim says why this node is about to take an address.
func (s ownerInfo) causeOfClaim(in *situation) reason.Why {
	p := s.lastOwner()
	if p == nil && in.plan.recorded(in.node.Name) {
		return reason.Why{Reason: Resumed, Detail: "it was this node's before the speaker started"}
	}
	if p == nil {
		return reason.Why{Reason: Vacant, Detail: "no other node answers for it"}
	}
	because := func(r reason.Reason, what string) reason.Why {
		return reason.Why{Reason: r, Detail: fmt.Sprintf("it moved from node %s, %s", p.Node.Name, what)}
	}
	switch tier := in.plan.tierOf(p.Node.Name); {
	case p.Status() == liveness.NotForwarding:
		return because(OwnerUnreachable, "through which connections stopped getting to the Service")
	case p.Failed():
		return because(OwnerUnreachable, "which stopped answering probes on "+in.linkName)
	case p.LosesTraffic():
		return because(OwnerUnreachable, "whose interface "+p.Name+" is down or gone")
	case p.Unattended():
		return because(OwnerAbsent, "whose speaker is away, while no test shows that it serves without one")
	case p.LeaseGone() && s.owner != nil && s.ownerAnswers():
		return because(OwnerAbsent, "whose Lease ran out: it has lost the API server, or is dead")
	case p.LeaseGone():
		return because(OwnerAbsent, "whose speaker stayed away until its Lease ran out")
	case tier == noTier:
		return because(BetterCandidate, "which may no longer announce it")
	case tier > in.tier:
		return because(BetterCandidate, "which ranks lower")
	case in.takesFrom(in.node, p.Node):
		return because(BetterCandidate, "to be with "+in.plan.HashKey.String()+", the Service's first address")
	}
	return because(OwnerAbsent, "which no longer answers for it")
}
