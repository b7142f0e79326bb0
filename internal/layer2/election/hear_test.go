package election

import (
	"net/netip"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestForgedAnswersUseUpNoMemory(t *testing.T) {
	now, addr := time.Now(), netip.MustParseAddr("10.77.0.12")
	m := New(Options{Node: "birch", Rate: 10}, now)
	nodes := []*view.Node{
		{Name: "birch", Speaker: &view.Speaker{Links: []view.Link{{Name: "eth0", MAC: view.MAC{2}}}}},
		{Name: "cedar", Addresses: []netip.Addr{addr}},
	}
	m.SetNodes(now, nodes, view.IndexMACs(nodes))
	for i := range 1000 {
		mac := view.MAC{6, 4: byte(i >> 8), byte(i)}
		m.Hear(now, "eth0", frame.Frame{Kind: frame.Answer, Address: addr, Src: mac, MAC: mac})
		if foreign := m.link("eth0").speakerless; foreign[mac] != "cedar" || len(foreign) > macsPerAddress {
			t.Fatalf("after %d answers it remembers %d MACs, the last as %q", i+1, len(foreign), foreign[mac])
		}
	}
}
