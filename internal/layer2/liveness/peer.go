package liveness

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Verdict is what this node concludes about a peer.
type Verdict uint8

// The verdicts.
const (
	Unknown     Verdict = iota // it has not been heard, so its silence means nothing
	Up                         // its kernel answers
	SpeakerAway                // its kernel answers, but its speaker was stopped or is silent, and may come back
	Down                       // traffic that is sent to it is lost
)

// kernelState is what the probes of a peer's kernel have shown.
type kernelState uint8

const (
	unheard   kernelState = iota // no ARP or NDP has come from it
	answering                    // it has been heard, and has not failed since
	failed                       // it stopped answering while other hosts went on
)

// Peer is a host as seen from one of this node's links: another node's link or, if Node is nil, a gateway.
type Peer struct {
	view.Link
	Node *Node
	// via is this node's link to it.
	via *Link
	// target is the address at which its kernel is probed. It has none if it cannot be probed.
	target netip.Addr
	// removed is set once Kubernetes no longer lists it, or it is forgotten.
	removed bool

	kernel   kernelState
	failedAt time.Time
	probes   probeRecord
	speaker  speakerCheck

	// The caller's interest in the peer decides how often it is probed: see Watch, CountAsSuccessor and Suspect.
	watched   addressList
	successor int
	suspect   bool
}

// Verdict sums up what is known of a node's link.
func (p *Peer) Verdict() Verdict {
	switch {
	case p.removed || p.kernel == failed || p.NoCarrier:
		return Down
	case p.kernel == unheard:
		return Unknown
	case p.Node.Lease == view.LeaseStopping || (p.Node.Lease == view.LeaseHeld && p.SpeakerSilent()):
		return SpeakerAway
	}
	return Up
}

// Down reports whether the verdict is Down.
func (p *Peer) Down() bool { return p.Verdict() == Down }

// Failed reports whether it is Down because its kernel stopped answering, and not by Kubernetes's word.
func (p *Peer) Failed() bool { return p.kernel == failed }

// SilentSince is when the first of the probes that a failed peer missed was sent. It is zero for any other peer.
func (p *Peer) SilentSince() time.Time {
	if p.kernel != failed {
		return time.Time{}
	}
	return p.probes.missedAt
}

// Heard reports whether ARP or NDP has come from it.
func (p *Peer) Heard() bool { return p.kernel != unheard }

// Unreachable reports whether it has been greeted in vain for so long that it is not expected to be heard.
func (p *Peer) Unreachable() bool { return p.kernel == unheard && p.probes.misses >= greetings }

// LeaseGone reports whether its speaker's Lease has run out.
func (p *Peer) LeaseGone() bool { return p.Node != nil && p.Node.Lease == view.LeaseGone }

// Removed reports whether Kubernetes no longer lists it.
func (p *Peer) Removed() bool { return p.removed }

// Watch has the peer's kernel probed in every round and its speaker checked, by asking it for addr among others.
func (p *Peer) Watch(addr netip.Addr) { p.watched.add(addr) }

// Unwatch undoes Watch.
func (p *Peer) Unwatch(addr netip.Addr) {
	if p.watched.remove(addr); len(p.watched.all) == 0 {
		p.speaker = speakerCheck{talkedAt: p.speaker.talkedAt}
	}
}

// CountAsSuccessor adds to the number of this node's addresses that the peer would take over. While there are any, it
// is probed in every round, so that this node notices being cut off as soon as the peer does.
func (p *Peer) CountAsSuccessor(addresses int) { p.successor += addresses }

// Suspect has the peer probed in every round until it next answers.
func (p *Peer) Suspect() { p.suspect = true }

// ProvenAlive takes back the verdict on a failed peer that has acted through the API: it is only unreachable.
func (p *Peer) ProvenAlive() {
	if p.kernel == failed {
		p.kernel, p.probes.misses = unheard, greetings
		p.via.monitor.changed()
	}
}

// kernelAnswered notes a reply to a probe.
func (p *Peer) kernelAnswered() {
	returned := p.kernel == failed || p.Unreachable()
	if p.kernel != answering {
		p.probes.sentIn, p.probes.nextIn = 0, 0
	}
	p.kernel = answering
	p.probes.answered, p.probes.misses, p.probes.confirmedMisses = true, 0, 0
	p.via.answeredIn = p.via.round
	p.via.setIsolated(false)
	if returned {
		p.via.monitor.emit(Event{Kind: FramesMissed, Link: p.via})
	}
}

// refresh updates the peer from its node's links, and reports whether it is still one of them.
func (p *Peer) refresh() bool {
	found := false
	for _, v := range p.Node.Links {
		if v.MAC == p.MAC && (!found || ShareSubnet(v, p.via.Link)) {
			p.Link, found = v, true
		}
	}
	p.target = probeTarget(p.via, p.Addresses)
	return found
}

// probeTarget picks the address that both kernels can reach on this link alone, or failing that, any that ARP can ask
// for. Single addresses come last, since they tend to be virtual ones that move.
func probeTarget(l *Link, addresses []netip.Prefix) netip.Addr {
	preferences := []func(netip.Prefix) bool{
		func(p netip.Prefix) bool { return p.Addr().Is4() && !p.IsSingleIP() && l.source(p.Addr()).IsValid() },
		func(p netip.Prefix) bool { return p.Addr().Is6() && p.Addr().IsLinkLocalUnicast() },
		func(netip.Prefix) bool { return true },
	}
	for _, prefers := range preferences {
		if i := slices.IndexFunc(addresses, prefers); i >= 0 {
			return addresses[i].Addr()
		}
	}
	return netip.Addr{}
}
