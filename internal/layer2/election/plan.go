package election

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/placement"
)

// Plan is what Kubernetes says of an address.
type Plan struct {
	// HashKey is the Service's first address. Its hash orders equal candidates, and its owner is preferred.
	HashKey netip.Addr
	// Candidates include nodes whose Lease has run out: such a node keeps what its speaker still answers for.
	Candidates []placement.Candidate
	// FurtherLinks holds, by node, the links on which it answers besides the one in Candidates.
	FurtherLinks map[string][]string
	Records      []Record
	Strangers    StrangerPolicy
	// KernelsAnswer is true if every node's kernel answers for the address, so that answers name no owner.
	KernelsAnswer bool

	// incumbent is the node that had the address before a recent withdrawal, if any.
	incumbent string
	// firstOwner is the node that has the Service's first address, if this is another. It is set in a situation.
	firstOwner string
}

// Record is a node's report, in a ServiceL2Status, that it owns an address.
type Record struct {
	Node string
	// ID differs between a record and one that was written in its place.
	ID string
	// ByMetalLB is true if no speaker of Fairlead's wrote it.
	ByMetalLB bool
}

// StrangerPolicy says what to do when a stranger, a host outside the cluster, answers for an address.
type StrangerPolicy uint8

// The policies for strangers.
const (
	WarnOfStrangers  StrangerPolicy = iota // the address is in service: report the host, and carry on
	DeferToStrangers                       // it has never been announced: report the host, and leave the address to it
	IgnoreStrangers                        // the user expects such answers
)

func (p *Plan) candidate(node string) (placement.Candidate, bool) {
	if i := slices.IndexFunc(p.Candidates, func(c placement.Candidate) bool { return c.Node == node }); i >= 0 {
		return p.Candidates[i], true
	}
	return placement.Candidate{Tier: noTier}, false
}

func (p *Plan) tierOf(node string) int {
	c, _ := p.candidate(node)
	return c.Tier
}

func (p *Plan) recorded(node string) bool {
	return slices.ContainsFunc(p.Records, func(r Record) bool { return r.Node == node })
}
