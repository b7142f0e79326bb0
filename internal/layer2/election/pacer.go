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

func (p *pacer) enqueueAnnouncement(a *address) {
	a.announcementQueued = true
	if a.announced == 0 {
		p.claims = append(p.claims, a)
	} else {
		p.repeats = append(p.repeats, a)
	}
}

func (p *pacer) enqueueQuestion(a *address) {
	a.inquiry.queued = true
	p.questions = append(p.questions, a)
}

// drain sends what the bucket allows. An address that no longer wants its turn has cleared its flag, and is skipped.
func (m *Machine) drain(l *link) {
	p := &l.pacer
	p.refill(m.now)
	for _, queue := range []*[]*address{&p.claims, &p.questions, &p.repeats} {
		for len(*queue) > 0 && p.tokens >= 1 {
			a := (*queue)[0]
			*queue = (*queue)[1:]
			switch {
			case a.link != l:
			case queue == &p.questions && a.inquiry.queued:
				m.sendQuestion(a)
			case queue != &p.questions && a.announcementQueued:
				m.sendAnnouncement(a)
			}
			m.commit(a)
		}
	}
}

// send transmits at once, and charges the bucket. Probes call it without queueing, since a late probe would look like
// a dead node; the debt that they can run up is capped, so that they cannot starve the addresses.
func (m *Machine) send(l *link, f frame.Frame) {
	f.Src = l.MAC
	l.pacer.tokens = max(l.pacer.tokens-1, -1)
	m.actions.Send = append(m.actions.Send, Transmission{Link: l.Name, Frame: f})
}
