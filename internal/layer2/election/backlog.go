package election

import (
	"maps"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// workPerTick bounds the reviews of one Tick, and likewise its timers, to a few milliseconds. Probes then keep their
// pace, and a long Tick is not taken for a stall. The unit is one look at one candidate.
const workPerTick = 2048

func (a *address) work() int { return 1 + len(a.plan.Candidates) }

// backlog holds the addresses that wait for a review, after a change that may bear on all of them.
type backlog struct {
	// all is set until every address has been put in the queue.
	all   bool
	queue []*address
	// failed are the peers whose failure the reviews in the queue are the first to see.
	failed []*liveness.Peer
}

func (b *backlog) empty() bool { return !b.all && len(b.queue) == 0 }

// readMonitor sends the monitor's probes, and passes its events on to the addresses.
func (m *Machine) readMonitor() {
	output := m.monitor.Output()
	for _, p := range output.Probes {
		m.link(p.Link.Name).transmit(p.Frame)
	}
	for _, e := range output.Events {
		switch e.Kind {
		case liveness.PeerStillUnheard:
			if !m.needs(e.Link, e.Peer) {
				e.Link.Forget(e.Peer)
			}
			continue
		case liveness.PeerFailed:
			m.backlog.failed = append(m.backlog.failed, e.Peer)
		case liveness.LinkInterrupted:
			m.eachOn(e.Link, func(a *address) { a.handle(interrupted{}) })
		case liveness.FramesMissed:
			m.eachOn(e.Link, func(a *address) { a.query.oweRecheck() })
		}
		m.backlog.all, m.actions.PeersChanged = true, true
	}
}

func (m *Machine) eachOn(l *liveness.Link, do func(*address)) {
	for _, a := range m.addresses {
		if a.link != nil && a.link.Link == l {
			do(a)
		}
	}
}

// needs reports whether a peer owns, or is a candidate for, any address on a link. One that was a candidate for a
// moment, on another network, would otherwise be probed and warned of for good.
func (m *Machine) needs(l *liveness.Link, p *liveness.Peer) bool {
	for _, a := range m.addresses {
		if a.link == nil || a.link.Link != l {
			continue
		}
		c, _ := a.plan.candidate(p.Node.Name)
		if v, _ := p.Node.Link(c.Link); v.MAC == p.MAC || a.owner() == p {
			return true
		}
	}
	return false
}

func (m *Machine) reviewBacklog() {
	b := &m.backlog
	if b.all {
		b.all = false
		// They are sorted so that a seed replays.
		for _, a := range slices.SortedFunc(maps.Values(m.addresses), (*address).compare) {
			if !a.inBacklog {
				a.inBacklog, b.queue = true, append(b.queue, a)
			}
		}
	}
	for work := 0; len(b.queue) > 0 && work < workPerTick; b.queue = b.queue[1:] {
		a := b.queue[0]
		a.inBacklog, work = false, work+a.work()
		a.handle(review{})
	}
	if len(b.queue) == 0 {
		b.queue, b.failed = nil, nil
	}
}
