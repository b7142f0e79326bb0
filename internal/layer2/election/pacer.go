package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

// A full bucket holds a tenth of a second's frames: Linux gives a socket room for about 250, so that at the default
// rate a burst fits even a listener that is not reading.
const burstTime = 100 * time.Millisecond

// Waiting for a few tokens at once spares the speaker a wake-up for each frame.
const pacerStep = 5 * time.Millisecond

// pacer is a link's token bucket, and the addresses that wait for it. What ends an outage goes first.
type pacer struct {
	rate, tokens float64
	filled       time.Time

	claims, questions, repeats []*address
}

func (p *pacer) refill(now time.Time) {
	burst := max(p.rate*burstTime.Seconds(), 1)
	p.tokens = min(burst, p.tokens+p.rate*now.Sub(p.filled).Seconds())
	p.filled = now
}

// next says when a waiting address can be served.
func (p *pacer) next(now time.Time) time.Time {
	if len(p.claims)+len(p.questions)+len(p.repeats) == 0 {
		return time.Time{}
	}
	return now.Add(max(pacerStep, time.Duration((1-p.tokens)/p.rate*float64(time.Second))))
}

// behind reports whether the bucket lacks two frames for each claim that waits.
func (p *pacer) behind() bool { return len(p.claims) > 0 && p.tokens < float64(2*len(p.claims)) }

// drain sends what the bucket allows.
func (l *link) drain() {
	p := &l.pacer
	p.refill(l.m.now)
	p.claims = l.serve(p.claims, (*address).sendAnnouncement)
	p.questions = l.serve(p.questions, (*address).sendQuestion)
	p.repeats = l.serve(p.repeats, (*address).sendAnnouncement)
}

// serve gives the addresses in a queue their turn while tokens last, and returns those that still wait.
func (l *link) serve(queue []*address, send func(*address)) []*address {
	for ; len(queue) > 0 && l.pacer.tokens >= 1; queue = queue[1:] {
		if a := queue[0]; a.link == l {
			send(a)
			a.schedule()
		}
	}
	return queue
}

// send transmits at once, and charges the bucket. Probes are sent without queueing, since a late probe would look like
// a dead node; the debt that they can run up is capped, so that they cannot starve the addresses.
func (l *link) send(f frame.Frame) {
	f.Src = l.MAC
	l.pacer.tokens = max(l.pacer.tokens-1, -1)
	l.m.actions.Send = append(l.m.actions.Send, Transmission{Link: l.Name, Frame: f})
}
