// Package health judges, from packets, whether clients' traffic gets through a node: for layer 2 and BGP alike. Every
// few seconds a half-open connection to a Service is sent through each node, and each node looks for packets that
// nothing there has translated. docs/internals/health.md has the design.
//
// It is pure. The caller passes in events, calls Tick twice a second, and has package probe make the Tests.
package health

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// State is what packets have shown of a node.
type State uint8

// The states.
const (
	Untested State = iota // its first tests are under way, or another node makes them
	Proven                // a test has just entered there, and a pod answered
	Unproven              // no test gets through, and nothing shows the node to be at fault
	Failing               // packets enter there and die, for all the addresses that can tell
)

// Target is what must be known of an address to test it.
type Target struct {
	// Port is a TCP port that has endpoints, or 0.
	Port uint16
	// Local is true if only nodes with an endpoint pass its traffic on.
	Local bool
	// Nodes may announce it, or could but for a fault. PodNodes have its endpoints.
	Nodes, PodNodes []string
}

// Neighbour is another node whose kernel answers on a link that it shares with this one.
type Neighbour struct {
	Node string
	// Link is its end, and Via this node's.
	Link, Via view.Link
	// Assigned is true if it is for this node to test. Owns is then one of its addresses, if any is known.
	Assigned bool
	Owns     netip.Addr
	// SpeakerAway and EchoesStopped have it tested without a pause.
	SpeakerAway, EchoesStopped bool
	// MayBeDead is true if it only answers ARP or NDP, as a switch may do for it.
	MayBeDead bool
}

// Source answers a Monitor's questions, as of now. It is asked about few addresses, however many there are.
type Source interface {
	Target(netip.Addr) Target
	Neighbours() []Neighbour
}

// TestMark is the upper half of the sequence number of a test's SYN, by which a node's rules know it.
const TestMark = 0xfa1e

// Test asks for attempts to connect to a Service through one node, up to the first that a pod answers.
type Test struct {
	ID int
	// Link is this node's, and From its address there.
	Link string
	From netip.Addr
	// Through is another node's end of the link. It is nil for a test of this node's own rules.
	Through  *view.Link
	To       netip.AddrPort
	Attempts int
}

// Reply is the best that came of a Test's attempts. Greater is better.
type Reply uint8

// The replies.
const (
	Silence       Reply = iota
	Untranslated        // a test of this node's own rules left it with the Service's address still on it
	RefusedByNode       // the reset came from the node itself, which is how lost rules look under IPVS
	Relayed             // another node replied: the packet may have been passed to it untranslated
	RefusedByPod
	Accepted
)

// Result is the outcome of a Test.
type Result struct {
	ID    int
	Reply Reply
	// Err is set if the test could not be made. It then shows nothing.
	Err error
}

// Monitor tests one node and a few of its neighbours.
type Monitor struct {
	source Source
	// addresses are all that have a plan, in an order in which they take turns. known has their places in it.
	addresses []netip.Addr
	known     map[netip.Addr]address

	self *subject
	// subjects are the nodes that are being tested, by name. This one is among them.
	subjects map[string]*subject
	// links are this node's.
	links []view.Link
	own   ownEvidence
	// blamed are the nodes with a reported fault. This node's word on itself is left out.
	blamed map[string]bool

	// trials are under way, by the ID of their present Test.
	trials map[int]*trial
	lastID int
	tests  []Test
	now    time.Time
}

type address struct {
	place     int
	changedAt time.Time
}

// New returns the Monitor of the named node.
func New(node string, source Source) *Monitor {
	self := newSubject(node)
	return &Monitor{
		source: source, known: map[netip.Addr]address{}, self: self, subjects: map[string]*subject{node: self},
		trials: map[int]*trial{}, own: ownEvidence{untranslated: map[netip.Addr]period{}},
	}
}

