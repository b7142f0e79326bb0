package verdict

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestASpeakerObjectIsClearedOnceForEachLostLease(t *testing.T) {
	const held, gone = view.LeaseHeld, view.LeaseGone
	birch := &view.Node{Name: "birch", Speaker: &view.Speaker{}}
	nodes := []*view.Node{birch, {Name: "cedar"}, {Name: "elm", Speaker: &view.Speaker{Cleared: true}}}
	var stale StaleSpeakers
	var got []string
	for i, lease := range []view.LeaseState{gone, held, gone, gone, gone, gone, held, gone, gone} {
		birch.Lease = lease
		for _, name := range stale.Due(nodes, start.Add(time.Duration(i)*leaseGrace)) {
			got = append(got, fmt.Sprint(name, " at ", i))
		}
	}
	if want := "[birch at 3 birch at 8]"; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhoIsDeadWhileItsLeaseStillRuns(t *testing.T) {
	for name, test := range map[string]struct {
		// reports has, for each of the nodes a to d, the nodes that it cannot hear.
		reports [4]string
		change  func(d *view.Node)
		want    string
	}{
		"both witnesses agree":       {reports: [4]string{"d", "d"}, want: "d"},
		"one witness still hears it": {reports: [4]string{"d"}},
		"two nodes die together":     {reports: [4]string{"c d", "c d"}, want: "c d"},
		"it had seen another die":    {reports: [4]string{"c d", "c d", "", "c"}, want: "c d"},
		"the LAN is split":           {reports: [4]string{"c d", "c d", "a b", "a b"}},
		"one witness, and no Lease":  {[4]string{"d"}, func(d *view.Node) { d.Lease = view.LeaseGone }, "d"},
		"it says that it is isolated": {
			[4]string{"d", "d"}, func(d *view.Node) { d.Speaker.IsolatedLinks = []string{"eth0"} }, "",
		},
		"it has lost one link": {
			[4]string{"d", "d"}, func(d *view.Node) { d.Speaker.Links[0].NoCarrier = true }, "",
		},
	} {
		nodes := map[string]*view.Node{}
		for i, node := range []string{"a", "b", "c", "d"} {
			speaker := &view.Speaker{DeadNodes: strings.Fields(test.reports[i]), Links: []view.Link{{Name: "eth0"}}}
			nodes[node] = &view.Node{Name: node, Lease: view.LeaseHeld, Speaker: speaker}
		}
		if test.change != nil {
			test.change(nodes["d"])
		}
		dead := slices.Sorted(maps.Keys(deadNodes(placement.NewCluster(&config.Config{}, nodes))))
		if got := strings.Join(dead, " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
