package election

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// node is a node that has a Speaker, as Kubernetes describes it.
type node struct {
	name string
	// ring is its place in the order of succession.
	ring  uint64
	lease view.LeaseState
	// lapsedAt is when its Lease was seen to run out.
	lapsedAt time.Time
	links    []view.Link
}

func newNode(name string) *node {
	sum := sha256.Sum256([]byte(name))
	return &node{name: name, ring: binary.BigEndian.Uint64(sum[:]), lease: view.LeaseHeld}
}

func (n *node) link(name string) (view.Link, bool) {
	i := slices.IndexFunc(n.links, func(l view.Link) bool { return l.Name == name })
	if i < 0 {
		return view.Link{}, false
	}
	return n.links[i], true
}

// link is one of this node's own links.
type link struct {
	view.Link
	pacer pacer

	// peers are the other nodes' links, and the gateways, that matter here.
	peers  []*peer
	byMAC  map[view.MAC]*peer
	byAddr map[netip.Addr]*peer
	// foreign holds the MACs of cluster nodes that have no Speaker, and identifiedAt says when they were last sought.
	foreign      map[view.MAC]string
	identifiedAt time.Time

	roundAt time.Time
	round   int
	// answeredIn is the last round in which anyone answered a probe.
	answeredIn int
	// firstWitness is where among the peers to start looking for witnesses.
	firstWitness int
	// isolated is true while no one answers who should.
	isolated bool
}

// cutOff reports whether silence on the link says nothing about anyone else.
func (l *link) cutOff() bool { return l.NoCarrier || l.isolated }

// source is the address from which to speak to target: one in its subnet, else a link-local one, else none.
func (l *link) source(target netip.Addr) netip.Addr {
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

// shareSubnet reports whether two links look like ends of one network.
func shareSubnet(a, b view.Link) bool {
	for _, x := range a.Addresses {
		if x.Addr().IsGlobalUnicast() && slices.ContainsFunc(b.Addresses, x.Overlaps) {
			return true
		}
	}
	return false
}

// SetNodes says what Kubernetes knows of all nodes. For this node, pass its links as they are now.
func (m *Machine) SetNodes(now time.Time, nodes []*view.Node) {
	m.advance(now)
	known := m.nodes
	m.nodes = map[string]*node{m.self.name: m.self}
	m.byMAC, m.speakerless, m.awaited = map[view.MAC]*node{}, map[netip.Addr]string{}, false
	for _, v := range nodes {
		m.awaited = m.awaited || v.Speaker == nil || v.Lease == view.LeaseGone
		if v.Speaker == nil {
			for _, addr := range v.Addresses {
				m.speakerless[addr] = v.Name
			}
			continue
		}
		n := known[v.Name]
		if n == nil {
			n = newNode(v.Name)
		}
		m.updateNode(n, v)
	}
	// A node's MAC can be heard before its Speaker is seen.
	maps.DeleteFunc(m.conflicts, func(_ netip.Addr, c view.Conflict) bool { return m.byMAC[c.MAC] != nil })
	m.setLinks(m.self.links)
	m.stale = true
}

func (m *Machine) updateNode(n *node, v *view.Node) {
	m.nodes[n.name], n.links = n, v.Speaker.Links
	if n != m.self {
		if v.Lease == view.LeaseGone && n.lease != view.LeaseGone {
			n.lapsedAt = m.now
		}
		n.lease = v.Lease
	}
	for _, l := range n.links {
		// One node's links may share a MAC: VLANs have their parent's.
		if other, seen := m.byMAC[l.MAC]; seen && other != n {
			m.byMAC[l.MAC] = nil
		} else {
			m.byMAC[l.MAC] = n
		}
	}
}

func (m *Machine) setLinks(views []view.Link) {
	links := make([]*link, len(views))
	for i, v := range views {
		l := m.link(v.Name)
		if l == nil {
			l = &link{Link: v, pacer: pacer{rate: float64(m.options.Rate)}, foreign: map[view.MAC]string{}}
		}
		was := l.Link
		l.Link, links[i] = v, l
		m.refreshPeers(l)
		if v.NoCarrier != was.NoCarrier || v.MAC != was.MAC {
			m.distrust(l)
			m.recheck(l)
		}
	}
	m.links = links
}

func (m *Machine) link(name string) *link {
	i := slices.IndexFunc(m.links, func(l *link) bool { return l.Name == name })
	if i < 0 {
		return nil
	}
	return m.links[i]
}

// facing finds this node's link to the network of another node's link.
func (m *Machine) facing(other view.Link) *link {
	if i := slices.IndexFunc(m.links, func(l *link) bool { return shareSubnet(l.Link, other) }); i >= 0 {
		return m.links[i]
	}
	return m.link(other.Name)
}

// identify asks for the addresses of the nodes that have no Speaker, to learn whether an unknown MAC is one of theirs.
func (m *Machine) identify(l *link) {
	if m.now.Sub(l.identifiedAt) < time.Second {
		return
	}
	l.identifiedAt = m.now
	for _, addr := range slices.SortedFunc(maps.Keys(m.speakerless), netip.Addr.Compare) {
		if slices.ContainsFunc(l.Addresses, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			m.send(l, question(l, addr, l.source(addr), view.MAC{}))
		}
	}
}
