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

// commit follows every change to an address: it files its next deadline, and publishes its line of the table.
func (m *Machine) commit(a *address) {
	a.due = earliest(a.askAt, a.announceAt, a.dropAt)
	switch {
	case a.timer == notQueued && !a.due.IsZero():
		heap.Push(&m.timers, a)
	case a.timer != notQueued && a.due.IsZero():
		heap.Remove(&m.timers, a.timer)
	case a.timer != notQueued:
		heap.Fix(&m.timers, a.timer)
	}

	entry := Entry{Address: a.ip}
	if a.link != nil {
		entry.Link = a.link.Name
		if a.owned {
			entry.MAC = a.link.MAC
		} else if a.standingIn {
			entry.MAC = a.owner.MAC
		}
	}
	if entry != a.entry {
		a.entry = entry
		m.actions.Entries = append(m.actions.Entries, entry)
	}
}

// fire acts on one of an address's deadlines.
func (m *Machine) fire(a *address) {
	switch {
	case due(a.dropAt, m.now):
		m.drop(a)
	case due(a.askAt, m.now):
		m.inquire(a)
	default:
		a.announceAt = time.Time{}
		a.link.pacer.enqueueAnnouncement(a)
	}
	m.commit(a)
}
