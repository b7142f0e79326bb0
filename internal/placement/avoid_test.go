package placement_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestPodsOfDeadNodesAreAvoidedUnlessTheyAreTheLast(t *testing.T) {
	pod := func(number byte, node string, health view.Health) view.Pod {
		address := netip.AddrFrom4([4]byte{10, 244, 0, number})
		return view.Pod{Address: address, Node: node, Health: health, Ports: []view.NamedPort{{Name: "http"}}}
	}
	cluster := func(pods ...view.Pod) placement.Holder {
		endpoints := view.Endpoints{Best: view.Ready, Pods: pods}
		return placement.Holder{Service: &view.Service{}, Endpoints: endpoints}
	}
	lost, lostToo := pod(1, "birch", view.Ready), pod(2, "birch", view.Ready)
	live, leaving, outside := pod(3, "cedar", view.Ready), pod(4, "cedar", view.Terminating), pod(5, "", view.Ready)
	local := cluster(lost, live)
	local.Service.Local = true
	type holders = []placement.Holder
	for name, c := range map[string]struct {
		holders holders
		want    string
	}{
		"another pod is alive":  {holders{cluster(lostToo, lost, live)}, "[10.244.0.1 10.244.0.2]"},
		"another is on no node": {holders{cluster(lost, outside)}, "[10.244.0.1]"},
		"they are the last":     {holders{cluster(lost, lostToo)}, "[]"},
		"the other terminates":  {holders{cluster(lost, leaving)}, "[]"},
		"the Service is Local":  {holders{local}, "[]"},
		"two sharers have it":   {holders{cluster(lost, live), cluster(lost, live)}, "[10.244.0.1]"},
		"it is a sharer's last": {holders{cluster(lost, lostToo, live), cluster(lost)}, "[]"},
	} {
		var avoided []netip.Addr
		for _, port := range placement.PodsToAvoid(c.holders, map[string]time.Time{"birch": {}}) {
			avoided = append(avoided, port.Address)
		}
		if got := fmt.Sprint(avoided); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
