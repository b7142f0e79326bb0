package mirror

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// This many changes within a second are a burst: more than people cause, and fewer than any API server can store.
	burstSize = 16
	// While fewer Services than this wait for an address, other writes cannot hold them up for long.
	backlogSize = 50
	// In a burst, changes are handed on in batches. A role has work for each batch, such as ranking the nodes for an
	// address that many Services share, which it would otherwise do for each change.
	batchTime = 50 * time.Millisecond
)

// burstDetector remembers when something happened the last few times.
type burstDetector struct {
	times [burstSize]time.Time
	next  int
}

func (b *burstDetector) note(now time.Time) {
	b.times[b.next], b.next = now, (b.next+1)%burstSize
}

func (b *burstDetector) inBurst(now time.Time) bool { return now.Sub(b.times[b.next]) < time.Second }

// backlog tells both roles alike, from what they watch anyway, that many writes are waiting their turn.
type backlog struct {
	// unassigned counts the Services that have no address.
	unassigned                               int
	assignments, reports, endpoints, changes burstDetector
	// batchEnd is when the changes of a burst are next handed on.
	batchEnd time.Time
}

func (b *backlog) serviceChanged(old, now *serviceEntry) {
	waits := func(e *serviceEntry) bool { return e != nil && e.ours != nil && len(e.ours.Addresses) == 0 }
	switch {
	case !waits(old) && waits(now):
		b.unassigned++
	case waits(old) && !waits(now):
		b.unassigned--
		b.assignments.note(time.Now())
	}
}

// touchEndpoints hands a change of endpoints on at once, unless those come in a burst themselves. Traffic waits for it,
// and the reports that follow a few such changes are enough to make a burst.
func (m *Mirror) touchEndpoints(key view.Key) {
	m.touchService(key)
	now := time.Now()
	if m.backlog.endpoints.note(now); len(m.unlisted) == 0 && !m.backlog.endpoints.inBurst(now) {
		m.wake.Send()
	}
}

// AssignmentsBacklogged reports whether addresses are being given out in a burst, with many Services still to go.
// Traffic waits for those writes and for no other.
func (m *Mirror) AssignmentsBacklogged() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.backlog.unassigned > backlogSize && m.backlog.assignments.inBurst(time.Now())
}

// ReportsBacklogged reports whether speakers' reports are held up: behind addresses, or behind each other.
func (m *Mirror) ReportsBacklogged() bool {
	m.mu.Lock()
	reporting := m.backlog.reports.inBurst(time.Now())
	m.mu.Unlock()
	return reporting || m.AssignmentsBacklogged()
}
