// Package election decides which addresses this node answers for on layer 2. Kubernetes says who may answer, slowly;
// the wire says who does, at once; package liveness says which nodes are there. Each address is in one of the states
// in states.go, and docs/internals/election.md has the protocol and the diagram.
//
// A Machine is pure: it has no clock and no socket. The caller feeds it events, calls Tick after each and when Wake
// says so, and carries out the Actions that Tick returns.
package election

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2/budget"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Options are a Machine's settings.
type Options struct {
	// Node is this node's name.
	Node string
	liveness.Options
	// Rate bounds the ARP and NDP frames that this node originates on one link in any second.
	Rate int
	// StandIn lets this node answer with the MAC of an owner whose speaker is away.
	StandIn bool
}

// DefaultOptions returns every setting but the node's name.
func DefaultOptions() Options {
	return Options{
		Options: liveness.Options{
			// Four rounds take 150 ms. That rides out a short burst of loss, and fails over in under 200 ms on average.
			ProbeInterval: 60 * time.Millisecond,
			RetryInterval: 30 * time.Millisecond,
			ProbeMisses:   4,
			// This rides out a pause of 2 s, and leaves a dead node within 3 s.
			SilenceWithoutHandOver: 2500 * time.Millisecond,
			// This outlasts a crashed speaker's first restart, which the kubelet delays by 10 s.
			LeaseDuration: 15 * time.Second,
		},
		// This announces a thousand addresses in a second, and is about 1% of the frames that 100 Mbit/s can carry.
		Rate:    2000,
		StandIn: true,
	}
}

// A process that runs this late may have missed a whole takeover, since the socket's buffer is finite.
const stallLimit = time.Second

// Machine is one node's part in the election of all addresses.
type Machine struct {
	options Options
	monitor *liveness.Monitor
	links   []*link
	// budgets holds each link's, by its name.
	budgets map[string]*budget.Budget
	// described is what Kubernetes says of each node, by name.
	described map[string]*view.Node
	// speakerless maps the addresses of nodes that have no Speaker to their names.
	speakerless map[netip.Addr]string
	// speakersMissing is true while some node has no running speaker.
	speakersMissing bool

	addresses  map[netip.Addr]*address
	conflicts  map[netip.Addr]conflict
	incumbents incumbents
	// unsettled counts the addresses that have not yet been asked about.
	unsettled int
	backlog   backlog
	timers    timerHeap

	now, started, wake time.Time
	actions            Actions
}

// New returns a Machine that knows of no node or address yet.
func New(options Options, now time.Time) *Machine {
	m := &Machine{
		options:    options,
		budgets:    map[string]*budget.Budget{},
		addresses:  map[netip.Addr]*address{},
		conflicts:  map[netip.Addr]conflict{},
		incumbents: incumbents{byKey: map[netip.Addr]incumbent{}},
		now:        now,
		started:    now,
	}
	m.monitor = liveness.New(options.Node, options.Options, m.budgetOf, now)
	return m
}

// advance moves the clock. Every event does so first, so that nothing is decided after a stall on what was true
// before it.
func (m *Machine) advance(now time.Time) {
	stalled := !m.wake.IsZero() && now.Sub(m.wake) > stallLimit
	// A Tick is due after every event.
	m.now, m.wake = now, now
	m.monitor.SetTime(now)
	if stalled {
		m.monitor.Stalled()
		m.readMonitor()
	}
}

// SetAPI says whether the API server is reachable, and so whether plans can be trusted to be current.
func (m *Machine) SetAPI(now time.Time, reachable bool) {
	m.advance(now)
	m.monitor.SetAPI(reachable)
}

// Neighbours lists the nodes through which package health can send tests.
func (m *Machine) Neighbours() []health.Neighbour { return m.monitor.Neighbours() }

// SetHealth takes in what those tests have shown, by node. A node that is left out is trusted to forward.
func (m *Machine) SetHealth(now time.Time, states map[string]health.State) {
	m.advance(now)
	m.monitor.SetHealth(states)
	m.readMonitor()
}

