package liveness

import (
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A kernel that answers has power and a cable, but it may forward nothing. Package health tests that, along the ways
// that this package knows to be open, and its findings become part of a peer's Status.

// Loss alone seldom takes this many probes in a row, so the peer may be off the wire.
const missesOfAPause = 3

// Neighbours lists, by name, the nodes whose kernels answer. This node is to test the owners that it watches, and the
// node before it in the ring, so that every node has a tester whatever it announces.
func (m *Monitor) Neighbours() []health.Neighbour {
	ways := map[*Node]*Peer{}
	for _, l := range m.links {
		for _, p := range l.peers {
			if p.carriesTests() && (ways[p.Node] == nil || p.likeClients() > ways[p.Node].likeClients()) {
				ways[p.Node] = p
			}
		}
	}
	var previous *Node
	for n := range ways {
		if n.Lease == view.LeaseHeld && (previous == nil || m.self.Hash-n.Hash < m.self.Hash-previous.Hash) {
			previous = n
		}
	}
	neighbours := make([]health.Neighbour, 0, len(ways))
	for n, p := range ways {
		neighbour := health.Neighbour{
			Node: n.Name, Link: p.Link, Via: p.via.Link, Assigned: n == previous || !p.watched.empty(),
			// One missed question is cause enough to look, since the speaker's absence may soon have to be acted on.
			SpeakerAway: n.Lease != view.LeaseHeld || p.speaker.misses > 1, EchoesStopped: p.EchoesJustStopped(),
			MayBeDead: p.mayBeCached(),
		}
		if !p.watched.empty() {
			neighbour.Owns = p.watched.at(p.speaker.turn)
		}
		neighbours = append(neighbours, neighbour)
	}
	slices.SortFunc(neighbours, func(x, y health.Neighbour) int { return strings.Compare(x.Node, y.Node) })
	return neighbours
}

func (p *Peer) carriesTests() bool {
	return p.Node != nil && p.kernel == answering && p.probes.misses < missesOfAPause && !p.via.CutOff() &&
		!p.sharesMAC() && (!p.LeaseGone() || !p.watched.empty())
}

// likeClients grades how surely clients' packets come in by the peer's link. eBPF may be attached to no other.
func (p *Peer) likeClients() int {
	switch {
	case !p.watched.empty():
		return 2
	case p.Default:
		return 1
	}
	return 0
}

// SetHealth takes in the states of the nodes that have been tested, by name.
func (m *Monitor) SetHealth(states map[string]health.State) {
	changed := false
	for name, n := range m.nodes {
		if state := states[name]; state != n.health && n != m.self {
			n.health, n.wonContest, changed = state, false, true
		}
	}
	if changed {
		m.changed()
	}
}

// HearWinner takes in that a peer has held out in a contest. If it is Failing, it finds the same of this node, as when
// a switch passes ARP between the two but not IP. That finding then counts no more.
func (l *Link) HearWinner(p *Peer) {
	if p.Node.failing() {
		p.Node.wonContest = true
		l.monitor.changed()
	}
}

func (n *Node) failing() bool { return n.health == health.Failing && !n.wonContest }

// failsUnranked reports whether the peer is Failing, and its watchers must act on that themselves. As long as its
// speaker and the API server are there, the reported fault ranks it last, which moves its addresses with no contest.
func (p *Peer) failsUnranked() bool {
	return p.Node.failing() &&
		(p.Node.Lease != view.LeaseHeld || p.SpeakerSilent() || p.EchoesJustStopped() || !p.via.monitor.HasAPI())
}

// Unattended reports whether the peer's speaker is away for another cause than an upgrade, and no test shows that its
// node serves without one. Its addresses should then move at once.
func (p *Peer) Unattended() bool {
	return p.Node.health == health.Unproven && p.Status() == SpeakerAway && !p.Node.upgrading &&
		(p.SpeakerSilent() || p.via.monitor.HasAPI())
}
