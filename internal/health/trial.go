package health

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Silence alone accuses nobody: a policy may refuse the tests, or the pods may be down. So a trial that meets silence
// sends the same packets through another node, the control, and goes back and forth for as long as only the control is
// answered.

const (
	// Most addresses are answered at once or never, so a first look is short.
	firstAttempts = 4
	// Each attempt may draw another endpoint, and crosses the LAN up to four times. Under 20% loss, this many fail in
	// one test of twenty million. They take 0.8 s.
	fullAttempts    = 32
	controlAttempts = 8
)

// testsToFail is how many full tests must go unanswered along a path.
func testsToFail(path Neighbour) int {
	switch {
	case path.MayBeDead:
		return 1
	case path.EchoesStopped:
		// A firewall may drop everything while it restarts. These ride out 1.5 s of that, and still leave time for the
		// contest with an owner that cannot be told.
		return 2
	}
	// These outlast the two seconds by which one node's kube-proxy may trail another's.
	return 3
}

// trial finds out whether one address gets through one subject.
type trial struct {
	subject *subject
	to      netip.AddrPort
	target  Target
	path    Neighbour
	// control has no Node if it is this node's own rules.
	control Neighbour
	// wasAnswered is true if the address got through in the last round.
	wasAnswered bool

	// atControl is true while the control's test is under way. silences counts the subject's, the last being reply.
	atControl bool
	silences  int
	reply     Reply
	// attempts counts the SYNs that have been sent through the subject.
	attempts int
}

// remote reports whether all the address's pods are on other nodes than the subject.
func (t *trial) remote() bool {
	return len(t.target.PodNodes) > 0 && !slices.Contains(t.target.PodNodes, t.subject.node)
}

// try starts a trial, and reports whether it did. An address needs a TCP port, and the subject as a candidate.
func (m *Monitor) try(s *subject, path Neighbour, addr netip.Addr, onlyRemote bool) bool {
	if slices.Contains(s.tried, addr) || !path.Via.SourceFor(addr).IsValid() {
		return false
	}
	target := m.target(addr)
	t := &trial{
		subject: s, to: netip.AddrPortFrom(addr, target.Port), target: target, path: path,
		wasAnswered: s.anchor.answered && s.anchor.addr == addr,
	}
	if target.Port == 0 || !slices.Contains(target.Nodes, s.node) || (onlyRemote && !t.remote()) {
		return false
	}
	s.tried, s.trials = append(s.tried, addr), s.trials+1
	if t.wasAnswered || path.EchoesStopped {
		m.send(t, path, fullAttempts)
	} else {
		m.send(t, path, firstAttempts)
	}
	return true
}

func (m *Monitor) send(t *trial, path Neighbour, attempts int) {
	m.lastID++
	m.trials[m.lastID] = t
	if !t.atControl {
		t.attempts += attempts
	}
	var through *view.Link
	if path.Node != "" {
		through = &path.Link
	}
	m.tests = append(m.tests, Test{
		ID: m.lastID, Link: path.Via.Name, From: path.Via.SourceFor(t.to.Addr()), Through: through, To: t.to,
		Attempts: attempts,
	})
}

// SetResult takes in the outcome of a Test.
func (m *Monitor) SetResult(now time.Time, r Result) {
	t := m.trials[r.ID]
	if t == nil {
		return
	}
	m.now = now
	delete(m.trials, r.ID)
	if s := t.subject; !m.advance(t, r) {
		if s.trials--; s.trials == 0 {
			s.endRound()
		}
	}
}

// advance takes a trial's next step, and reports whether it has sent another test.
func (m *Monitor) advance(t *trial, r Result) bool {
	s := t.subject
	if s == m.self && !t.atControl {
		m.own.lastReply = r.Reply
	}
	if !t.atControl && r.Reply >= RefusedByPod {
		m.noteAnswer(t)
		return false
	}
	neighbours := m.source.Neighbours()
	path, reachable := m.pathThrough(s, neighbours)
	switch {
	case r.Err != nil || !reachable:
		// Silence shows nothing while the subject, or this node, is off the wire.
		s.disturbed = true
		return false
	case !t.atControl:
		t.path = path
		return m.noteSilence(t, r.Reply, neighbours)
	case r.Reply != Accepted:
		// A refusal will not do: the subject's may be that of a pod on its host's network.
		return false
	}
	if !s.widened {
		s.widened = true
		m.tryNext(s, path, widerRound)
	}
	if _, failing := s.failures[t.to.Addr()]; failing || t.attempts >= testsToFail(path)*fullAttempts {
		m.fail(s, t.to.Addr(), t.cause(m.self.node), s.roundAt)
		return false
	}
	t.atControl = false
	m.send(t, path, fullAttempts)
	return true
}

func (m *Monitor) noteAnswer(t *trial) {
	s, addr := t.subject, t.to.Addr()
	s.proven, s.answeredAt, s.silentRounds = true, m.now, 0
	if !s.anchor.answered || s.anchor.addr == addr || (t.remote() && !s.anchor.remote) {
		s.anchor = anchor{addr: addr, answered: true, remote: t.remote(), answeredAt: m.now}
	}
	if s != m.self || !m.stillUntranslated(addr) {
		delete(s.failures, addr)
	}
}

// noteSilence turns to the control, and reports whether there is one.
func (m *Monitor) noteSilence(t *trial, reply Reply, neighbours []Neighbour) bool {
	s := t.subject
	if t.wasAnswered && t.silences == 0 {
		if s.anchor.addr == t.to.Addr() {
			s.anchor.answered = false
		}
		if s.answeredAt.Before(s.roundAt) {
			// A whole test of an address that got through a moment ago needs no second round.
			s.proven, s.silentRounds = false, roundsToUnproven
		}
	}
	if t.silences, t.reply = t.silences+1, reply; reply == Relayed {
		return false
	}
	if t.silences == 1 && !m.chooseControl(t, neighbours) {
		if s == m.self && t.to.Addr() == s.anchor.addr && m.wentWithKubeProxy(s.anchor.answeredAt) {
			m.fail(s, t.to.Addr(), cause{kind: unanswered, to: t.to}, s.roundAt)
		}
		return false
	}
	t.atControl = true
	m.send(t, t.control, controlAttempts)
	return true
}

// chooseControl picks a path that no policy treats better than the subject's, and reports whether there is one. Through
// another neighbour the packets are the same, source and all. This node's own are more welcome, since a policy always
// admits a pod's own node.
func (m *Monitor) chooseControl(t *trial, neighbours []Neighbour) bool {
	s := t.subject
	if s == m.self && s.answeredAt.IsZero() {
		// Nothing shows that a test can pass this node's own rules at all.
		return false
	}
	var others []Neighbour
	for i := range neighbours {
		// They take turns, in case one is failing too.
		n := neighbours[(i+m.lastID)%len(neighbours)]
		passesOn := !t.target.Local || slices.Contains(t.target.Nodes, n.Node)
		if n.Node != s.node && n.Via.Name == t.path.Via.Name && passesOn {
			others = append(others, n)
		}
	}
	switch sound := slices.IndexFunc(others, func(n Neighbour) bool { return !m.blamed[n.Node] }); {
	case sound >= 0:
		t.control = others[sound]
	case t.path.EchoesStopped && !s.answeredAt.IsZero():
		// No policy stops echoes too, so then this node's own rules will do.
		t.control = Neighbour{Via: t.path.Via}
	case len(others) > 0:
		t.control = others[0]
	default:
		return false
	}
	return true
}