// SetNodes says what Kubernetes knows of all nodes. For this node, pass its links as they are now.
func (m *Machine) SetNodes(now time.Time, nodes []*view.Node, macs view.MACs) {
	m.advance(now)
	m.monitor.SetNodes(nodes, macs)
	m.speakerless, m.speakersMissing = map[netip.Addr]string{}, false
	m.described = make(map[string]*view.Node, len(nodes))
	for _, n := range nodes {
		m.described[n.Name] = n
		m.speakersMissing = m.speakersMissing || !n.HasRunningSpeaker()
		if n.Speaker == nil {
			for _, addr := range n.Addresses {
				m.speakerless[addr] = n.Name
			}
		}
	}
	m.updateLinks()
	m.forgetSpeakersAmongStrangers()
	m.readMonitor()
}

// WatchAll says whether to look out for the death of every node, and not only of those that the election depends on.
func (m *Machine) WatchAll(now time.Time, all bool) {
	m.advance(now)
	m.monitor.WatchAll(all)
}

// Deaths lists the nodes whose kernels have stopped answering.
func (m *Machine) Deaths() []liveness.Death { return m.monitor.Deaths() }

// SetAddress adds an address, or changes its plan.
func (m *Machine) SetAddress(now time.Time, ip netip.Addr, plan Plan) {
	m.advance(now)
	a := m.addresses[ip]
	if a == nil {
		a = &address{m: m, ip: ip, state: unlinked{}, timer: notQueued}
		m.addresses[ip] = a
		m.unsettled++
	}
	if !slices.Equal(a.plan.Candidates, plan.Candidates) {
		a.backoff = backoff{}
	}
	if len(plan.Candidates) == 0 && len(a.plan.Candidates) > 0 {
		a.noteWithdrawal()
	}
	a.noteRecords(plan.Records)
	a.plan, a.plan.incumbent = plan, m.incumbents.of(plan.HashKey, now)
	a.handle(review{})
}

// RemoveAddress forgets an address, and stops answering for it at once.
func (m *Machine) RemoveAddress(now time.Time, ip netip.Addr) {
	m.advance(now)
	if a := m.addresses[ip]; a != nil {
		a.noteWithdrawal()
		a.plan = Plan{}
		a.handle(withdrawn{})
		delete(m.addresses, ip)
	}
}

// Tick does a bounded part of what is due, and returns all that the events since the last Tick call for.
func (m *Machine) Tick(now time.Time) Actions {
	m.advance(now)
	m.monitor.Tick()
	m.readMonitor()
	m.reviewBacklog()
	m.fireTimers()

	m.wake = m.monitor.Wake()
	for _, l := range m.links {
		l.drain()
		m.wake = earliest(m.wake, l.nextDrain())
	}
	if len(m.timers) > 0 {
		m.wake = earliest(m.wake, latest(now, m.timers[0].due))
	}
	if m.readMonitor(); !m.backlog.empty() {
		m.wake = now
	}
	actions := m.actions
	m.actions = Actions{}
	return actions
}

// Wake says, after a Tick, when the next is due if nothing else happens: at once if work is left, and never if zero.
func (m *Machine) Wake() time.Time { return m.wake }

// Settled reports whether every address has been asked about, so that this node has taken back what is its own and
// can stand in for the others.
func (m *Machine) Settled() bool { return m.unsettled == 0 }

// State returns the state of an address.
func (m *Machine) State(ip netip.Addr) State {
	if a := m.addresses[ip]; a != nil {
		return a.state.name()
	}
	return Unlinked
}

// Unverified reports whether this node answers for an address but may have been replaced. It must then not write its
// record afresh, which other nodes would take for a new claim.
func (m *Machine) Unverified(ip netip.Addr) bool { return m.State(ip) == Unverified }

// StandingIn counts the addresses that this node answers for with their owner's MAC.
func (m *Machine) StandingIn() int {
	count := 0
	for _, a := range m.addresses {
		if a.state.name() == StandingIn {
			count++
		}
	}
	return count
}

// IsolatedLinks names this node's links that have carrier and hear nobody.
func (m *Machine) IsolatedLinks() []string { return m.monitor.IsolatedLinks() }

// Faults lists the nodes that this one has found to be up, and out of new clients' reach.
func (m *Machine) Faults() []view.Fault { return m.monitor.Faults() }

// Warnings says which nodes do not serve, and where the wire cannot be trusted.
func (m *Machine) Warnings() []reason.Why { return m.monitor.Warnings() }
