package election

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/placement"
)

// Lineup orders the candidates for an address as speakers that all hear each other do: the owner, if it is one of them,
// and then its successors; or with no owner, by their right to a vacant address.
func Lineup(candidates []placement.Candidate, owner string, hashKey netip.Addr) []placement.Candidate {
	vacant := &Plan{HashKey: hashKey}
	before := func(x, y placement.Candidate) bool {
		switch {
		case owner == "":
			return vacant.outranks(x, y)
		case x.Node == owner || y.Node == owner:
			return x.Node == owner
		}
		first, second := successor{liveness.NewNode(x.Node), x.Tier}, successor{liveness.NewNode(y.Node), y.Tier}
		return first.before(second, liveness.NewNode(owner))
	}
	return slices.SortedFunc(slices.Values(candidates), func(x, y placement.Candidate) int {
		switch {
		case x.Node == y.Node:
			return 0
		case before(x, y):
			return -1
		}
		return 1
	})
}
