package liveness

import (
	"cmp"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

// Two nodes may stop hearing each other while both still reach everyone else. So a node that misses a peer asks a few
// others to probe it too. If one of them gets an answer, the peer has not failed: it is only unreachable from here.

// The peer's nearest successors are asked. They watch it, so they read a request within a round.
const relaysAsked = 3

// relay is a probe that this node makes for another.
type relay struct {
	asker, subject *Peer
	// sentAt is zero until the probe has gone out.
	sentAt time.Time
}

// askForRelays asks other nodes to probe a peer that has missed a probe.
func (p *Peer) askForRelays() {
	if p.Node == nil {
		return
	}
	others := slices.DeleteFunc(slices.Clone(p.via.peers), func(other *Peer) bool {
		return other.Node == nil || other.Node == p.Node || !other.canBeControl()
	})
	slices.SortFunc(others, func(x, y *Peer) int {
		return cmp.Compare(x.Node.Hash-p.Node.Hash, y.Node.Hash-p.Node.Hash)
	})
	for _, other := range others[:min(len(others), relaysAsked)] {
		p.via.send(frame.Frame{Kind: frame.Echo, Address: other.target, Relay: frame.RelayRequest, MAC: p.MAC})
	}
}

// hearRelay takes in another node's request to probe a peer, or its word that the peer has answered.
func (l *Link) hearRelay(from *Peer, f frame.Frame) {
	switch subject := l.byMAC[f.MAC]; {
	case subject == nil || !subject.target.IsValid():
	case f.Relay == frame.RelayConfirmation:
		subject.probes.relayedAt = l.monitor.now
	case !slices.ContainsFunc(l.relays, func(r relay) bool { return r.asker == from && r.subject == subject }):
		l.relays = append(l.relays, relay{asker: from, subject: subject})
	}
}

// relayDue is when the reply to a relayed probe is looked for. The request waited up to a round to be read, and the
// asker gives up after three retries, so that is soon.
func (l *Link) relayDue(r relay) time.Time { return r.sentAt.Add(l.monitor.options.RetryInterval / 3) }

// runRelays sends the probes that have been asked for, and confirms those that were answered. A reply that was read
// along with the request may be from before the subject died, and does not count.
func (l *Link) runRelays() {
	now := l.monitor.now
	l.relays = slices.DeleteFunc(l.relays, func(r relay) bool {
		over := !r.sentAt.IsZero() && !now.Before(l.relayDue(r))
		if over && r.subject.echoedAt.After(r.sentAt) {
			l.send(frame.Frame{
				Kind: frame.Echo, Address: r.asker.target, Relay: frame.RelayConfirmation, MAC: r.subject.MAC,
			})
		}
		return over
	})
	for i, r := range l.relays {
		if r.sentAt.IsZero() {
			l.relays[i].sentAt = now
			l.send(frame.Frame{Kind: frame.Echo, Address: r.subject.target})
		}
	}
}
