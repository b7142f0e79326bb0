package liveness

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Status is what this node concludes about a peer.
type Status uint8

// The statuses.
const (
	Unknown       Status = iota // it has not been heard, so its silence means nothing
	Up                          // its kernel answers
	SpeakerAway                 // its kernel answers, but its speaker was stopped or is silent, and may come back
	NotForwarding               // probes of its kernel are answered, but connections do not get through it
	Down                        // its kernel has stopped answering, or its link is gone
)

// kernelState is what the probes of a peer's kernel have shown.
type kernelState uint8

const (
	unheard     kernelState = iota // no ARP or NDP has come from it
	unreachable                    // it may well be alive, but it has long been asked in vain on this link
	answering                      // it has been heard, and has not failed since
	failed                         // it stopped answering while other hosts went on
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
	// echoedAt and hostAnsweredAt are when it last answered an echo, and ARP or NDP for its own address.
	echoedAt, hostAnsweredAt time.Time
	// pingedAt is when it last sent an echo of its own that does not show that it hears this node.
	pingedAt time.Time

	speaker    speakerCheck
	broadcasts broadcastCheck

	// watched and succeeds sum up the Interests in which it is the Owner, and the Successor.
	watched  rotation
	succeeds int
	// awaitsCheck is set by Link.Check.
	awaitsCheck bool
}

// Status sums up what is known of a node's link.
func (p *Peer) Status() Status {
	switch {
	case p.removed || p.kernel == failed || p.NoCarrier:
		return Down
	case !p.Heard():
		return Unknown
	case p.failsUnranked():
		return NotForwarding
	case p.Node.Lease == view.LeaseStopping || (p.Node.Lease == view.LeaseHeld && p.SpeakerSilent()):
		return SpeakerAway
	}
	return Up
}

// LosesTraffic reports whether the status is NotForwarding or Down.
func (p *Peer) LosesTraffic() bool { return p.Status() >= NotForwarding }

// Failed reports whether it loses traffic by this node's own probes and tests, and not by Kubernetes's word.
func (p *Peer) Failed() bool { return p.kernel == failed || p.Status() == NotForwarding }

// Unfit reports whether it should have no address even if answers come in its name: it does not forward, or its Lease
// has run out while the API server is there for others, so that it is dead or its rules are going stale.
func (p *Peer) Unfit() bool { return p.Status() == NotForwarding || p.Lapsed() }

// Lapsed reports whether its Lease has run out while this node has the API server.
func (p *Peer) Lapsed() bool { return p.LeaseGone() && p.via.monitor.HasAPI() }

// EchoesJustStopped reports whether it has begun to drop echoes within the last minute, as it also seems to when a
// firewall on this node drops them.
func (p *Peer) EchoesJustStopped() bool {
	return p.probes.dropsEchoes && p.via.monitor.now.Sub(p.echoedAt) < time.Minute
}

// mayBeCached reports whether all that has come from it since its echoes stopped could be a switch's answers in its
// name. Behind a firewall that drops what comes in, it would go on sending echoes of its own. Once that firewall is
// open again it answers echoes, though it counts as dropping them for a while longer.
func (p *Peer) mayBeCached() bool {
	m := p.via.monitor
	answersAgain := m.now.Sub(p.echoedAt) < 2*roundsPerARPProbe*m.options.ProbeInterval
	return p.EchoesJustStopped() && !answersAgain && p.pingedAt.Sub(p.echoedAt) < 2*m.options.ProbeInterval
}

// SilentSince is when the first of the probes that a failed peer missed was sent. It is zero for any other peer.
func (p *Peer) SilentSince() time.Time {
	if p.kernel != failed {
		return time.Time{}
	}
	return p.probes.missedAt
}

// Heard reports whether ARP or NDP has come from it.
func (p *Peer) Heard() bool { return p.kernel == answering || p.kernel == failed }

// Silent reports whether its kernel does not answer this node, dead or not.
func (p *Peer) Silent() bool { return p.kernel != answering }

// AnsweredAt is when its kernel last answered a probe.
func (p *Peer) AnsweredAt() time.Time {
	if p.echoedAt.After(p.hostAnsweredAt) {
		return p.echoedAt
	}
	return p.hostAnsweredAt
}

// Unreachable reports whether it has been asked in vain for so long that it is not expected to be heard.
func (p *Peer) Unreachable() bool { return p.kernel == unreachable }

// LeaseGone reports whether its speaker's Lease has run out.
func (p *Peer) LeaseGone() bool { return p.Node != nil && p.Node.Lease == view.LeaseGone }

// Removed reports whether Kubernetes no longer lists it.
func (p *Peer) Removed() bool { return p.removed }

// foundAlive notes that a peer acts through the API. If it had failed, it is only unreachable.
func (p *Peer) foundAlive() {
	if p.kernel == failed {
		p.kernel, p.probes.misses = unreachable, 0
		p.via.monitor.changed()
	}
}

// kernelAnswered notes a reply to a probe.
func (p *Peer) kernelAnswered() {
	returned := p.kernel == failed || p.Unreachable()
	if p.kernel != answering {
		p.probes.sentIn, p.probes.nextIn = 0, 0
		if p.target.IsValid() {
			// A peer that answers this needs no ARP when it is next a control.
			p.via.send(frame.Frame{Kind: frame.Echo, Address: p.target})
		}
	}
	p.kernel = answering
	p.probes.answered, p.probes.misses, p.probes.confirmedMisses, p.probes.relayedAt = true, 0, 0, time.Time{}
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
		if v.MAC == p.MAC && (!found || v.SharesSubnet(p.via.Link)) {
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
