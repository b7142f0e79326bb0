package placement

import (
	"cmp"
	"maps"
	"slices"
)

// Group is a set of layer 2 addresses that move together: those of Services that are linked by sharing.
type Group struct {
	// Owner is the node that has them.
	Owner string
	// Size is the number of addresses.
	Size int
	// Nodes are those on which they would stay: the best tier of each.
	Nodes []string
}

// Loads counts the addresses on each node.
func Loads(groups []Group) map[string]int {
	loads := map[string]int{}
	for _, g := range groups {
		loads[g.Owner] += g.Size
	}
	return loads
}

// Emptiest returns the node with the fewest addresses that a group could move to, or "" if there is none.
func (g Group) Emptiest(loads map[string]int) string {
	best := ""
	for _, node := range g.Nodes {
		if node != g.Owner && (best == "" || loads[node] < loads[best]) {
			best = node
		}
	}
	return best
}

// Rebalance returns the node that each group should move to, by its index, for those that should. Each step moves a
// group from the fullest node that has one whose move narrows the gap, to the emptiest node that it may have. So where
// groups are of one size and may go anywhere, the loads end up as even as they can, with the fewest moves.
func Rebalance(groups []Group) map[int]string {
	loads, moves := Loads(groups), map[int]string{}
	unmoved := map[string][]int{}
	for i, g := range groups {
		if g.Emptiest(loads) != "" {
			unmoved[g.Owner] = append(unmoved[g.Owner], i)
		}
	}
	for _, indexes := range unmoved {
		slices.SortStableFunc(indexes, func(i, j int) int { return cmp.Compare(groups[j].Size, groups[i].Size) })
	}
	narrowsGap := func(i int) bool { return loads[groups[i].Owner]-loads[groups[i].Emptiest(loads)] > groups[i].Size }
	fullestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(loads[b], loads[a]), cmp.Compare(a, b)) }
	for moved := true; moved; {
		moved = false
		for _, node := range slices.SortedFunc(maps.Keys(unmoved), fullestFirst) {
			if at := slices.IndexFunc(unmoved[node], narrowsGap); at >= 0 {
				i := unmoved[node][at]
				moves[i], moved = groups[i].Emptiest(loads), true
				loads[node], loads[moves[i]] = loads[node]-groups[i].Size, loads[moves[i]]+groups[i].Size
				unmoved[node] = slices.Delete(unmoved[node], at, at+1)
				break
			}
		}
	}
	return moves
}
