package liveness

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// One question a second finds a dead speaker soon enough, since its node's kernel still forwards.
	speakerCheckInterval = time.Second
	// After a miss the questions come faster, so that four misses and the wait for the first take under 2 s.
	speakerCheckRetry  = 200 * time.Millisecond
	speakerCheckMisses = 4
)

// speakerCheck tells whether a peer's speaker, rather than its kernel, is there. It asks for Service addresses, for
// which only a speaker answers.
type speakerCheck struct {
	// due is when to ask next. Each question counts among the misses until it is answered.
	due    time.Time
	misses int
	// turn picks the address to ask for.
	turn int
	// askedAt is when the speaker last asked a question.
	askedAt time.Time
}

// SpeakerSilent reports whether a watched peer's speaker has stopped answering.
func (p *Peer) SpeakerSilent() bool { return p.speaker.misses > speakerCheckMisses }

// SpeakerAskedAt is when the peer last asked for a Service address. Unlike an answer, that cannot come from a cache.
func (p *Peer) SpeakerAskedAt() time.Time { return p.speaker.askedAt }

func (p *Peer) checkSpeaker() {
	l, check := p.via, &p.speaker
	now := l.monitor.now
	if p.watched.empty() || p.kernel != answering || l.isolated || now.Before(check.due) || l.spare() < 1 {
		return
	}
	if p.probes.misses > 0 && !p.probes.echoesSeemFiltered() {
		// The probes are asking the speaker too, and the budget is needed for a failover.
		return
	}
	if !p.SpeakerSilent() {
		if check.misses++; p.SpeakerSilent() {
			l.monitor.changed()
		}
	}
	check.due = now.Add(speakerCheckRetry)
	if p.SpeakerSilent() {
		check.due = now.Add(speakerCheckInterval)
	}
	to := p.MAC
	if check.misses == speakerCheckMisses-1 {
		// The address may have moved unnoticed, so everyone is asked once before the speaker counts as silent.
		to = view.MAC{}
	}
	p.askSpeaker(to)
}

// askSpeaker asks for the next of the peer's addresses.
func (p *Peer) askSpeaker(to view.MAC) {
	p.speaker.turn++
	p.via.send(p.via.ServiceQuestion(p.watched.at(p.speaker.turn), to))
}

// HearSpeaker takes in a frame about a Service address from a peer's speaker.
func (l *Link) HearSpeaker(p *Peer, kind frame.Kind) {
	m := l.monitor
	if kind == frame.Question {
		p.speaker.askedAt = m.now
		return
	}
	if p.SpeakerSilent() {
		m.changed()
	}
	if p.Node.Lease == view.LeaseHeld {
		p.Node.upgrading = false
	}
	p.speaker.misses, p.speaker.due = 0, m.now.Add(speakerCheckInterval)
	// An answer shows all that a probe of the kernel would. A peer with no address to probe is known by its speaker
	// alone.
	if kind == frame.Answer || (!p.Heard() && !p.target.IsValid()) {
		p.kernelAnswered()
	}
}
