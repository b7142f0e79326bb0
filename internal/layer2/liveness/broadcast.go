package liveness

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// An owner that receives no broadcasts answers its watchers, who address it by its MAC, but no new client. So a watcher
// also asks everyone for the owner's own address now and then. It reports a failure as a Fault, which ranks the owner
// last.

const (
	// The check is made this often in a small cluster. Every host pays for each, so a large one gives each node a
	// share.
	broadcastCheckInterval, broadcastCheckPerNode = 2 * time.Second, 100 * time.Millisecond
	// After a miss it is repeated faster. Under 20% loss, about one check in a billion misses this many.
	broadcastCheckRetry  = 200 * time.Millisecond
	broadcastCheckMisses = 20
)

// broadcastCheck tells whether broadcasts reach a peer.
type broadcastCheck struct {
	// due is when to ask next. Each question counts among the misses until it is answered.
	due    time.Time
	misses int
	// control is the host that was asked in the same way with the last question, if any.
	control *Peer
	// failed is true once the peer has missed too many, and a control has shown that this node's broadcasts arrive.
	failed bool
}

func (p *Peer) checkBroadcasts() {
	l, c := p.via, &p.broadcasts
	now := l.monitor.now
	if (p.watched.empty() && !c.failed) || p.kernel != answering || l.isolated || !p.target.IsValid() {
		*c = broadcastCheck{}
		return
	}
	if c.due.IsZero() {
		c.due = now.Add(l.monitor.broadcastCheckInterval())
	}
	if now.Before(c.due) || p.probes.misses > 0 || l.spare() < 2 {
		return
	}
	asked := c.due.Add(-broadcastCheckRetry)
	c.failed = c.failed || (c.control != nil && !c.control.hostAnsweredAt.Before(asked))
	c.misses, c.due, c.control = c.misses+1, now.Add(broadcastCheckRetry), nil
	l.send(l.HostQuestion(p.target, view.MAC{}))
	switch {
	case c.failed:
		c.due = now.Add(l.monitor.broadcastCheckInterval())
	case c.misses >= broadcastCheckMisses:
		if c.control = p.broadcastControl(); c.control != nil {
			l.send(l.HostQuestion(c.control.target, view.MAC{}))
		}
		if c.misses >= 2*broadcastCheckMisses {
			// No control answers either, so the fault is not the peer's.
			*c = broadcastCheck{}
		}
	}
}

func (m *Monitor) broadcastCheckInterval() time.Duration {
	return max(broadcastCheckInterval, time.Duration(len(m.nodes))*broadcastCheckPerNode)
}

// broadcastControl picks the next of the other nodes or, only if there is none, a gateway. A switch may pass broadcasts
// to the gateway and to no node.
func (p *Peer) broadcastControl() *Peer {
	var gateway *Peer
	for i := range p.via.peers {
		switch other := p.via.peers[(i+p.broadcasts.misses)%len(p.via.peers)]; {
		case other == p || !other.canBeControl():
		case other.Node != nil:
			return other
		default:
			gateway = other
		}
	}
	return gateway
}

// hostAnswered notes the peer's answer about its own address. At rest only a broadcast has asked for one.
func (p *Peer) hostAnswered() {
	m := p.via.monitor
	p.hostAnsweredAt = m.now
	if p.broadcasts.misses > 0 {
		p.broadcasts = broadcastCheck{due: m.now.Add(m.broadcastCheckInterval())}
	}
	p.kernelAnswered()
}
