package election

import (
	"container/heap"
	"time"
)

// Throughout this package the zero time means "not scheduled".

func due(t, now time.Time) bool { return !t.IsZero() && !t.After(now) }

func earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

const notQueued = -1

// timerHeap orders addresses by their next deadline, so that an idle address costs nothing.
type timerHeap []*address

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = i, j
}

func (h *timerHeap) Push(x any) {
	a := x.(*address)
	a.timer = len(*h)
	*h = append(*h, a)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	a.timer = notQueued
	return a
}

// stateEnds is when the address's state is to end by itself, if ever.
func (a *address) stateEnds() time.Time {
	switch s := a.state.(type) {
	case standingIn:
		return s.until
	case leaving:
		return s.until
	}
	return time.Time{}
}

// schedule files the address's next deadline.
func (a *address) schedule() {
	timers := &a.m.timers
	a.due = earliest(a.stateEnds(), a.query.due, a.announcer.due)
	switch {
	case a.timer == notQueued && !a.due.IsZero():
		heap.Push(timers, a)
	case a.timer != notQueued && a.due.IsZero():
		heap.Remove(timers, a.timer)
	case a.timer != notQueued:
		heap.Fix(timers, a.timer)
	}
}

// fireTimers acts on the deadlines that have passed, as far as one Tick may.
func (m *Machine) fireTimers() {
	for work := 0; len(m.timers) > 0 && due(m.timers[0].due, m.now) && work < workPerTick; {
		a := m.timers[0]
		work += a.work()
		switch {
		case due(a.stateEnds(), m.now):
			a.handle(timeUp{})
		case due(a.query.due, m.now):
			a.handle(a.advanceQuery())
		default:
			a.queueAnnouncement()
			a.schedule()
		}
	}
}
