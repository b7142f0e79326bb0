// Package handover decides which nodes are asked for a connection that this node does not know, and whether hand-over
// works here. Both rest on test packets alone: a node is asked for as long as its rules answer them, whatever
// Kubernetes says of it.
//
// A Tracker is pure: it has no clock and no socket.
package handover

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// restInterval is the time between tests while they are answered, and retryInterval after one was not.
	restInterval, retryInterval = 5 * time.Second, 500 * time.Millisecond
	// askedWhileSilent is how long a node that misses its tests is still asked. It outlasts a connection's wait for an
	// answer, and ends before a node can reboot: without its rules, that would reset what it is asked for.
	askedWhileSilent = 4 * time.Second
	// retriedWhileSilent is how long a silent node is tested quickly, and one that has left Kubernetes is remembered.
	// Spanning tree blocks a port for 30 s.
	retriedWhileSilent = 45 * time.Second
)

// Tracker is what one node knows of its ways to the others.
type Tracker struct {
	subnets []netip.Prefix
	macs    view.MACs
	// peers are ordered by name.
	peers    []*peer
	networks []Network
	senders  []Sender

	evidence map[link]evidence
	latest   map[netip.Prefix]Result
}

// link is a network's hop to one node.
type link struct {
	subnet netip.Prefix
	node   string
}

type evidence struct {
	// answered is true if the node has ever answered a test.
	answered bool
	// silentSince is the time of the first test that it missed since, and silence how long ago that was at the latest.
	// Time in which this node made no test thus counts against no other.
	silentSince time.Time
	silence     time.Duration
}

func (e evidence) answers() bool { return e.answered && e.silentSince.IsZero() }
func (e evidence) asked() bool   { return e.answered && e.silence < askedWhileSilent }

func (e evidence) fellSilent() bool {
	return e.answered && !e.silentSince.IsZero() && e.silence < retriedWhileSilent
}

// Result is what came of one network's test.
type Result struct {
	// Left is true if the test got past this node's firewall.
	Left bool
	// Answers has the MACs from which it came back. ClosedPortAnswered is true if one to no Service's port did.
	Answers            []view.MAC
	ClosedPortAnswered bool
}

// New returns a Tracker that goes on with the nodes that an earlier speaker knew, since some may have left Kubernetes.
func New(inherited []Sender) *Tracker {
	t := &Tracker{evidence: map[link]evidence{}, latest: map[netip.Prefix]Result{}}
	for _, sender := range inherited {
		p := t.peer(sender.Address.String())
		if p == nil {
			p = &peer{name: sender.Address.String(), left: true}
			t.peers = append(t.peers, p)
		}
		addresses := []netip.Prefix{netip.PrefixFrom(sender.Address, 0)}
		p.links = append(p.links, view.Link{MAC: sender.MAC, Addresses: addresses})
	}
	return t
}

func (t *Tracker) peer(name string) *peer {
	if i := slices.IndexFunc(t.peers, func(p *peer) bool { return p.name == name }); i >= 0 {
		return t.peers[i]
	}
	return nil
}

// SetNodes says what Kubernetes knows of all nodes, and which links this one has.
func (t *Tracker) SetNodes(self string, own []view.Link, nodes []*view.Node) {
	described := []*view.Node{{Name: self, Speaker: &view.Speaker{Links: own}}}
	var peers []*peer
	for _, node := range nodes {
		if node.Name != self && node.Speaker != nil && len(node.Speaker.Links) > 0 {
			described = append(described, node)
			peers = append(peers, &peer{name: node.Name, links: node.Speaker.Links, running: node.HasRunningSpeaker()})
		}
	}
	t.subnets, t.macs = subnetsOf(own), view.IndexMACs(described)
	for _, p := range t.peers {
		isNamesake := func(node *view.Node) bool { return node.Name == p.name }
		if !slices.ContainsFunc(described, isNamesake) && len(t.distinctMACs(p)) > 0 {
			peers = append(peers, &peer{name: p.name, links: p.links, left: true})
		}
	}
	t.peers = slices.SortedFunc(slices.Values(peers), func(a, b *peer) int { return cmp.Compare(a.name, b.name) })
	t.survey()
}

// Networks returns the ways to every other node, which the tests take.
func (t *Tracker) Networks() []Network { return t.networks }

// Senders returns the nodes whose questions are answered.
func (t *Tracker) Senders() []Sender { return t.senders }

// Neighbours returns the addresses of all Hops and Senders, in order.
func (t *Tracker) Neighbours() (all []netip.Addr) {
	for _, n := range t.networks {
		for _, hop := range n.Hops {
			all = append(all, hop.Address)
		}
	}
	for _, s := range t.senders {
		all = append(all, s.Address)
	}
	slices.SortFunc(all, netip.Addr.Compare)
	return slices.Compact(all)
}

