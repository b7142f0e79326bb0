package verdict

import (
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestAnOutageIsToldOnce(t *testing.T) {
	w := newWorld()
	tell := func(from, to int) (events []string) {
		v := w.update(w.evaluator(), start)
		v.LastOutage = Outage{
			start.Add(time.Duration(from) * time.Second), start.Add(time.Duration(to) * time.Second),
			reason.Why{Reason: "PodsDown", Detail: "birch is down"},
		}
		for _, event := range v.outageEvents() {
			events = append(events, event.Detail)
		}
		w.store(v.Status())
		return events
	}
	const told = "54s from 1970-01-01T00:16:50Z"
	if events := tell(10, 64); len(events) != 1 || !strings.Contains(events[0], told+" (PodsDown: birch is down)") {
		t.Errorf("the Events are %q", events)
	}
	if ready := w.web.Status.Ready; !ready.Since.Equal(start.Add(64 * time.Second)) {
		t.Errorf("the condition is %+v", ready)
	}
	events := tell(9, 65)
	w.endpoints = view.Endpoints{}
	events = append(events, tell(9, 65)...)
	w.endpoints.Best = view.Ready
	events = append(events, tell(9, 65)...)
	if message := w.web.Status.Ready.Message; len(events) > 0 || !strings.HasSuffix(message, outageMark+told) {
		t.Errorf("another account of it, and the next outage, led to %q and the Events %q", message, events)
	}
	if events := tell(100, 110); len(events) != 1 {
		t.Errorf("the next outage has the Events %q", events)
	}
}
