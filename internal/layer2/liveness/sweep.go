package liveness

import (
	"maps"
	"slices"
	"time"
)

// The election needs quick news of only a few peers. But new connections should avoid the pods of any node that has
// died, so all the others are probed too, a few at a time. One that misses is then judged like any peer.

const (
	// A sweep probes this many peers, and comes in every fourth round: at most one more echo for each round.
	peersPerSweep, roundsPerSweep = 4, 4
	// The death of a node is published by this many others, so that it costs few writes in a large cluster.
	witnesses = 2
)

// WatchAll says whether to look out for the death of every node that shares a subnet with this one.
func (m *Monitor) WatchAll(all bool) {
	if all != m.watchAll {
		m.watchAll = all
		m.meetAll()
	}
}

// meetAll makes a peer of each node, on each link that leads to it.
func (m *Monitor) meetAll() {
	if !m.watchAll {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m.nodes)) {
		if n := m.nodes[name]; n != m.self {
			m.meet(n)
		}
	}
}

func (m *Monitor) meet(n *Node) {
	for _, l := range m.links {
		for _, v := range n.Links {
			if !l.NoCarrier && !v.NoCarrier && l.SharesSubnet(v) {
				l.Peer(n, v.MAC)
				break
			}
		}
	}
}

// sweep has the next few peers checked. It leaves out those that drop echoes, since ARP is scarce.
func (l *Link) sweep() {
	if !l.monitor.watchAll || l.round < l.sweepIn {
		return
	}
	l.sweepIn = l.round + roundsPerSweep
	for looked, checked := 0, 0; looked < len(l.peers) && checked < peersPerSweep; looked++ {
		l.swept++
		p := l.peers[l.swept%len(l.peers)]
		if p.Node != nil && p.kernel == answering && !p.needsFastProbes() && !p.probes.dropsEchoes {
			p.awaitsCheck = true
			checked++
		}
	}
}

// onlySweeps reports whether nothing needs the rounds between two sweeps.
func (l *Link) onlySweeps() bool {
	return !slices.ContainsFunc(l.peers, func(p *Peer) bool {
		return p.matters() || p.awaited() || (p.needsFastProbes() && p.probes.misses > 0)
	})
}

// wakeUp ends a rest between sweeps, because a peer has come to matter.
func (l *Link) wakeUp() {
	if l.resting {
		l.resting = false
		l.roundAt = l.roundAt.Add(-(roundsPerSweep - 1) * l.monitor.options.ProbeInterval)
		if soon := l.monitor.now.Add(time.Millisecond); l.roundAt.Before(soon) {
			l.roundAt = soon
		}
	}
}

// Death is a node whose kernel has stopped answering.
type Death struct {
	Node string
	// Since is when the first probe that it missed was sent.
	Since time.Time
	// Witness is true if this node is one of the few that are to publish the death.
	Witness bool
}

// Deaths lists, by name, the nodes that have failed on some link and answer on none.
func (m *Monitor) Deaths() []Death {
	var dead map[string]*Peer
	for _, l := range m.links {
		for _, p := range l.peers {
			if p.Node != nil && p.kernel == failed && !l.CutOff() {
				if dead == nil {
					dead = map[string]*Peer{}
				}
				dead[p.Node.Name] = p
			}
		}
	}
	if dead == nil {
		return nil
	}
	var deaths []Death
	for _, name := range slices.Sorted(maps.Keys(dead)) {
		if p := dead[name]; !m.hears(p.Node) {
			deaths = append(deaths, Death{Node: name, Since: p.SilentSince(), Witness: p.liveNodesBefore() < witnesses})
		}
	}
	return deaths
}

func (m *Monitor) hears(n *Node) bool {
	return slices.ContainsFunc(m.links, func(l *Link) bool {
		return !l.CutOff() &&
			slices.ContainsFunc(l.peers, func(p *Peer) bool { return p.Node == n && p.kernel == answering })
	})
}

// liveNodesBefore counts the live nodes that follow the peer in the ring more closely than this one.
func (p *Peer) liveNodesBefore() (count int) {
	for _, other := range p.via.peers {
		if other.Node != nil && other.canBeControl() &&
			other.Node.Hash-p.Node.Hash < p.via.monitor.self.Hash-p.Node.Hash {
			count++
		}
	}
	return count
}
