package placement

import (
	"maps"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestWhichReportsOfAFaultCount(t *testing.T) {
	reports := func(name string, lease view.LeaseState, of ...string) *view.Node {
		n := &view.Node{Name: name, Lease: lease, Speaker: &view.Speaker{}}
		for _, node := range of {
			n.Speaker.Faults = append(n.Speaker.Faults, view.Fault{Node: node})
		}
		return n
	}
	const held = view.LeaseHeld
	for name, c := range map[string]struct {
		nodes []*view.Node
		want  []string
	}{
		"of itself":              {[]*view.Node{reports("a", held, "a")}, []string{"a"}},
		"of another":             {[]*view.Node{reports("a", held, "b"), reports("b", held)}, []string{"b"}},
		"of each other":          {[]*view.Node{reports("a", held, "b"), reports("b", held, "a")}, nil},
		"by a speaker that went": {[]*view.Node{reports("a", view.LeaseGone, "a", "b")}, nil},
		"by a third as well": {
			[]*view.Node{reports("a", held, "b"), reports("b", held, "a"), reports("c", held, "a")}, []string{"a"},
		},
	} {
		if got := slices.Sorted(maps.Keys(credibleFaults(c.nodes))); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v have a fault, want %v", name, got, c.want)
		}
	}
}
