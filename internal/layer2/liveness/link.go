package liveness

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/budget"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Link is one of this node's own links, with the peers that matter on it.
type Link struct {
	view.Link
	monitor *Monitor
	budget  *budget.Budget

	// peers are other nodes' links, and the gateways.
	peers  []*Peer
	byMAC  map[view.MAC]*Peer
	byAddr map[netip.Addr]*Peer

	// roundAt is when the next round of probes is due, and round is the number of the last.
	roundAt time.Time
	round   int
	// sweepIn is the round of the next sweep, and swept says where among the peers the last one ended. resting is true
	// while the rounds before the next are left out.
	sweepIn, swept int
	resting        bool
	relays         []relay
	// answeredIn is the last round in which anyone answered a probe.
	answeredIn int
	// firstControl is where among the peers to start looking for controls.
	firstControl int
	// isolated is true while nobody answers who should.
	isolated bool
	// isolatedAt is when that last began.
	isolatedAt time.Time
}

// CutOff reports whether the link has no carrier or is isolated. Silence on it then says nothing about anyone else.
func (l *Link) CutOff() bool { return l.NoCarrier || l.isolated }

// Isolated reports whether this node has stopped hearing everyone on the link.
func (l *Link) Isolated() bool { return l.isolated }

// IsolatedLinks names the links that have carrier, and have heard nobody for longer than a passing disturbance lasts.
func (m *Monitor) IsolatedLinks() (names []string) {
	const disturbance = 2 * time.Second
	for _, l := range m.links {
		if l.isolated && !l.NoCarrier && m.now.Sub(l.isolatedAt) > disturbance {
			names = append(names, l.Name)
		}
	}
	return names
}

func (l *Link) setIsolated(isolated bool) {
	if l.isolated == isolated {
		return
	}
	if l.isolated = isolated; isolated {
		l.isolatedAt = l.monitor.now
		l.monitor.emit(Event{Kind: LinkInterrupted, Link: l})
		return
	}
	// The probes that were missed meanwhile are this node's fault, and must not count against the peers.
	for _, p := range l.peers {
		if p.needsFastProbes() {
			p.probes = probeRecord{dropsEchoes: p.probes.dropsEchoes}
		}
	}
	l.monitor.emit(Event{Kind: FramesMissed, Link: l})
}

// interrupted reports a break in service whose length is unknown.
func (l *Link) interrupted() {
	l.monitor.emit(Event{Kind: LinkInterrupted, Link: l})
	l.monitor.emit(Event{Kind: FramesMissed, Link: l})
}

// KnownPeer returns the peer that has a MAC, or nil if none has mattered yet.
func (l *Link) KnownPeer(mac view.MAC) *Peer { return l.byMAC[mac] }

// Peer returns the peer for a node's MAC. If it is new, it is probed from the next round on.
func (l *Link) Peer(n *Node, mac view.MAC) *Peer {
	if p := l.byMAC[mac]; p != nil && p.Node == n {
		return p
	}
	// Nodes that share a MAC have a peer each, and only the first is in the map.
	if i := slices.IndexFunc(l.peers, func(p *Peer) bool { return p.Node == n && p.MAC == mac }); i >= 0 {
		return l.peers[i]
	}
	p := &Peer{Node: n, Link: view.Link{MAC: mac}, via: l}
	p.refresh()
	l.add(p)
	if l.wakeUp(); l.roundAt.IsZero() {
		l.roundAt = l.monitor.now.Add(time.Millisecond)
	}
	return p
}

// PeerNamed returns the peer for a node's link, or nil if that is this node's or Kubernetes no longer lists it.
func (l *Link) PeerNamed(node, link string) *Peer {
	n := l.monitor.nodes[node]
	if n == nil || n == l.monitor.self {
		return nil
	}
	v, ok := n.Link(link)
	if !ok {
		return nil
	}
	return l.Peer(n, v.MAC)
}

// Forget stops probing a peer and warning of it.
func (l *Link) Forget(p *Peer) {
	p.removed = true
	l.refreshPeers()
}

func (l *Link) add(p *Peer) {
	l.peers = append(l.peers, p)
	if _, taken := l.byMAC[p.MAC]; !taken && p.Node != nil {
		l.byMAC[p.MAC] = p
	}
	if _, taken := l.byAddr[p.target]; !taken && p.target.IsValid() {
		l.byAddr[p.target] = p
	}
}

