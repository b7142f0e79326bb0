package health

import (
	"maps"
	"net/netip"
	"slices"
	"time"
)

const (
	// A node is tested this often. With 3 s to confirm a failure and 1 s to act on it, that is well within 10 s.
	restInterval = 3 * time.Second
	// Where two neighbours can judge this node, its own tests only keep a baseline, and come this seldom.
	baselineInterval = 30 * time.Second
	// One round without an answer may have come before kube-proxy's rules, so it takes two to be Unproven.
	roundsToUnproven = 2
	// A node that has just stopped answering is tested without a pause for this many rounds.
	quickRounds = 3
	// A failure that no packet has confirmed for this long is over.
	evidenceLifetime = 20 * time.Second

	// Once an address seems to fail, up to this many others are tried, to tell whether the whole node does.
	widerRound = 8
	// A node that fails more than widerRound addresses fails them all. No more than this many are listed.
	mostFailures = 16
	// In a rush of new Services kube-proxy can be this far behind, which is no failure of the whole node.
	newAddressTime = time.Minute
	// The search for an address to test gives up after this many, and that for one with no pod on the node sooner.
	searchLimit, remoteSearchLimit = 64, 8
)

// subject is a node that is being tested.
type subject struct {
	node string
	// roundAt is when its last round of trials began, and trials counts those that are still under way.
	roundAt time.Time
	trials  int
	// tried are the round's addresses. widened is true once more were added, and disturbed if a trial was cut short.
	tried              []netip.Addr
	widened, disturbed bool

	// anchor is tried in every round, and cursor says which other address is next. changed has a new plan.
	anchor  anchor
	cursor  int
	changed netip.Addr

	proven bool
	// answeredAt is when a pod last answered through it, and silentRounds counts the rounds since.
	answeredAt   time.Time
	silentRounds int
	failures     map[netip.Addr]failure
}

// anchor is the address that shows most: one that is answered, and if possible by a pod on another node.
type anchor struct {
	addr             netip.Addr
	answered, remote bool
	answeredAt       time.Time
}

// failure is an address whose traffic does not get through a subject.
type failure struct {
	cause
	// since is when the first evidence began, and confirmedAt when the latest came.
	since, confirmedAt time.Time
	// established is false for an address that is so new that kube-proxy may only be behind.
	established bool
}

func newSubject(node string) *subject {
	return &subject{node: node, failures: map[netip.Addr]failure{}}
}

func (s *subject) state() State {
	switch {
	case s.failsAll():
		return Failing
	case s.proven:
		return Proven
	case s.silentRounds >= roundsToUnproven:
		return Unproven
	}
	return Untested
}

// failsAll reports whether the failures are the whole node's: they are many, or nothing has got through beside them.
func (s *subject) failsAll() bool {
	established := 0
	for _, f := range s.failures {
		if f.established {
			established++
		}
		if established > widerRound || s.answeredAt.Before(f.since) {
			return true
		}
	}
	return false
}

// fail notes evidence against an address that began at some time. The first cause stays, so that reports do too.
func (m *Monitor) fail(s *subject, addr netip.Addr, c cause, since time.Time) {
	a, known := m.known[addr]
	old, failed := s.failures[addr]
	if !known || (!failed && len(s.failures) >= mostFailures) {
		return
	}
	if failed {
		since = old.since
	}
	if failed && old.kind >= c.kind {
		c = old.cause
	}
	s.failures[addr] = failure{
		cause: c, since: since, confirmedAt: m.now, established: m.now.Sub(a.changedAt) > newAddressTime,
	}
}

func (m *Monitor) expire(s *subject) {
	maps.DeleteFunc(s.failures, func(addr netip.Addr, f failure) bool {
		// A node that has lost its addresses gets no more packets, and only a test can clear it. For UDP there is none.
		held := f.kind == untranslated && m.kubeProxyDown()
		return (!held && m.now.Sub(f.confirmedAt) > evidenceLifetime) || !slices.Contains(m.target(addr).Nodes, s.node)
	})
	if s.proven && s != m.self && m.now.Sub(s.answeredAt) > evidenceLifetime {
		s.proven = false
	}
}

// interval is the time from the start of one round to that of the next.
func (m *Monitor) interval(s *subject, path Neighbour, neighbours []Neighbour) time.Duration {
	hurried := s.changed.IsValid() || s.silentRounds < quickRounds
	switch {
	case !s.proven && hurried && len(s.failures) == 0, s.proven && (path.SpeakerAway || path.EchoesStopped):
		return 0
	case s == m.self && len(neighbours) >= 2 && len(s.failures) == 0 && !m.doubtsItself():
		return baselineInterval
	}
	return restInterval
}

// startRound tries the anchor, the addresses that are failing, and the next in turn.
func (m *Monitor) startRound(s *subject, path Neighbour) {
	s.roundAt, s.tried, s.widened, s.disturbed = m.now, nil, false, false
	if !m.try(s, path, s.anchor.addr, false) {
		s.anchor = anchor{}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(s.failures), netip.Addr.Compare) {
		m.try(s, path, addr, false)
	}
	if !s.anchor.answered {
		m.try(s, path, path.Owns, false)
		m.try(s, path, s.changed, false)
	}
	s.changed = netip.Addr{}
	if !s.anchor.remote {
		for i := 0; i < min(remoteSearchLimit, len(m.addresses)); i++ {
			if m.try(s, path, m.addresses[(s.cursor+i)%len(m.addresses)], true) {
				break
			}
		}
	}
	m.tryNext(s, path, 1)
	if s.trials == 0 {
		s.endRound()
	} else if !s.anchor.addr.IsValid() {
		// Even one that is never answered shows the node, by coming again and again, that it translates nothing.
		s.anchor.addr = s.tried[0]
	}
}

// tryNext starts trials of the addresses whose turn it is.
func (m *Monitor) tryNext(s *subject, path Neighbour, count int) {
	for i := 0; count > 0 && i < min(searchLimit, len(m.addresses)); i++ {
		s.cursor = (s.cursor + 1) % len(m.addresses)
		if m.try(s, path, m.addresses[s.cursor], false) {
			count--
		}
	}
}

func (s *subject) endRound() {
	if s.answeredAt.Before(s.roundAt) && !s.disturbed {
		s.proven = false
		s.silentRounds++
	}
}
