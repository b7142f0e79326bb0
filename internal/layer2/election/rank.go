package election

import (
	"bytes"
	"crypto/sha256"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// noTier is the tier of a node that is no candidate.
const noTier = math.MaxInt

// watchers is the number of nodes that watch an owner: one to take over, and one in case that has failed too.
const watchers = 2

// hash is MetalLB's, so that replacing it moves no address.
func hash(node string, key netip.Addr) [sha256.Size]byte {
	return sha256.Sum256(key.AppendTo(append(append(make([]byte, 0, 128), node...), '#')))
}

func hashesFirst(a, b string, key netip.Addr) bool {
	x, y := hash(a, key), hash(b, key)
	return bytes.Compare(x[:], y[:]) < 0
}

func (a *address) tierOf(node string) int {
	for _, c := range a.plan.Candidates {
		if c.Node == node {
			return c.Tier
		}
	}
	return noTier
}

func (a *address) recorded(node string) bool {
	return slices.ContainsFunc(a.plan.Records, func(r Record) bool { return r.Node == node })
}

// outranks reports whether a candidate has the better right to a vacant address: by tier, then by being its recorded
// owner, then by hash.
func (a *address) outranks(x string, xTier int, y string, yTier int) bool {
	if xTier != yTier {
		return xTier < yTier
	}
	if a.recorded(x) != a.recorded(y) {
		return a.recorded(x)
	}
	return hashesFirst(x, y, a.plan.HashKey)
}

// rivalry is where this node stands among the other candidates that can be expected to claim an address.
type rivalry struct {
	// others counts them, and ahead those that outrank this node.
	others, ahead int
	// unheardAhead is true if one of those ahead has not been heard, so that its claim might not be either.
	unheardAhead bool
}

func (m *Machine) rivalry(a *address) rivalry {
	var r rivalry
	for _, c := range a.plan.Candidates {
		p := m.peerNamed(a.link, c.Node, c.Link)
		if p == nil || !p.available() {
			continue
		}
		r.others++
		if a.outranks(c.Node, c.Tier, m.self.name, a.tier) {
			r.ahead++
			r.unheardAhead = r.unheardAhead || !p.heard || a.plan.KernelsAnswer
		}
	}
	return r
}

// stagger is how long to leave a vacant address to those ahead. The first has time to learn of it, ask, and claim.
// Past the twentieth the wait stops growing: claims that collide are settled like any others.
func stagger(ahead int) time.Duration {
	if ahead == 0 {
		return 0
	}
	return 500*time.Millisecond + time.Duration(min(ahead, 20))*250*time.Millisecond
}

// succeedsBefore orders the successors of an owner. Within a tier the order depends on the owner alone, so that the
// number of probe streams does not grow with the number of addresses.
func succeedsBefore(owner, x *node, xTier int, y *node, yTier int) bool {
	if xTier != yTier {
		return xTier < yTier
	}
	return x.ring-owner.ring < y.ring-owner.ring
}

// placeInSuccession counts the nodes that succeed an owner before this one. Those that are no candidates come last:
// they can only stand in.
func (m *Machine) placeInSuccession(a *address, owner *peer) int {
	place := 0
	for _, c := range a.plan.Candidates {
		p := m.peerNamed(a.link, c.Node, c.Link)
		if p != nil && p.node != owner.node && p.available() && !p.deaf() &&
			succeedsBefore(owner.node, p.node, c.Tier, m.self, a.tier) {
			place++
		}
	}
	if a.tier != noTier || place >= watchers {
		return place
	}
	for _, n := range m.nodes {
		if n != owner.node && n.lease == view.LeaseHeld && succeedsBefore(owner.node, n, noTier, m.self, noTier) &&
			a.tierOf(n.name) == noTier && m.canStandIn(a.link, n, owner) {
			place++
		}
	}
	return place
}

func (m *Machine) canStandIn(l *link, n *node, owner *peer) bool {
	return slices.ContainsFunc(n.links, func(v view.Link) bool {
		p := l.byMAC[v.MAC]
		return !v.NoCarrier && shareSubnet(v, owner.Link) && (p == nil || !p.gone())
	})
}

// firstSuccessor is the node that would take an address from this one, or nil.
func (m *Machine) firstSuccessor(a *address) *peer {
	var first *peer
	firstTier := noTier
	for _, c := range a.plan.Candidates {
		p := m.peerNamed(a.link, c.Node, c.Link)
		if p != nil && p.available() && !p.deaf() && (first == nil || succeedsBefore(m.self, p.node, c.Tier, first.node, firstTier)) {
			first, firstTier = p, c.Tier
		}
	}
	return first
}

// recordedOwner is the node that Kubernetes says owns an address and may keep it, or nil if that is none or this one.
func (m *Machine) recordedOwner(a *address) *peer {
	var best *peer
	name, tier := m.self.name, a.tier
	for _, c := range a.plan.Candidates {
		if !a.recorded(c.Node) {
			continue
		}
		if p := m.peerNamed(a.link, c.Node, c.Link); p != nil && !p.down() && !p.lapsed() && a.outranks(c.Node, c.Tier, name, tier) {
			best, name, tier = p, c.Node, c.Tier
		}
	}
	return best
}
