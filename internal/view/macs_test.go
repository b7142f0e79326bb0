package view_test

import (
	"maps"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestMACsNameTheirNodeAndLink(t *testing.T) {
	bond, port, cloned := view.MAC{2, 5: 1}, view.MAC{2, 5: 2}, view.MAC{2, 5: 3}
	node := func(name string, links ...view.Link) *view.Node {
		return &view.Node{Name: name, Speaker: &view.Speaker{Links: links}}
	}
	got := view.IndexMACs([]*view.Node{
		node("birch", view.Link{Name: "bond0", MAC: bond, PortMACs: []view.MAC{port}},
			view.Link{Name: "bond0.7", MAC: bond, PortMACs: []view.MAC{port}}),
		node("cedar", view.Link{MAC: cloned}), node("elm", view.Link{MAC: cloned}, view.Link{MAC: cloned}),
		{Name: "oak"},
	})
	want := view.MACs{bond: {Node: "birch", Link: bond}, port: {Node: "birch", Link: bond}, cloned: {Link: cloned}}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
