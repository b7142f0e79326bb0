package election

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

// A full bucket holds a tenth of a second's frames: Linux gives a socket room for about 250, so that at the default
// rate a burst fits even a listener that is not reading.
const burstTime = 100 * time.Millisecond

// Waiting for a few tokens at once spares the speaker a wake-up for each frame.
const pacerStep = 5 * time.Millisecond

// An answer cannot wait for room in its sender's budget, so the askers hold back instead: all their queries together
// draw at most the rate, less this many frames. At the lowest rate that is 3 a second, which with an owner's own 10
// stays under the 15 of ARP inspection. At the default it makes no difference.
const unsharedFrames = 7

// pacer is a token bucket that spreads a link's budget over the second, and the addresses that wait for it.
// What ends an outage goes first.
type pacer struct {
	bucket *rate.Limiter

	// followUps are the later questions of queries, which end sooner if they need not queue behind first ones.
	claims, followUps, questions, repeats []*address
}

func newPacer(perSecond int) pacer {
	return pacer{bucket: rate.NewLimiter(rate.Limit(perSecond), max(perSecond/int(time.Second/burstTime), 1))}
}

// behind reports whether the bucket lacks two frames for each claim that waits.
func (p *pacer) behind(now time.Time) bool {
	return len(p.claims) > 0 && p.bucket.TokensAt(now) < float64(2*len(p.claims))
}

// probeReserve is the part of the link's budget that addresses leave to the probes, so that a long queue neither blinds
// the monitor nor delays a failover. Claims end an outage, so they leave only a third as much.
func (l *link) probeReserve() int {
	reserve := min(l.m.options.Rate*3/10, 32)
	if len(l.pacer.claims) > 0 {
		return reserve / 3
	}
	return reserve
}

func (l *link) hasRoom() bool { return l.budget.Spare(l.m.now) > l.probeReserve() }

// TakeFrame takes one frame from a link's budget for ARP that is not the election's, and reports whether there was one.
func (m *Machine) TakeFrame(now time.Time, link string) bool {
	m.advance(now)
	l := m.link(link)
	return l != nil && l.hasRoom() && l.budget.Spend(now)
}

// drain sends what the bucket and the budget allow.
func (l *link) drain() {
	p := &l.pacer
	l.queueSteady()
	p.claims = l.serve(p.claims, len(p.claims), (*address).sendAnnouncement)
	p.followUps = l.serve(p.followUps, l.answers.Spare(l.m.now), (*address).sendQuestion)
	p.questions = l.serve(p.questions, l.answers.Spare(l.m.now), (*address).sendQuestion)
	p.repeats = l.serve(p.repeats, len(p.repeats), (*address).sendAnnouncement)
}

// nextDrain says when there is more to send.
func (l *link) nextDrain() time.Time {
	p, next := &l.pacer, l.steady.due
	if len(p.claims)+len(p.followUps)+len(p.questions)+len(p.repeats) > 0 {
		lacking := 1 - p.bucket.TokensAt(l.m.now)
		refilled := l.m.now.Add(time.Duration(lacking / float64(p.bucket.Limit()) * float64(time.Second)))
		room := latest(refilled, l.budget.SpareAt(l.m.now, l.probeReserve()))
		if len(p.claims)+len(p.repeats) == 0 {
			room = latest(room, l.answers.SpareAt(l.m.now, 0))
		}
		next = earliest(next, room)
	}
	if next.IsZero() {
		return next
	}
	return latest(next, l.m.now.Add(pacerStep))
}

// serve gives at most some of the addresses in a queue their turn while there is room, and returns those that still
// wait.
func (l *link) serve(queue []*address, most int, send func(*address)) []*address {
	for ; len(queue) > 0 && most > 0 && l.pacer.bucket.TokensAt(l.m.now) >= 1 && l.hasRoom(); queue = queue[1:] {
		if a := queue[0]; a.link == l {
			most--
			send(a)
			a.schedule()
		}
	}
	return queue
}

// send transmits one of the election's own frames at once, if the budget allows.
func (l *link) send(f frame.Frame) {
	if l.budget.Spend(l.m.now) {
		// A reservation may overdraw the bucket, so the frames of one turn go out together.
		l.pacer.bucket.ReserveN(l.m.now, 1)
		l.transmit(f)
	}
}

func (l *link) transmit(f frame.Frame) {
	f.Src = l.MAC
	l.m.actions.Send = append(l.m.actions.Send, Transmission{Link: l.Name, Frame: f})
}
