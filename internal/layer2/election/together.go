package election

import (
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A Service's addresses are elected one by one. They share a hash and a line of succession, but a fault can move one by
// the hash and the other by that line, and one may be added later. So between nodes of one tier, an address belongs
// with its Service's first, which is its HashKey. The first follows no other, so the two cannot chase each other.

// firstOwner names the node that owns the Service's first address. It is empty if this is the first, or if that is in
// doubt.
func (a *address) firstOwner() string {
	first := a.m.addresses[a.plan.HashKey]
	if first == nil || first == a {
		return ""
	}
	if s, ok := first.state.(owning); ok && s.contest.rival == nil {
		return a.m.options.Node
	}
	if p := first.owner(); p != nil && !p.LosesTraffic() && !p.Unfit() {
		return p.Node.Name
	}
	return ""
}

// takesFrom reports whether one candidate is to take the address from another that serves it: if it is in a better
// tier, or has the Service's first address and hand-over keeps the connections.
func (in *situation) takesFrom(taker, owner *liveness.Node) bool {
	if x, y := in.tierOf(taker), in.tierOf(owner); x != y {
		return x < y
	}
	x, y := in.described[taker.Name], in.described[owner.Name]
	return taker.Name == in.plan.firstOwner && x != nil && y != nil && view.HandsOver(x, y)
}

// tierOf is the plan's, but for this node, which is no candidate without the link.
func (in *situation) tierOf(n *liveness.Node) int {
	if n == in.node {
		return in.tier
	}
	return in.plan.tierOf(n.Name)
}