// NetworkOf returns the index of the network that holds an address, or -1 before SetNodes.
func NetworkOf(networks []Network, addr netip.Addr) int {
	return slices.IndexFunc(networks, func(n Network) bool { return n.Subnet.Contains(addr) })
}

// Record takes in the result of a test of a network, as Networks gave it when the test began.
func (t *Tracker) Record(now time.Time, n Network, result Result) {
	t.latest[n.Subnet] = result
	for _, hop := range n.Hops {
		key := link{n.Subnet, hop.Node}
		e := t.evidence[key]
		switch {
		case slices.ContainsFunc(hop.MACs, func(mac view.MAC) bool { return slices.Contains(result.Answers, mac) }):
			e = evidence{answered: true}
		case e.silentSince.IsZero():
			e.silentSince = now
		default:
			e.silence = now.Sub(e.silentSince)
		}
		t.evidence[key] = e
	}
	t.forgetSilent()
}

// forgetSilent drops the nodes that have left Kubernetes, and answer no more.
func (t *Tracker) forgetSilent() {
	count := len(t.peers)
	t.peers = slices.DeleteFunc(t.peers, func(p *peer) bool {
		return p.left && !slices.ContainsFunc(t.networks, func(n Network) bool {
			return n.hop(p.name) != nil && t.evidence[link{n.Subnet, p.name}].silence < retriedWhileSilent
		})
	})
	if len(t.peers) == count {
		return
	}
	for key := range t.evidence {
		if t.peer(key.node) == nil {
			delete(t.evidence, key)
		}
	}
	t.survey()
}

func (n Network) hop(node string) *Hop {
	if i := slices.IndexFunc(n.Hops, func(hop Hop) bool { return hop.Node == node }); i >= 0 {
		return &n.Hops[i]
	}
	return nil
}

// Asked returns the Networks with only the nodes that are known to have the rules.
func (t *Tracker) Asked() []Network {
	asked := slices.Clone(t.networks)
	for i, n := range asked {
		asked[i].Hops = slices.DeleteFunc(slices.Clone(n.Hops), func(hop Hop) bool {
			return !t.evidence[link{n.Subnet, hop.Node}].asked()
		})
	}
	return asked
}

// Answering returns where a node is reached with the packets for an address, if it answered the latest test or
// has been silent for less than a grace period.
func (t *Tracker) Answering(node string, addr netip.Addr, grace time.Duration) (netip.Addr, bool) {
	if i := NetworkOf(t.networks, addr); i >= 0 {
		n := t.networks[i]
		e := t.evidence[link{n.Subnet, node}]
		if hop := n.hop(node); hop != nil && (e.answers() || (e.answered && e.silence < grace)) {
			return hop.Address, true
		}
	}
	return netip.Addr{}, false
}

// NodeOf names the node that has a MAC. It is empty if none has.
func (t *Tracker) NodeOf(mac view.MAC) string {
	for _, p := range t.peers {
		if slices.Contains(t.distinctMACs(p), mac) {
			return p.name
		}
	}
	return ""
}

// NodeAt names the node that is reached at an address. It is empty if none is.
func (t *Tracker) NodeAt(addr netip.Addr) string {
	for _, n := range t.networks {
		if i := slices.IndexFunc(n.Hops, func(hop Hop) bool { return hop.Address == addr }); i >= 0 {
			return n.Hops[i].Node
		}
	}
	return ""
}

// FellSilent reports whether a node has lately stopped answering.
func (t *Tracker) FellSilent(node string) bool {
	return slices.ContainsFunc(t.networks, func(n Network) bool {
		return t.evidence[link{n.Subnet, node}].fellSilent()
	})
}

// Pause returns the time until the next test.
func (t *Tracker) Pause() time.Duration {
	for _, n := range t.networks {
		for _, hop := range n.Hops {
			if e := t.evidence[link{n.Subnet, hop.Node}]; !e.answers() && e.silence < retriedWhileSilent {
				return retryInterval
			}
		}
	}
	return restInterval
}

// CutOff reports whether several nodes have lately fallen silent, and none answers. The fault is then likelier this
// node's, or the switch's, and the lack of an answer does not show that a connection has gone.
func (t *Tracker) CutOff() bool {
	silent := map[string]bool{}
	for _, n := range t.networks {
		for _, hop := range n.Hops {
			switch e := t.evidence[link{n.Subnet, hop.Node}]; {
			case e.answers():
				return false
			case e.fellSilent():
				silent[hop.Node] = true
			}
		}
	}
	return len(silent) > 1
}
