package mirror

import (
	"time"
)

const (
	// This many changes within a second are a surge: more than people cause, and fewer than any API server can store.
	surgeSize = 16
	// While fewer Services than this wait for an address, other writes cannot hold them up for long.
	backlogSize = 50
)

// surge remembers when something last happened, a few times over.
type surge struct {
	times [surgeSize]time.Time
	next  int
}

func (s *surge) note(now time.Time) {
	s.times[s.next], s.next = now, (s.next+1)%surgeSize
}

func (s *surge) on(now time.Time) bool { return now.Sub(s.times[s.next]) < time.Second }

// surges tell both roles alike, from what they watch anyway, that the API server has a backlog to work off.
type surges struct {
	// unassigned counts the Services that have no address.
	unassigned           int
	assignments, reports surge
}

func (s *surges) serviceChanged(old, now *serviceEntry) {
	waits := func(e *serviceEntry) bool { return e != nil && e.ours != nil && len(e.ours.Addresses) == 0 }
	switch {
	case !waits(old) && waits(now):
		s.unassigned++
	case waits(old) && !waits(now):
		s.unassigned--
		s.assignments.note(time.Now())
	}
}

// AssignmentsBacklogged reports whether addresses are being given out in a surge, with many Services still to go. Traffic waits for
// those writes and for no other.
func (m *Mirror) AssignmentsBacklogged() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.surges.unassigned > backlogSize && m.surges.assignments.on(time.Now())
}

// ReportsBacklogged reports whether speakers' reports are held up: behind addresses, or behind each other.
func (m *Mirror) ReportsBacklogged() bool {
	m.mu.Lock()
	reporting := m.surges.reports.on(time.Now())
	m.mu.Unlock()
	return reporting || m.AssignmentsBacklogged()
}
