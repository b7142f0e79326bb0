package election

import "time"

// Each owned address is announced for good at this interval: that is how speakers know that it still has its owner.
const steadyInterval = 30 * time.Second

// steadyQueue gives a link's addresses their steady announcements in turn, evenly spaced. Addresses that were claimed
// together would otherwise be announced together for good, in bursts that a switch which inspects ARP punishes.
type steadyQueue struct {
	addresses []*address
	due       time.Time
}

func (q *steadyQueue) spacing() time.Duration {
	return steadyInterval / time.Duration(len(q.addresses))
}

// addSteady gives an address whose run of announcements is over a place in the queue.
func (l *link) addSteady(a *address) {
	if q := &l.steady; a.steadyOn != l {
		a.steadyOn, q.addresses = l, append(q.addresses, a)
		q.due = earliest(q.due, l.m.now.Add(q.spacing()))
	}
}

// queueSteady hands the announcements that are due to the pacer. An address that needs none any more loses its place.
func (l *link) queueSteady() {
	q, now := &l.steady, l.m.now
	for due(q.due, now) {
		a := q.addresses[0]
		q.addresses = q.addresses[1:]
		switch {
		case a.link == l && a.announcer.steady():
			q.addresses = append(q.addresses, a)
			// After a stall the turns that were missed are not made up for.
			q.due = latest(q.due, now.Add(-burstTime)).Add(q.spacing())
			if !a.announcer.queued {
				a.queueAnnouncement()
				a.announcer.steadyTurn = true
			}
		case a.steadyOn == l:
			a.steadyOn = nil
		}
		if len(q.addresses) == 0 {
			q.due = time.Time{}
		}
	}
}
