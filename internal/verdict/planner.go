package verdict

import (
	"iter"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// announceGrace is how long a condition is left as it is while speakers are about to report. An address that moves
	// is without a report for a moment, which is not worth two writes and a false alarm.
	announceGrace = 3 * time.Second
	// Time in which thousands of other reports are being written does not count, up to this much.
	longestAnnounceGrace = 5 * time.Minute
)

// Planner turns verdicts into writes. It plans none that is already on its way, that only tells of a short wait for
// the speakers, or that another program would undo again. One goroutine uses it.
type Planner struct {
	services map[view.Key]*planned
	// delayedSince has the Services whose Announcing verdict is being held back.
	delayedSince map[view.Key]time.Time
	// backOffUntil has the Services whose addresses are being left to another writer.
	backOffUntil map[view.Key]time.Time
	// backloggedAt is when the speakers' reports were last known to be held up.
	backloggedAt time.Time
}

type planned struct {
	record *view.ServiceRecord
	// intent is what the record's status will be once the planned write, if any, is done.
	intent     view.ServiceStatus
	overwrites overwrites
}

// Write is one write of a Service's status. It is valid only over the version of the Service that Record has.
type Write struct {
	Record *view.ServiceRecord
	Status view.ServiceStatus

	verdict    Verdict
	overwrites *overwrites
}

// NewPlanner makes a Planner that knows of no Service yet.
func NewPlanner() *Planner {
	return &Planner{
		services: map[view.Key]*planned{}, delayedSince: map[view.Key]time.Time{},
		backOffUntil: map[view.Key]time.Time{},
	}
}

// Plan returns the write that a verdict calls for now, or nil. It replaces any earlier one for the Service.
func (p *Planner) Plan(v Verdict, now time.Time) *Write {
	s, status := p.track(v.Record, now), v.Status()
	until, told := s.overwrites.backOff(v.Record, now)
	switch key := v.Record.Key; {
	case v.Record.Foreign && !v.Record.Marked, v.Record.Service == nil && v.Record.Status.Ready.Reason == "":
		// There is nothing of ours on it.
		return nil
	case now.Before(until) && v.Record.Service != nil && !v.Written():
		p.backOffUntil[key] = until
		delete(p.delayedSince, key)
		if told {
			return nil
		}
		v, status = Verdict{Record: v.Record, Why: backedOff(v.Record)}, v.Record.Status
		status.Ready = condition(false, v.Why)
	case p.delays(s, v, now):
		return nil
	}
	if status.Equal(s.intent) {
		return nil
	}
	s.intent = status
	return &Write{Record: v.Record, Status: status, verdict: v, overwrites: &s.overwrites}
}

func (p *Planner) track(record *view.ServiceRecord, now time.Time) *planned {
	s := p.services[record.Key]
	switch {
	case s != nil && s.record.Version == record.Version:
	case s != nil && sameService(s.record, record):
		// A watch often shows a write before its response has come, and so before Done.
		if slices.Equal(record.Status.Addresses, s.intent.Addresses) {
			s.overwrites.wroteAddresses(s.record, s.intent.Addresses, now)
		}
		s.record, s.intent = record, record.Status
	default:
		p.Forget(record.Key)
		s = &planned{record: record, intent: record.Status}
		p.services[record.Key] = s
	}
	return s
}

// Forget drops what is known of a Service that has gone.
func (p *Planner) Forget(key view.Key) {
	delete(p.services, key)
	delete(p.delayedSince, key)
	delete(p.backOffUntil, key)
}

// delays reports whether to hold back a verdict that only says that speakers have yet to report.
func (p *Planner) delays(s *planned, v Verdict, now time.Time) bool {
	key := v.Record.Key
	sameAddresses := v.Written() && slices.Equal(v.Assignment.Addresses, s.intent.Addresses)
	if v.Why.Reason == Announcing && s.intent.Ready.Reason != "" && sameAddresses && !v.Status().Equal(s.intent) {
		if _, delayed := p.delayedSince[key]; !delayed {
			p.delayedSince[key] = now
		}
		if !p.graceIsOver(p.delayedSince[key], now) {
			return true
		}
	}
	delete(p.delayedSince, key)
	return false
}

func (p *Planner) graceIsOver(since, now time.Time) bool {
	waited := now.Sub(since)
	return waited >= announceGrace && (now.Sub(p.backloggedAt) >= announceGrace || waited >= longestAnnounceGrace)
}

// ReportsBacklogged notes that the speakers' reports are held up behind other writes, so their absence means nothing.
func (p *Planner) ReportsBacklogged(now time.Time) { p.backloggedAt = now }

// Due returns the Services whose writes have been held back for long enough, and that need a new verdict.
func (p *Planner) Due(now time.Time) []view.Key {
	var due []view.Key
	for key, since := range p.delayedSince {
		if p.graceIsOver(since, now) {
			due = append(due, key)
		}
	}
	for key, until := range p.backOffUntil {
		if !now.Before(until) {
			due = append(due, key)
			delete(p.backOffUntil, key)
		}
	}
	return due
}

// Statuses yields the status of each Service that has our condition, as it will be once the planned writes are done.
func (p *Planner) Statuses() iter.Seq2[view.Key, view.ServiceStatus] {
	return func(yield func(view.Key, view.ServiceStatus) bool) {
		for key, s := range p.services {
			if s.intent.Ready.Reason != "" && !s.record.Foreign && !yield(key, s.intent) {
				return
			}
		}
	}
}

// Undecided reports whether a Service's last verdict is being held back, since speakers are about to report.
func (p *Planner) Undecided(key view.Key) bool {
	_, delayed := p.delayedSince[key]
	return delayed
}

// NotReady reports whether Fairlead serves a Service, and its condition is or is about to be other than True.
func (p *Planner) NotReady(key view.Key) bool {
	s := p.services[key]
	return s != nil && s.record.Service != nil && !s.intent.Ready.True
}

// Cause says why a write changes the addresses.
func (w *Write) Cause() reason.Why {
	if released := w.verdict.Assignment.Released; len(released) > 0 {
		return released[0]
	}
	return reason.Why{Reason: ipAllocated, Detail: "assigned " + ipam.List(w.Status.Addresses)}
}

// ChangesAddresses reports whether traffic waits for the write.
func (w *Write) ChangesAddresses() bool {
	return !slices.Equal(w.Status.Addresses, w.Record.Status.Addresses)
}

// Done notes that the write has been stored, and returns its Events. There are none before that, so that none tells
// of an address that the Service never had. Any goroutine may call it.
func (w *Write) Done(now time.Time) []Event {
	if w.Record.Service == nil {
		return nil
	}
	if w.verdict.Why.Reason == StatusContested {
		w.overwrites.wroteCondition()
	}
	w.overwrites.wroteAddresses(w.Record, w.Status.Addresses, now)
	return w.verdict.events()
}
