package election

import (
	"bytes"
	"crypto/sha256"
	"math"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Candidates have two orders. A vacant address goes to the one that outranks the others. An address whose owner fails
// goes to the owner's first successor.

// noTier is the tier of a node that is no candidate.
const noTier = math.MaxInt

// watchers is the number of nodes that watch an owner: one to take over, and one in case that has failed too.
const watchers = 2

// hashesFirst orders two nodes by MetalLB's hash, so that replacing it moves no address.
func (p *Plan) hashesFirst(a, b string) bool {
	hash := func(node string) [sha256.Size]byte {
		return sha256.Sum256(p.HashKey.AppendTo(append(append(make([]byte, 0, 128), node...), '#')))
	}
	x, y := hash(a), hash(b)
	return bytes.Compare(x[:], y[:]) < 0
}

// outranks reports whether x has a better right than y to a vacant address: by tier, then by being its recorded
// owner, then by having the Service's first address, then by having had it last, then by hash.
func (p *Plan) outranks(x, y placement.Candidate) bool {
	if x.Tier != y.Tier {
		return x.Tier < y.Tier
	}
	if p.recorded(x.Node) != p.recorded(y.Node) {
		return p.recorded(x.Node)
	}
	for _, preferred := range []string{p.firstOwner, p.incumbent} {
		if x.Node == preferred || y.Node == preferred {
			return y.Node != preferred
		}
	}
	return p.hashesFirst(x.Node, y.Node)
}

// self is this node as a candidate.
func (in *situation) self() placement.Candidate {
	return placement.Candidate{Node: in.node.Name, Tier: in.tier}
}

// availablePeer returns the peer of a candidate that can be expected to claim the address, or nil.
func (in *situation) availablePeer(c placement.Candidate) *liveness.Peer {
	if p := in.link.PeerNamed(c.Node, c.Link); p != nil && !p.LosesTraffic() && p.Node.Lease == view.LeaseHeld {
		return p
	}
	return nil
}

// rank is where this node stands among the other candidates that can be expected to claim an address.
type rank struct {
	// others counts them, and ahead those that outrank this node.
	others, ahead int
	// unheardAhead is true if one of those ahead has not been heard, so that its claim might not be either.
	unheardAhead bool
	// incumbentAhead is true if one of them had the address before a withdrawal.
	incumbentAhead bool
}

func (in *situation) rank() rank {
	var r rank
	for _, c := range in.plan.Candidates {
		p := in.availablePeer(c)
		if p == nil {
			continue
		}
		r.others++
		if in.plan.outranks(c, in.self()) {
			r.ahead++
			r.unheardAhead = r.unheardAhead || !p.Heard() || in.plan.KernelsAnswer
			r.incumbentAhead = r.incumbentAhead || c.Node == in.plan.incumbent
		}
	}
	return r
}

// stagger is how long to leave a vacant address to the candidates ahead. The first has time to learn of it, ask, and
// claim. Past the twentieth the wait stops growing: claims that collide are settled like any others.
func stagger(ahead int) time.Duration {
	if ahead == 0 {
		return 0
	}
	return 500*time.Millisecond + time.Duration(min(ahead, 20))*250*time.Millisecond
}

// recordedOwner is the node that Kubernetes says owns the address and may keep it, or nil if that is none or this one.
func (in *situation) recordedOwner() *liveness.Peer {
	var owner *liveness.Peer
	best := in.self()
	for _, c := range in.plan.Candidates {
		if !in.plan.recorded(c.Node) {
			continue
		}
		p := in.link.PeerNamed(c.Node, c.Link)
		if p != nil && !p.LosesTraffic() && !p.LeaseGone() && !p.Unattended() && in.plan.outranks(c, best) {
			owner, best = p, c
		}
	}
	return owner
}

// successor is a node in the line of succession to an owner.
type successor struct {
	node *liveness.Node
	tier int
}

// before orders the successors of an owner. Within a tier the order depends on the owner alone, so that the number of
// peers that a node probes does not grow with the number of addresses.
func (x successor) before(y successor, owner *liveness.Node) bool {
	if x.tier != y.tier {
		return x.tier < y.tier
	}
	return x.node.Hash-owner.Hash < y.node.Hash-owner.Hash
}

// placeInSuccession counts the nodes that succeed an owner before this one. Those that are no candidates come last:
// they can only stand in.
func (in *situation) placeInSuccession(owner *liveness.Peer) int {
	place, self := 0, successor{in.node, in.tier}
	for _, c := range in.plan.Candidates {
		p := in.availablePeer(c)
		if p == nil || p.Node == owner.Node || p.Unreachable() {
			continue
		}
		if (successor{p.Node, c.Tier}).before(self, owner.Node) {
			place++
		}
	}
	if in.tier != noTier || place >= watchers {
		return place
	}
	for n := range in.nodes.Nodes() {
		if n != owner.Node && n.Lease == view.LeaseHeld && (successor{n, noTier}).before(self, owner.Node) &&
			in.plan.tierOf(n.Name) == noTier && in.canStandIn(n, owner) {
			place++
		}
	}
	return place
}

func (in *situation) canStandIn(n *liveness.Node, owner *liveness.Peer) bool {
	return slices.ContainsFunc(n.Links, func(v view.Link) bool {
		p := in.link.KnownPeer(v.MAC)
		return !v.NoCarrier && v.SharesSubnet(owner.Link) && (p == nil || !p.Failed())
	})
}

// firstSuccessor is the node that would take the address from this one, or nil.
func (in *situation) firstSuccessor() *liveness.Peer {
	var first *liveness.Peer
	var best successor
	for _, c := range in.plan.Candidates {
		p := in.availablePeer(c)
		if p == nil || p.Unreachable() {
			continue
		}
		if s := (successor{p.Node, c.Tier}); first == nil || s.before(best, in.node) {
			first, best = p, s
		}
	}
	return first
}
