package verdict

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// loop stands in for the controller's loop, with a clock that the test moves.
type loop struct {
	*world
	evaluator *Evaluator
	planner   *Planner
	now       time.Time
}

// newLoop starts with web Ready and its status written.
func newLoop() *loop {
	w := newWorld()
	l := &loop{w, w.evaluator(), NewPlanner(), start}
	l.converge()
	return l
}

func (l *loop) plan() *Write { return l.planner.Plan(l.update(l.evaluator, l.now), l.now) }

func (l *loop) converge() {
	for write := l.plan(); write != nil; write = l.plan() {
		write.Done(l.now)
		l.store(write.Status)
	}
}

// waitUntilDue moves the clock on until the Planner asks for a new verdict, and returns how long that took.
func (l *loop) waitUntilDue(eachSecond func()) time.Duration {
	began := l.now
	for len(l.planner.Due(l.now)) == 0 && l.now.Sub(began) < time.Hour {
		l.now = l.now.Add(time.Second)
		eachSecond()
	}
	return l.now.Sub(began)
}

func TestAWriteIsPlannedOnce(t *testing.T) {
	l := newLoop()
	l.pool.SkipConflictCheck = true
	l.request(second)
	if write := l.plan(); write == nil || !write.ChangesAddresses() {
		t.Fatalf("the first plan is %+v", write)
	}
	if write := l.plan(); write != nil {
		t.Errorf("while that is on its way, it plans %+v", write.Status)
	}
	l.request(second)
	if l.plan() == nil {
		t.Error("an edit has made the write fail, and it is not planned again")
	}
}

func TestAMissingReportIsToldOnlyIfItLasts(t *testing.T) {
	for backlogged, want := range map[bool]time.Duration{false: announceGrace, true: longestAnnounceGrace} {
		l := newLoop()
		l.l2 = nil
		if write := l.plan(); write != nil {
			t.Fatalf("it writes %+v at once", write.Status)
		}
		waited := l.waitUntilDue(func() {
			if backlogged {
				l.planner.ReportsBacklogged(l.now)
			}
		})
		if write := l.plan(); waited != want || write == nil || write.Status.Ready.Reason != string(Announcing) {
			t.Errorf("after %s it plans %+v, want Announcing after %s", waited, write, want)
		}
	}
}

func TestOnlyRepeatedOverwritesMakeTheControllerBackOff(t *testing.T) {
	for overwrittenAfter, want := range map[time.Duration]string{
		time.Second:     "[0s 0s 0s 10s 20s 40s 1m20s 2m40s 5m0s 5m0s]",
		2 * time.Minute: "[0s 0s 0s 0s 0s 0s 0s 0s 0s 0s]",
	} {
		l := newLoop()
		pauses := make([]time.Duration, 10)
		for i := range pauses {
			l.now = l.now.Add(overwrittenAfter)
			l.store(view.ServiceStatus{})
			if l.converge(); l.web.Status.Ready.Reason == string(StatusContested) {
				pauses[i] = l.waitUntilDue(func() {})
				l.converge()
			}
		}
		if got := fmt.Sprint(pauses); got != want {
			t.Errorf("overwritten after %s: it backs off for %s, want %s", overwrittenAfter, got, want)
		}
	}
}

func TestTheControllersOwnWritesAreNoOverwrites(t *testing.T) {
	l := newLoop()
	l.pool.SkipConflictCheck = true
	for addr := second; addr != netip.MustParseAddr("10.77.0.249"); addr = addr.Next() {
		l.request(addr)
		write := l.plan()
		if write == nil || !write.ChangesAddresses() {
			t.Fatalf("asked for %s, it plans %+v", addr, write)
		}
		// The watch shows the write before its response has come.
		l.store(write.Status)
		l.plan()
		write.Done(l.now)
	}
}

func TestAServiceThatIsNoLongerOursLosesOnlyWhatWeWrote(t *testing.T) {
	for _, test := range []struct {
		foreign, marked bool
		want            *view.ServiceStatus
	}{
		{false, true, &view.ServiceStatus{}},
		{true, true, &view.ServiceStatus{Addresses: []netip.Addr{first}, Pool: "lan"}},
		{true, false, nil},
	} {
		l := newLoop()
		l.store(l.web.Status)
		l.web.Service, l.web.Foreign, l.web.Marked = nil, test.foreign, test.marked
		write := l.plan()
		if (write == nil) != (test.want == nil) || write != nil && !write.Status.Equal(*test.want) {
			t.Errorf("%+v: it plans %+v", test, write)
		}
	}
}
