package election

import (
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// A peer that is gone, or has never been heard, is tried this often: soon enough to mend a healed partition in 3 s.
	slowProbeInterval = 500 * time.Millisecond
	// This many such tries in a round greet 200 nodes in under 3 s.
	slowProbesPerRound = 4
	// Three seconds of greetings outlast any loss that leaves a network usable.
	greetingsBeforeDeaf = 6
	// Switches rate-limit ARP, so a peer that drops echoes is probed only in every fourth round.
	roundsPerARPProbe = 4
	// A peer must answer this many echoes in a row to be trusted with them again, so one that rate-limits them is not.
	cleanEchoes = 8
	// With no witness, this node may be the one that is cut off; a longer wait at least rides out a link's renegotiation.
	unwitnessedWait = 3 * time.Second
	// Two nodes beside the gateway make it unlikely that loss alone hides every witness.
	witnessCount = 2
)

// stream is the state of the probes to one peer. It counts probes, not time, so that a stalled watcher accuses nobody.
type stream struct {
	// sentIn is the round of the probe that is yet to be judged, or 0. nextIn is the round of the next one.
	sentIn, nextIn int
	// answered and echoed say whether that probe got any reply, and an echo reply.
	answered, echoed bool
	// misses counts the unanswered probes in a row, and witnessed those during which someone else did answer.
	misses, witnessed int
	// missedAt is when the first of them was sent.
	missedAt time.Time
	// dropsEchoes is true if it answers only ARP or NDP. contrary counts the probes in a row that say otherwise.
	dropsEchoes bool
	contrary    int
}

// closely reports whether a peer is probed at the full rate: an owner by its successors, and the first successor by
// the owner, which is how the owner learns that it is cut off.
func (p *peer) closely() bool {
	return p.heard && !p.gone() && p.target.IsValid() && (len(p.watched) > 0 || p.guards > 0 || p.suspect)
}

// probeRound judges the last probes on a link and sends the next.
func (m *Machine) probeRound(l *link) {
	l.roundAt = time.Time{}
	if !slices.ContainsFunc(l.peers, func(p *peer) bool { return p.node != nil }) {
		m.setIsolated(l, false)
		return
	}
	l.roundAt = m.now.Add(m.options.ProbeInterval)
	if l.NoCarrier {
		return
	}
	l.round++
	missing, forgotten := false, false
	for _, p := range l.peers {
		if p.stream.sentIn != 0 && l.round >= p.stream.nextIn {
			m.judge(l, p)
			p.forgotten = p.deaf() && p.stream.misses%greetingsBeforeDeaf == 0 && !m.countsOn(l, p)
			forgotten = forgotten || p.forgotten
		}
		missing = missing || (p.closely() && !p.lapsed() && p.stream.misses >= 2 && p.stream.witnessed == 0 && canWitness(l, p))
	}
	if forgotten {
		m.refreshPeers(l)
	}
	m.setIsolated(l, missing && (l.isolated || l.round-l.answeredIn > 2))

	slow, doubted := 0, false
	for i := range l.peers {
		// Each round starts further on, so that those that never answer do not use up the others' turns.
		p := l.peers[(i+l.round*slowProbesPerRound)%len(l.peers)]
		m.feelPulse(l, p)
		switch {
		case l.round < p.stream.nextIn || !p.target.IsValid():
		case p.closely():
			doubted = doubted || p.stream.misses > 0
			m.probeClosely(l, p)
		case (!p.heard || p.gone()) && slow < slowProbesPerRound:
			slow++
			p.stream.begin(l.round, max(1, int(slowProbeInterval/m.options.ProbeInterval)))
			m.askKernel(l, p)
		}
	}
	if doubted {
		m.callWitnesses(l)
	}
}

func (s *stream) begin(round, rounds int) {
	s.sentIn, s.nextIn, s.answered, s.echoed = round, round+rounds, false, false
}

// probeClosely sends one echo while all is well. After a miss it sends two, and two questions: loss then has to
// take 13 probes in a row to move an address, a firewall that starts dropping echoes moves none, and the questions
// refresh the peer's entry for this node, without which its kernel could not reply.
func (m *Machine) probeClosely(l *link, p *peer) {
	s := &p.stream
	rounds := 1
	if s.dropsEchoes || s.misses > 2*m.options.ProbeMisses {
		rounds = roundsPerARPProbe
	}
	s.begin(l.round, rounds)
	for range 1 + min(s.misses, 1) {
		m.send(l, frame.Frame{Kind: frame.Echo, Address: p.target})
		if s.dropsEchoes || s.misses > 0 {
			m.askKernel(l, p)
		}
	}
}

func (m *Machine) askKernel(l *link, p *peer) {
	to := p.MAC
	if p.node == nil && l.isolated {
		// The gateway may have been replaced.
		to = view.MAC{}
	}
	m.send(l, question(l, p.target, l.source(p.target), to))
}