// refreshPeers brings the peers into line with what Kubernetes and the routing table now say.
func (l *Link) refreshPeers() {
	// A gateway that is a node cannot be the control for its own failure, and counts as a node.
	gateways := slices.DeleteFunc(slices.Clone(l.Gateways), l.monitor.isNodeAddress)
	old := l.peers
	l.peers, l.byMAC, l.byAddr = nil, map[view.MAC]*Peer{}, map[netip.Addr]*Peer{}
	for _, p := range old {
		if p.Node == nil {
			p.removed = !slices.Contains(gateways, p.target)
		} else {
			p.removed = p.removed || l.monitor.nodes[p.Node.Name] != p.Node || !p.refresh()
		}
		if !p.removed {
			l.add(p)
		}
	}
	for _, gateway := range gateways {
		if l.byAddr[gateway] == nil {
			l.add(&Peer{target: gateway, via: l})
		}
	}
}

// HearEchoReply takes in the reply to an ICMP echo.
func (l *Link) HearEchoReply(from netip.Addr) {
	// An echo alone does not show that the peer is on this link.
	if p := l.byAddr[from]; p != nil && p.Heard() {
		p.kernelAnswered()
		p.probes.echoed, p.echoedAt = true, l.monitor.now
	}
}

// HearProbe takes in a peer's own echo request. One with an interval shows that frames pass both ways, as a reply
// would, so for as long as they come in every round this node need send none.
func (l *Link) HearProbe(f frame.Frame) {
	switch p := l.byAddr[f.Address]; {
	case p == nil:
	case f.Relay != 0:
		l.hearRelay(p, f)
	case f.Interval > 0 && f.Interval <= l.monitor.options.ProbeInterval:
		l.HearEchoReply(f.Address)
		p.probes.heardItsProbe = true
	default:
		p.pingedAt = l.monitor.now
	}
}

// HearAnswer takes in an ARP or NDP answer about an address that is no Service's.
func (l *Link) HearAnswer(f frame.Frame) {
	switch p := l.byAddr[f.Address]; {
	case p == nil:
	case p.Node == nil:
		p.MAC = f.MAC
		p.hostAnswered()
	case l.monitor.macs[f.Src].Node == p.Node.Name && f.MAC == f.Src:
		// A switch or router that answers in a node's place has another MAC, and says nothing about the node.
		p.hostAnswered()
	}
}

// HearRecord takes in that a peer has just written to the API. If it had failed, it is alive and only unreachable.
func (l *Link) HearRecord(p *Peer) { p.foundAlive() }

// spare is the number of ARP or NDP frames that the link may send now.
func (l *Link) spare() int { return l.budget.Spare(l.monitor.now) }

// send sends a probe if the budget allows. A probe whose silence would count must check spare first.
func (l *Link) send(f frame.Frame) {
	if f.Kind == frame.Echo || l.budget.Spend(l.monitor.now) {
		l.monitor.output.Probes = append(l.monitor.output.Probes, Probe{Link: l, Frame: f})
	}
}

// source is the address from which to speak to target: one in its subnet, else a link-local one, else none.
func (l *Link) source(target netip.Addr) netip.Addr {
	var linkLocal netip.Addr
	for _, prefix := range l.Addresses {
		if target.Is4() && prefix.Contains(target) {
			return prefix.Addr()
		}
		if target.Is6() && prefix.Addr().Is6() && prefix.Addr().IsLinkLocalUnicast() {
			linkLocal = prefix.Addr()
		}
	}
	return linkLocal
}

// HostQuestion is the frame that asks for a node's or a gateway's address. A zero MAC asks everyone.
func (l *Link) HostQuestion(addr netip.Addr, to view.MAC) frame.Frame {
	f := l.DuplicateProbe(addr, to)
	f.Asker = l.source(addr)
	return f
}

// ServiceQuestion is the frame that asks for a Service address from an address of the link, if it has one, as the
// anti-spoofing of some switches demands.
func (l *Link) ServiceQuestion(addr netip.Addr, to view.MAC) frame.Frame {
	f := l.DuplicateProbe(addr, to)
	if addr.Is4() {
		f.Asker = l.SourceFor(addr)
	}
	return f
}

// DuplicateProbe is the frame that asks for an address in IPv4 from none (RFC 5227), which proxy ARP does not answer.
func (l *Link) DuplicateProbe(addr netip.Addr, to view.MAC) frame.Frame {
	f := frame.Frame{Kind: frame.Question, Dst: to, Address: addr, MAC: l.MAC}
	if addr.Is6() {
		f.Asker = l.source(addr)
	}
	return f
}
