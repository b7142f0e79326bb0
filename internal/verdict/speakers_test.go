package verdict

import (
	"fmt"
	"testing"
	"time"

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