func (p *peer) witness() bool { return p.heard && !p.gone() && !p.lapsed() && p.target.IsValid() }

func canWitness(l *link, accused *peer) bool {
	return slices.ContainsFunc(l.peers, func(p *peer) bool { return p != accused && p.witness() })
}

// callWitnesses asks the gateways and a few nodes whether they hear this one, and other nodes for as long as none
// does. Those that are probed closely are being asked already.
func (m *Machine) callWitnesses(l *link) {
	if l.round-l.answeredIn > 1 {
		l.firstWitness += witnessCount
	}
	called := 0
	for i := range l.peers {
		p := l.peers[(l.firstWitness+i)%len(l.peers)]
		if !p.witness() || p.closely() || (p.node != nil && called == witnessCount) {
			continue
		}
		if p.node != nil {
			called++
		}
		m.askKernel(l, p)
	}
}

func (m *Machine) judge(l *link, p *peer) {
	s := &p.stream
	sentIn, rounds := s.sentIn, s.nextIn-s.sentIn
	s.sentIn = 0
	if s.answered {
		if p.closely() {
			s.weighEchoes(m.options.ProbeMisses)
		}
		p.suspect = false
		return
	}
	if s.misses++; s.misses == 1 {
		s.missedAt = m.now.Add(-time.Duration(rounds) * m.options.ProbeInterval)
	}
	if s.misses > 1 && l.answeredIn >= sentIn {
		s.witnessed++
	}
	switch {
	case !p.heard:
		m.stale = m.stale || s.misses == greetingsBeforeDeaf
	case p.gone():
		m.doubtDeath(p)
	case !p.closely():
	case s.witnessed >= m.options.ProbeMisses-1,
		!canWitness(l, p) && m.spent(s.misses, rounds) >= unwitnessedWait:
		p.goneAt, p.suspect, m.stale = m.now, false, true
	}
}

// spent is the least time that a run of misses has taken, whose last probe had the given number of rounds to itself.
func (m *Machine) spent(misses, rounds int) time.Duration {
	fast := min(misses, 2*m.options.ProbeMisses+1)
	return time.Duration(fast+(misses-fast)*rounds) * m.options.ProbeInterval
}

func (s *stream) weighEchoes(missesAllowed int) {
	if s.echoed != s.dropsEchoes {
		s.contrary = 0
		return
	}
	s.contrary++
	if (s.dropsEchoes && s.contrary >= cleanEchoes) || (!s.dropsEchoes && s.contrary >= missesAllowed) {
		s.dropsEchoes, s.contrary = !s.dropsEchoes, 0
	}
}

// doubtDeath takes back the verdict on a node that has gone on renewing its Lease: it is alive, but cannot be heard.
func (m *Machine) doubtDeath(p *peer) {
	if m.apiSince.IsZero() || p.node.lease != view.LeaseHeld || p.NoCarrier {
		return
	}
	if m.now.Sub(latest(p.goneAt, m.apiSince)) > 2*m.options.LeaseDuration {
		m.markUnheard(p)
	}
}

func (m *Machine) markUnheard(p *peer) {
	p.heard, p.goneAt, m.stale = false, time.Time{}, true
	p.stream.misses = greetingsBeforeDeaf
}

// kernelAnswered notes a reply to a probe.
func (m *Machine) kernelAnswered(l *link, p *peer, echo bool) {
	s := &p.stream
	returned := p.gone() || (!echo && p.deaf())
	if echo && !p.heard {
		return
	}
	if p.gone() || !p.heard {
		s.sentIn, s.nextIn = 0, 0
	}
	p.heard, p.goneAt = true, time.Time{}
	s.answered, s.echoed, s.misses, s.witnessed = true, s.echoed || echo, 0, 0
	l.answeredIn = l.round
	m.setIsolated(l, false)
	if returned {
		// Whatever cut it off may have hidden a second owner, or hosts with stale caches.
		m.stale = true
		m.recheck(l)
	}
}

func (m *Machine) setIsolated(l *link, isolated bool) {
	if l.isolated == isolated {
		return
	}
	l.isolated, m.stale = isolated, true
	if isolated {
		m.distrust(l)
		return
	}
	for _, p := range l.peers {
		if p.closely() {
			p.stream = stream{dropsEchoes: p.stream.dropsEchoes}
		}
	}
	m.recheck(l)
}

// distrust notes that this node may have been given up for dead on a link.
func (m *Machine) distrust(l *link) {
	for _, a := range m.addresses {
		if a.link == l && a.owned {
			a.unverified = true
		}
	}
}

// recheck has every address on a link asked about afresh, and its owner announce it again.
func (m *Machine) recheck(l *link) {
	for _, a := range m.addresses {
		if a.link == l {
			a.recheck = true
		}
	}
	m.stale = true
}
