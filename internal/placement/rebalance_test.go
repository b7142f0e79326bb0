package placement

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestRebalanceEvensOutWithTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := []string{"a", "b", "c", "d", "e"}[:rapid.IntRange(1, 5).Draw(t, "nodes")]
		var groups []Group
		for _, owner := range rapid.SliceOfN(rapid.SampledFrom(nodes), 0, 40).Draw(t, "owners") {
			groups = append(groups, Group{Owner: owner, Size: 1, Nodes: nodes})
		}
		// The fullest nodes may keep one more than the others. All above that must move.
		fewest, share, extra := 0, len(groups)/len(nodes), len(groups)%len(nodes)
		for i, load := range slices.SortedFunc(maps.Values(Loads(groups)), func(a, b int) int { return b - a }) {
			if i < extra {
				load--
			}
			fewest += max(0, load-share)
		}
		moves := Rebalance(groups)
		for i, to := range moves {
			groups[i].Owner = to
		}
		for _, node := range nodes {
			if load := Loads(groups)[node]; load < share || load > share+1 {
				t.Fatalf("%s has %d of %d addresses", node, load, len(groups))
			}
		}
		if len(moves) != fewest {
			t.Fatalf("it makes %d moves, and %d are enough", len(moves), fewest)
		}
	})
}

func TestRebalanceMovesGroupsWholeAndOnlyWhereTheyMayGo(t *testing.T) {
	both := []string{"a", "b"}
	for name, c := range map[string]struct {
		groups []Group
		want   map[int]string
	}{
		"one group stays, however large": {[]Group{{"a", 4, both}}, nil},
		"the large one goes, not two small ones": {
			[]Group{{"a", 1, both}, {"a", 1, both}, {"a", 2, both}}, map[int]string{2: "b"},
		},
		"one that has no other node stays": {
			[]Group{{"a", 1, []string{"a"}}, {"a", 1, both}}, map[int]string{1: "b"},
		},
	} {
		if got := Rebalance(c.groups); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