// SetNodes says what is known of all nodes, this one included.
func (m *Monitor) SetNodes(nodes []*view.Node) {
	m.own.othersHaveKubeProxy, m.blamed = false, map[string]bool{}
	for _, n := range nodes {
		if !n.HasRunningSpeaker() {
			continue
		}
		isSelf := n.Name == m.self.node
		if isSelf {
			m.links = n.Speaker.Links
		} else if n.Speaker.KubeProxyHealthy {
			m.own.othersHaveKubeProxy = true
		}
		for _, f := range n.Speaker.Faults {
			if !isSelf || f.Node != n.Name {
				m.blamed[f.Node] = true
			}
		}
	}
}

// SetAddress says that an address is new, or that its Target may have changed.
func (m *Monitor) SetAddress(now time.Time, addr netip.Addr) {
	if _, known := m.known[addr]; !known {
		m.known[addr], m.addresses = address{place: len(m.addresses), changedAt: now}, append(m.addresses, addr)
	}
	for _, s := range m.subjects {
		if !s.proven {
			s.changed = addr
		}
	}
}

// RemoveAddress forgets an address.
func (m *Monitor) RemoveAddress(addr netip.Addr) {
	gone, known := m.known[addr]
	if !known {
		return
	}
	last := m.addresses[len(m.addresses)-1]
	m.addresses[gone.place], m.known[last] = last, address{place: gone.place, changedAt: m.known[last].changedAt}
	m.addresses = m.addresses[:len(m.addresses)-1]
	delete(m.known, addr)
	delete(m.own.untranslated, addr)
	for _, s := range m.subjects {
		delete(s.failures, addr)
	}
}

func (m *Monitor) target(addr netip.Addr) Target {
	if _, known := m.known[addr]; !known {
		return Target{}
	}
	return m.source.Target(addr)
}

// Tick lets old evidence expire, and starts the rounds of tests that are due.
func (m *Monitor) Tick(now time.Time) {
	m.now = now
	neighbours := m.source.Neighbours()
	for _, n := range neighbours {
		if n.Assigned && m.subjects[n.Node] == nil {
			m.subjects[n.Node] = newSubject(n.Node)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.subjects)) {
		s := m.subjects[name]
		m.expire(s)
		switch path, reachable := m.pathThrough(s, neighbours); {
		case s.trials > 0:
		case s != m.self && !path.Assigned && len(s.failures) == 0:
			delete(m.subjects, name)
		case s == m.self && !m.usesKubeProxy():
			// Where eBPF translates, it is not in the way of a packet from a raw socket.
		case reachable && now.Sub(s.roundAt) >= m.interval(s, path, neighbours):
			m.startRound(s, path)
		}
	}
}

// pathThrough returns the way to a subject. This node's own has no Node.
func (m *Monitor) pathThrough(s *subject, neighbours []Neighbour) (path Neighbour, reachable bool) {
	if s != m.self {
		return find(neighbours, s.node)
	}
	if len(neighbours) > 0 {
		return Neighbour{Via: neighbours[0].Via}, true
	}
	for _, link := range m.links {
		if !link.NoCarrier && (!reachable || link.Default) {
			path, reachable = Neighbour{Via: link}, true
		}
	}
	return path, reachable
}

func find(neighbours []Neighbour, node string) (Neighbour, bool) {
	if i := slices.IndexFunc(neighbours, func(n Neighbour) bool { return n.Node == node }); i >= 0 {
		return neighbours[i], true
	}
	return Neighbour{}, false
}

// Tests returns those that have come up since it was last called. Each needs a call of SetResult.
func (m *Monitor) Tests() []Test {
	tests := m.tests
	m.tests = nil
	return tests
}

// States returns, by name, the states of the nodes that this one tests. The others are Untested. A node that is Failing
// itself has no use for another's addresses, so to it none is.
func (m *Monitor) States() map[string]State {
	states := map[string]State{}
	for name, s := range m.subjects {
		if state := s.state(); state != Failing || s == m.self || !m.self.failsAll() {
			states[name] = state
		}
	}
	return states
}
