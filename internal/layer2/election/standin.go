package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// One question a second finds a dead speaker soon enough, since its kernel still forwards.
	pulseInterval = time.Second
	// After a miss the questions come faster, so that four misses and the wait for the first take under 2 s.
	pulseRetry  = 200 * time.Millisecond
	pulseMisses = 4
	// A node that should no longer answer does so for this long, so that its successor leaves no gap.
	handoverTime = 2 * time.Second
)

// pulse is the state of the questions that tell whether a peer's speaker, rather than its kernel, is there.
type pulse struct {
	at     time.Time
	misses int
	// turn picks the address to ask for.
	turn int
}

func (p *pulse) silent() bool { return p.misses > pulseMisses }

// feelPulse asks an owner for one of its addresses. Each question counts as missed until it is answered.
func (m *Machine) feelPulse(l *link, p *peer) {
	if len(p.watched) == 0 || !p.heard || p.gone() || l.isolated || m.now.Before(p.pulse.at) {
		return
	}
	if !p.pulse.silent() {
		p.pulse.misses++
		m.stale = m.stale || p.pulse.silent()
	}
	p.pulse.at = m.now.Add(pulseRetry)
	if p.pulse.silent() {
		p.pulse.at = m.now.Add(pulseInterval)
	}
	to := p.MAC
	if p.pulse.misses == pulseMisses-1 {
		// Perhaps the address has moved, and this node missed it: ask everyone before answering for the wrong node.
		to = view.MAC{}
	}
	p.pulse.turn++
	m.send(l, addressQuestion(p.watched[p.pulse.turn%len(p.watched)], to))
}

// speakerHeard notes a frame that only a peer's speaker can have sent.
func (m *Machine) speakerHeard(l *link, p *peer) {
	m.stale = m.stale || p.pulse.silent()
	p.pulse.misses, p.pulse.at = 0, m.now.Add(pulseInterval)
	if !p.heard && !p.target.IsValid() {
		m.kernelAnswered(l, p, false)
	}
}

// watch makes this node one of those that keep an eye on an address's owner, or ends that.
func (a *address) watch(on bool) {
	p := a.owner
	switch {
	case on && !a.watching:
		a.watchIndex, p.watched = len(p.watched), append(p.watched, a)
	case !on && a.watching:
		last := len(p.watched) - 1
		p.watched[a.watchIndex] = p.watched[last]
		p.watched[a.watchIndex].watchIndex = a.watchIndex
		p.watched = p.watched[:last]
		if last == 0 {
			p.pulse = pulse{}
		}
	}
	a.watching = on
}

// reviewStandIn decides whether to answer with the owner's MAC. Its kernel still forwards the traffic, and moving the
// address would reset every connection.
func (m *Machine) reviewStandIn(a *address, ownerIsCandidate bool) {
	p := a.owner
	if p == nil || !m.options.StandIn || !p.heard || p.down() || a.link.cutOff() || a.plan.KernelsAnswer {
		a.standingIn, a.dropAt = false, time.Time{}
		return
	}
	away := p.node.lease == view.LeaseStopping || (p.node.lease == view.LeaseHeld && p.pulse.silent())
	switch {
	case away && a.watching && ownerIsCandidate:
		a.standingIn, a.dropAt = true, time.Time{}
	case a.standingIn && a.dropAt.IsZero():
		a.dropAt = m.now.Add(handoverTime)
	}
}
