package verdict

import (
	"fmt"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// WasDark is the reason of the Event that tells of an outage once it is over.
const WasDark reason.Reason = "Outage"

const (
	// outageMark goes before the last outage, at the end of a condition's message.
	outageMark = " | last outage: "
	// sameOutage is how much later than the one told of an outage must end to be news. Several writers time each.
	sameOutage = 3 * time.Second
)

// Outage is a time for which clients could not reach a Service, and which is over.
type Outage struct {
	Start, End time.Time
	Why        reason.Why
}

func (o Outage) text() string {
	return fmt.Sprintf("%s from %s", o.End.Sub(o.Start).Round(time.Second), o.Start.UTC().Format(time.RFC3339))
}

// toldOutage reads the last outage back from a condition, which is all that remembers it over a restart.
func toldOutage(message string) (Outage, bool) {
	i := strings.LastIndex(message, outageMark)
	if i < 0 {
		return Outage{}, false
	}
	length, from, _ := strings.Cut(message[i+len(outageMark):], " from ")
	duration, durationErr := time.ParseDuration(length)
	start, startErr := time.Parse(time.RFC3339, from)
	return Outage{Start: start, End: start.Add(duration)}, durationErr == nil && startErr == nil
}

// outageToTell returns the outage that the condition is to name, if any, and whether it does not yet.
func (v Verdict) outageToTell() (outage Outage, found, news bool) {
	told, found := toldOutage(v.Record.Status.Ready.Message)
	last := v.LastOutage
	if v.Ready && last.End.After(told.End.Add(sameOutage)) && last.Start.After(v.Record.Service.Created) {
		return last, true, true
	}
	return told, found, false
}

func (v Verdict) outageEvents() []Event {
	outage, _, news := v.outageToTell()
	if !news {
		return nil
	}
	return []Event{{true, reason.Why{
		Reason: WasDark,
		Detail: fmt.Sprintf("the Service was dark for %s (%s: %s)",
			outage.text(), outage.Why.Reason, outage.Why.Detail),
		Fix: "fairlead history " + v.Record.Key.String() + " has more",
	}}}
}
