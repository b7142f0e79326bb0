package liveness

import (
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A silent peer may be dead, or this node may be the one that is cut off. To tell which, other hosts are probed as
// controls: the gateways, and a few nodes. A miss counts against a peer only while a control answers.

const (
	// A peer that has failed, or has never been heard, is tried this often: enough to notice a healed partition in 3 s.
	slowProbeInterval = 500 * time.Millisecond
	// This many slow probes in a round reach 200 nodes in under 3 s.
	slowProbesPerRound = 4
	// A peer that misses this many slow probes is unreachable. Three seconds outlast any loss on a usable network.
	probesToMeet = 6
	// Switches limit the rate of ARP, so a peer that drops echoes is probed only in every fourth round.
	roundsPerARPProbe = 4
	// A peer must answer this many echoes in a row to be probed by echo again. One that limits their rate cannot.
	cleanEchoes = 8
	// With no control, a peer has failed after this long, which at least rides out a link's renegotiation.
	waitWithoutControl = 3 * time.Second
	// Two nodes beside the gateway make it unlikely that loss alone hides every control.
	controlNodes = 2
)

// probeRecord is the history of the probes to one peer. It counts rounds, not time, so that a node that was stalled
// accuses nobody.
type probeRecord struct {
	// sentIn is the round of the probe that is yet to be judged, or 0. nextIn is the round of the next probe.
	sentIn, nextIn int
	// answered and echoed say whether that probe got any reply, and an echo reply.
	answered, echoed bool
	// heardItsProbe is true if a probe of the peer's own has come since then, and can take the place of the next.
	heardItsProbe bool
	// misses counts the unanswered probes in a row, and confirmedMisses those during which a control did answer.
	misses, confirmedMisses int
	// missedAt is when the first of the missed probes was sent.
	missedAt time.Time
	// relayedAt is when another node last said that the peer answers.
	relayedAt time.Time
	// dropsEchoes is true if the peer answers only ARP or NDP. contrary counts the probes in a row that say otherwise.
	dropsEchoes bool
	contrary    int
}

func (r *probeRecord) begin(round, rounds int) {
	r.sentIn, r.nextIn, r.answered, r.echoed, r.heardItsProbe = round, round+rounds, false, false, false
}

// echoesSeemFiltered takes two probes that only ARP or NDP has answered. One can be the moment of a node's death.
func (r *probeRecord) echoesSeemFiltered() bool { return r.dropsEchoes || r.contrary > 1 }

// needsFastProbes reports whether the peer is probed in every round, because this node would act on its failure.
func (p *Peer) needsFastProbes() bool {
	return p.kernel == answering && p.target.IsValid() && (p.matters() || p.awaitsCheck)
}

// matters reports whether some Interest names the peer.
func (p *Peer) matters() bool { return !p.watched.empty() || p.succeeds > 0 }

// runRound judges the last probes on the link, and sends the next.
func (l *Link) runRound() {
	due, options := l.roundAt, l.monitor.options
	if l.resting {
		l.round += roundsPerSweep - 1
	}
	l.roundAt, l.resting = time.Time{}, false
	if !slices.ContainsFunc(l.peers, func(p *Peer) bool { return p.Node != nil }) {
		l.setIsolated(false)
		return
	}
	if l.NoCarrier {
		l.scheduleRound(due, options.ProbeInterval)
		return
	}
	l.round++
	controlsSilent := false
	for _, p := range l.peers {
		if p.probes.sentIn != 0 && l.round >= p.probes.nextIn {
			p.judgeProbe()
		}
		controlsSilent = controlsSilent || p.missesWithControls()
	}
	l.setIsolated(controlsSilent && (l.isolated || l.round-l.answeredIn > 2))
	retry := slices.ContainsFunc(l.peers, (*Peer).hasJustMissed)
	l.sweep()
	l.sendProbes(retry)
	switch {
	case retry:
		l.scheduleRound(due, options.RetryInterval)
	case l.onlySweeps():
		l.resting = true
		l.scheduleRound(due, roundsPerSweep*options.ProbeInterval)
	default:
		l.scheduleRound(due, options.ProbeInterval)
	}
}

// scheduleRound sets the end of the round that was due at some time. A slightly late round is made up for, so that this
// node's rounds do not drift against those of a peer whose probes it counts on.
func (l *Link) scheduleRound(due time.Time, length time.Duration) {
	late := l.monitor.now.Sub(due)
	l.roundAt = l.monitor.now.Add(length - min(late, length/5))
}

// hasJustMissed reports whether the peer is in the few rounds that decide whether it has failed.
func (p *Peer) hasJustMissed() bool {
	return p.needsFastProbes() && p.probes.misses > 0 && p.probes.misses < p.via.monitor.options.ProbeMisses
}

// missesWithControls reports whether the peer has gone silent, and so have all the hosts that could be its control.
func (p *Peer) missesWithControls() bool {
	return p.needsFastProbes() && !p.LeaseGone() && p.probes.misses >= 2 && p.probes.confirmedMisses == 0 &&
		p.hasControl()
}

// sendProbes begins a round. A retry is too short to wait for a peer's own probe.
func (l *Link) sendProbes(retry bool) {
	slow, missed := 0, false
	for i := range l.peers {
		// Each round starts further on, so that peers that never answer do not use up the others' slow probes.
		p := l.peers[(i+l.round*slowProbesPerRound)%len(l.peers)]
		switch {
		case l.round < p.probes.nextIn || !p.target.IsValid():
		case p.needsFastProbes() && p.probes.heardItsProbe && !retry:
			p.probes.begin(l.round, 1)
		case p.needsFastProbes():
			missed = missed || p.probes.misses > 0
			p.sendFastProbe()
		case p.kernel != answering && slow < slowProbesPerRound && l.spare() > 0:
			slow++
			p.probes.begin(l.round, l.slowRounds())
			p.askKernel()
		}
		if p.Node != nil {
			p.checkSpeaker()
			p.checkBroadcasts()
		}
	}
	if missed {
		l.probeControls()
	}
}

func (l *Link) slowRounds() int {
	return max(1, int(slowProbeInterval/l.monitor.options.ProbeInterval))
}

// sendFastProbe sends one echo while all is well. After a miss it sends three, so that loss has to take 14 probes in a
// row to fail the peer, and a question. The question keeps a firewall that starts dropping echoes from failing it, and
// refreshes the peer's neighbour entry for this node, without which its kernel could not reply. Every other question is
// for the speaker, which still answers if the node's own address has changed.
func (p *Peer) sendFastProbe() {
	l, r := p.via, &p.probes
	rounds, echoes, questions := 1, 1, 0
	switch {
	case r.dropsEchoes && l.spare() < 1:
		return
	case r.dropsEchoes:
		rounds, questions = roundsPerARPProbe, 1+min(r.misses, 1)
	case r.misses > 2*l.monitor.options.ProbeMisses:
		rounds, questions = roundsPerARPProbe, 1
	case r.misses > 0:
		echoes, questions = 3, 1
		if r.echoesSeemFiltered() || r.confirmedMisses == l.monitor.options.ProbeMisses-2 {
			// One question would be too easily lost, when it is the last or all that can be answered.
			questions = 2
		}
	}
	echo := frame.Frame{Kind: frame.Echo, Address: p.target}
	if r.echoed && rounds == 1 && p.matters() && p.leavesProbingToThisNode() {
		echo.Interval = l.monitor.options.ProbeInterval
	}
	r.begin(l.round, rounds)
	for range echoes {
		l.send(echo)
	}
	if r.misses > 0 {
		p.askForRelays()
	}
	for i := range questions {
		if r.misses > 0 && (r.misses+i)%2 == 0 && !p.watched.empty() {
			p.askSpeaker(p.MAC)
		} else {
			p.askKernel()
		}
	}
}

// leavesProbingToThisNode picks, of two nodes that watch each other, the one that probes for both. Each node does so
// for the half of the ring that is ahead of it.
func (p *Peer) leavesProbingToThisNode() bool {
	return p.Node != nil && int64(p.Node.Hash-p.via.monitor.self.Hash) > 0
}

// askKernel sends the peer an ARP request or a neighbour solicitation for its own address.
func (p *Peer) askKernel() {
	to := p.MAC
	if p.Node == nil && p.via.isolated {
		// The gateway may have been replaced.
		to = view.MAC{}
	}
	p.via.send(p.via.HostQuestion(p.target, to))
}

func (p *Peer) canBeControl() bool {
	return p.kernel == answering && !p.LeaseGone() && p.target.IsValid()
}

func (p *Peer) hasControl() bool {
	return slices.ContainsFunc(p.via.peers, func(other *Peer) bool { return other != p && other.canBeControl() })
}

// probeControls asks the gateways and a few nodes, and other nodes each round for as long as none answers. Peers that
// get fast probes are being asked already.
func (l *Link) probeControls() {
	if l.round-l.answeredIn > 1 {
		l.firstControl += controlNodes
	}
	asked := 0
	for i := range l.peers {
		p := l.peers[(l.firstControl+i)%len(l.peers)]
		if !p.canBeControl() || p.needsFastProbes() || (p.Node != nil && asked == controlNodes) {
			continue
		}
		if p.Node != nil {
			asked++
		}
		// An echo spares the budget. ARP or NDP is for a control that may drop it, or when echoes have brought nothing.
		l.send(frame.Frame{Kind: frame.Echo, Address: p.target})
		if p.echoedAt.IsZero() || p.hostAnsweredAt.After(p.echoedAt) || l.round-l.answeredIn > 2 {
			p.askKernel()
		}
	}
}

// judgeProbe counts the peer's last probe as answered or missed.
func (p *Peer) judgeProbe() {
	r, m := &p.probes, p.via.monitor
	sentIn, rounds := r.sentIn, r.nextIn-r.sentIn
	r.sentIn = 0
	if r.answered {
		if p.needsFastProbes() {
			p.judgeEchoes()
		}
		p.awaitsCheck = false
		return
	}
	if r.misses++; r.misses == 1 {
		r.missedAt = m.now.Add(-time.Duration(rounds) * m.options.ProbeInterval)
	}
	if r.misses > 1 && p.via.answeredIn >= sentIn {
		r.confirmedMisses++
	}
	switch {
	case p.kernel == unheard && r.misses == probesToMeet:
		p.kernel = unreachable
		m.changed()
	case p.kernel == failed && p.outlivesItsLease(p.failedAt):
		p.foundAlive()
	case !p.needsFastProbes() || !p.missedTooMany(rounds):
	case m.now.Sub(r.relayedAt) < time.Duration(3*rounds)*m.options.ProbeInterval:
		// Another node heard it during the last three probes.
		p.kernel, p.awaitsCheck, r.misses = unreachable, false, 0
		m.changed()
	default:
		p.kernel, p.failedAt, p.awaitsCheck = failed, m.now, false
		// The next second's ARP goes to the takeover.
		r.nextIn = p.via.round + 2*p.via.slowRounds()
		m.emit(Event{Kind: PeerFailed, Link: p.via, Peer: p})
	}
	if p.Node != nil && p.Unreachable() && r.misses%probesToMeet == 0 {
		m.emit(Event{Kind: PeerStillUnheard, Link: p.via, Peer: p})
	}
}

// missedTooMany reports whether the peer has failed. Its last probe had the given number of rounds to itself.
func (p *Peer) missedTooMany(rounds int) bool {
	options := p.via.monitor.options
	fast := min(p.probes.misses, 2*options.ProbeMisses+1)
	silence := time.Duration(fast+(p.probes.misses-fast)*rounds) * options.ProbeInterval
	if silence < options.SilenceWithoutHandOver && (!p.via.monitor.self.handsOver || !p.Node.handsOver) {
		return false
	}
	return p.probes.confirmedMisses >= options.ProbeMisses-1 || (!p.hasControl() && silence >= waitWithoutControl)
}

// judgeEchoes notices when a peer that answers has begun, or ceased, to drop echoes.
func (p *Peer) judgeEchoes() {
	r := &p.probes
	if r.echoed != r.dropsEchoes {
		r.contrary = 0
		return
	}
	r.contrary++
	if (r.dropsEchoes && r.contrary >= cleanEchoes) ||
		(!r.dropsEchoes && r.contrary >= p.via.monitor.options.ProbeMisses) {
		r.dropsEchoes, r.contrary = !r.dropsEchoes, 0
	}
}

// outlivesItsLease reports whether a peer that failed at some time still has its Lease, long after a dead node's would
// have run out.
func (p *Peer) outlivesItsLease(failedAt time.Time) bool {
	m := p.via.monitor
	limit := 2 * m.options.LeaseDuration
	return m.HasAPI() && p.Node.Lease == view.LeaseHeld && !p.NoCarrier &&
		m.now.Sub(failedAt) > limit && m.now.Sub(m.apiSince) > limit
}
