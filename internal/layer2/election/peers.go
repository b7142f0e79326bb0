package election

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// peer is a host as seen from one of this node's links: another node's link or, if node is nil, a gateway.
type peer struct {
	view.Link
	node *node
	// target is the address at which its kernel is probed. It has none if it cannot be probed.
	target netip.Addr
	// removed is set once Kubernetes no longer describes it, or it is forgotten: never heard, and of no more interest.
	removed, forgotten bool

	// heard is true once ARP or NDP has come from it. Until then its silence means nothing.
	heard bool
	// talkedAt is when its speaker last asked or answered a question.
	talkedAt time.Time
	// goneAt is when its kernel was found to have stopped answering. It is zero while it has not.
	goneAt time.Time
	// suspect is set when an address that it should answer for is silent, and keeps it probed until it answers.
	suspect bool
	// watched are its addresses that this node is to take over or stand in for.
	watched []*address
	// guards counts this node's addresses for which it is the first successor.
	guards int

	stream stream
	pulse  pulse
}

func (p *peer) gone() bool { return !p.goneAt.IsZero() }

func (p *peer) lapsed() bool { return p.node != nil && p.node.lease == view.LeaseGone }

// deaf reports whether it has been greeted in vain for long enough to stop counting on it.
func (p *peer) deaf() bool { return !p.heard && p.stream.misses >= greetingsBeforeDeaf }

// down reports whether traffic that is sent to it is lost.
func (p *peer) down() bool { return p.removed || p.gone() || p.NoCarrier }

// available reports whether it can be expected to claim an address.
func (p *peer) available() bool { return !p.down() && p.node.lease == view.LeaseHeld }

// peerAt returns the peer with a MAC that is known to be one node's alone.
func (m *Machine) peerAt(l *link, n *node, mac view.MAC) *peer {
	if p := l.byMAC[mac]; p != nil && p.node == n {
		return p
	}
	// Nodes that share a MAC have a peer each, and only the first is in the map.
	if i := slices.IndexFunc(l.peers, func(p *peer) bool { return p.node == n && p.MAC == mac }); i >= 0 {
		return l.peers[i]
	}
	p := &peer{node: n, Link: view.Link{MAC: mac}}
	p.describe(l)
	l.add(p)
	if l.roundAt.IsZero() {
		l.roundAt = m.now.Add(time.Millisecond)
	}
	return p
}

// peerNamed returns the peer for a candidate's link, or nil if that is this node's or Kubernetes no longer has it.
func (m *Machine) peerNamed(l *link, nodeName, linkName string) *peer {
	n := m.nodes[nodeName]
	if n == nil || n == m.self {
		return nil
	}
	v, ok := n.link(linkName)
	if !ok {
		return nil
	}
	return m.peerAt(l, n, v.MAC)
}

// countsOn reports whether a peer still matters on a link. One that was a candidate for a moment, on another network,
// would otherwise be greeted and warned of for good.
func (m *Machine) countsOn(l *link, p *peer) bool {
	if p.node == nil {
		return true
	}
	isPeer := func(c placement.Candidate) bool {
		v, _ := p.node.link(c.Link)
		return c.Node == p.node.name && v.MAC == p.MAC
	}
	for _, a := range m.addresses {
		if a.link == l && (a.owner == p || slices.ContainsFunc(a.plan.Candidates, isPeer)) {
			return true
		}
	}
	return false
}

// describe updates the peer from its node's links, and reports whether it is still one of them.
func (p *peer) describe(l *link) bool {
	found := false
	for _, v := range p.node.links {
		if v.MAC == p.MAC && (!found || shareSubnet(v, l.Link)) {
			p.Link, found = v, true
		}
	}
	p.target = probeTarget(l, p.Addresses)
	return found
}

// probeTarget picks the address that both kernels can reach on this link alone, or failing that, any that ARP can ask
// for. Single addresses come last, since they tend to be virtual ones that move.
func probeTarget(l *link, addresses []netip.Prefix) netip.Addr {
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

func (l *link) add(p *peer) {
	l.peers = append(l.peers, p)
	if _, taken := l.byMAC[p.MAC]; !taken && p.node != nil {
		l.byMAC[p.MAC] = p
	}
	if _, taken := l.byAddr[p.target]; !taken && p.target.IsValid() {
		l.byAddr[p.target] = p
	}
}

// refreshPeers brings a link's peers into line with what Kubernetes and the routing table now say.
func (m *Machine) refreshPeers(l *link) {
	// A node that is the gateway cannot witness its own death, and counts as a node.
	gateways := slices.DeleteFunc(slices.Clone(l.Gateways), m.isNodeAddress)
	old := l.peers
	l.peers, l.byMAC, l.byAddr = nil, map[view.MAC]*peer{}, map[netip.Addr]*peer{}
	for _, p := range old {
		if p.node == nil {
			p.removed = !slices.Contains(gateways, p.target)
		} else {
			p.removed = p.forgotten || m.nodes[p.node.name] != p.node || !p.describe(l)
		}
		if !p.removed {
			l.add(p)
		}
	}
	for _, gateway := range gateways {
		if l.byAddr[gateway] == nil {
			l.add(&peer{target: gateway})
		}
	}
	for mac := range l.foreign {
		if _, hasSpeaker := m.byMAC[mac]; hasSpeaker {
			delete(l.foreign, mac)
		}
	}
}

func (m *Machine) isNodeAddress(addr netip.Addr) bool {
	for _, n := range m.nodes {
		for _, v := range n.links {
			if slices.ContainsFunc(v.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr }) {
				return true
			}
		}
	}
	return false
}
