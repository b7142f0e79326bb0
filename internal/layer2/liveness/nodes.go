package liveness

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Node is a node that has a Speaker, as Kubernetes describes it.
type Node struct {
	Name string
	// Hash is that of the name. It puts the nodes in a ring that every speaker sees alike.
	Hash  uint64
	Lease view.LeaseState
	// LeaseEndedAt is when its Lease was last seen to run out.
	LeaseEndedAt time.Time
	Links        []view.Link

	handsOver bool
	health    health.State
	// wonContest is set by HearWinner, until its health changes.
	wonContest bool
	// upgrading is true from when its speaker stops for an upgrade until the next one is heard, or has gone too.
	upgrading bool
}

// NewNode returns a node with a Lease and no links.
func NewNode(name string) *Node {
	sum := sha256.Sum256([]byte(name))
	return &Node{Name: name, Hash: binary.BigEndian.Uint64(sum[:]), Lease: view.LeaseHeld}
}

// Link finds one of the node's links by its name.
func (n *Node) Link(name string) (view.Link, bool) {
	if i := slices.IndexFunc(n.Links, func(l view.Link) bool { return l.Name == name }); i >= 0 {
		return n.Links[i], true
	}
	return view.Link{}, false
}

// Self returns this node.
func (m *Monitor) Self() *Node { return m.self }

// Node returns the node of that name, or nil if it has no Speaker.
func (m *Monitor) Node(name string) *Node { return m.nodes[name] }

// Nodes lists the nodes that have a Speaker, this one included, in no order.
func (m *Monitor) Nodes() iter.Seq[*Node] { return maps.Values(m.nodes) }

// NodeWith reports whether some Speaker lists a MAC, and returns its node if no other lists it too.
func (m *Monitor) NodeWith(mac view.MAC) (node *Node, listed bool) {
	owner, listed := m.macs[mac]
	return m.nodes[owner.Node], listed
}

// SetNodes says what Kubernetes knows of all nodes. For this node, pass its links as they are now.
func (m *Monitor) SetNodes(nodes []*view.Node, macs view.MACs) {
	known := m.nodes
	m.nodes, m.macs = map[string]*Node{m.self.Name: m.self}, macs
	for _, v := range nodes {
		if v.Speaker == nil {
			continue
		}
		n := known[v.Name]
		if n == nil {
			n = NewNode(v.Name)
		}
		m.updateNode(n, v)
	}
	m.updateLinks()
	m.meetAll()
	m.changed()
}

func (m *Monitor) updateNode(n *Node, v *view.Node) {
	m.nodes[n.Name], n.Links, n.handsOver = n, v.Speaker.Links, v.Speaker.HandOver
	if n != m.self {
		if v.Lease == view.LeaseGone && n.Lease != view.LeaseGone {
			n.LeaseEndedAt = m.now
		}
		n.Lease, n.upgrading = v.Lease, v.Upgrading || (n.upgrading && v.Lease == view.LeaseHeld)
	}
}

func (m *Monitor) updateLinks() {
	links := make([]*Link, len(m.self.Links))
	for i, v := range m.self.Links {
		l := m.link(v.Name)
		if l == nil {
			l = &Link{Link: v, monitor: m, budget: m.budgetOf(v.Name)}
		}
		was := l.Link
		l.Link, links[i] = v, l
		l.refreshPeers()
		if v.NoCarrier != was.NoCarrier || v.MAC != was.MAC {
			l.interrupted()
		}
	}
	m.links = links
}

func (m *Monitor) isNodeAddress(addr netip.Addr) bool {
	for _, n := range m.nodes {
		for _, v := range n.Links {
			if slices.ContainsFunc(v.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr }) {
				return true
			}
		}
	}
	return false
}
