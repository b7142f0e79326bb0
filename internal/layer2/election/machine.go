// Package election decides which addresses this node answers for on layer 2. Kubernetes says who may answer, slowly;
// the wire says who does, at once. docs/internals/election.md has the protocol.
//
// A Machine is a pure state machine: it has no clock and no socket. Its owner feeds it events, calls Tick when Wake
// says so, and carries out the Actions that Tick returns.
package election

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Options are a Machine's settings.
type Options struct {
	// Node is this node's name.
	Node string
	// ProbeInterval is the time between probes of an owner.
	ProbeInterval time.Duration
	// ProbeMisses is the number of unanswered probes in a row after which an owner is gone. It is at least 3.
	ProbeMisses int
	// Rate bounds the frames sent on one link in a second.
	Rate int
	// StandIn lets this node answer with the MAC of an owner whose speaker is away.
	StandIn bool
	// LeaseDuration is how long a speaker's Lease lasts.
	LeaseDuration time.Duration
}

// DefaultOptions returns every setting but the node's name.
func DefaultOptions() Options {
	return Options{
		// Four probes at this interval ride out a short burst of loss and still fail over within 300 ms.
		ProbeInterval: 50 * time.Millisecond,
		ProbeMisses:   4,
		// This announces a thousand addresses in a second, and is about 1% of the frames that 100 Mbit/s can carry.
		Rate:    2000,
		StandIn: true,
		// It outlasts a crashed speaker's first restart, which the kubelet delays by 10 s.
		LeaseDuration: 15 * time.Second,
	}
}

// StrangerPolicy says what to do when a host outside the cluster answers for an address.
type StrangerPolicy uint8

// The policies for strangers.
const (
	WarnOfStrangers  StrangerPolicy = iota // the address is in service: report the host, and carry on
	DeferToStrangers                       // it has never been announced: report the host, and leave the address to it
	IgnoreStrangers                        // the user expects such answers
)

// Record is a node's word, in the API, that it owns an address.
type Record struct {
	Node string
	// ID differs between a record and one that was written in its place.
	ID string
}

// Plan is what Kubernetes says of an address.
type Plan struct {
	// HashKey is the address whose hash orders equal candidates. A Service's addresses share it, to share a node.
	HashKey netip.Addr
	// Candidates include nodes whose Lease has run out: such a node keeps what its speaker still answers for.
	Candidates []placement.Candidate
	Records    []Record
	Strangers  StrangerPolicy
	// KernelsAnswer is true if every node's kernel answers for the address, so that answers name no owner.
	KernelsAnswer bool
}

// Entry is one line of the table from which questions are answered.
type Entry struct {
	Address netip.Addr
	// Link is empty if the address is no longer of interest.
	Link string
	// MAC is the answer. It is zero if this node only listens.
	MAC view.MAC
}

// Transmission is a frame to send.
type Transmission struct {
	Link  string
	Frame frame.Frame
}

// Change is the news that this node gained or lost an address.
type Change struct {
	Address netip.Addr
	// Link is where it now owns the address. It is empty after a loss.
	Link string
	Why  reason.Why
	// Outage is how long the last owner had been missing probes, if that is why it gained the address.
	Outage time.Duration
}

// Displacement asks for the deletion of another node's record of an address that this node owns.
type Displacement struct {
	Address netip.Addr
	Record  Record
}

// Actions are what a Machine wants done, in this order.
type Actions struct {
	Entries   []Entry
	Send      []Transmission
	Changes   []Change
	Displaced []Displacement
}

// Machine is one node's part in the election of all addresses.
type Machine struct {
	options Options
	self    *node
	nodes   map[string]*node
	// byMAC holds nil for a MAC that several nodes have.
	byMAC map[view.MAC]*node
	// speakerless maps the addresses of nodes that have no Speaker to their names.
	speakerless map[netip.Addr]string
	// awaited is true while some node has no running speaker.
	awaited bool
	// apiSince is when the API server became reachable. It is zero while it is not.
	apiSince time.Time

	links     []*link
	addresses map[netip.Addr]*address
	timers    timerHeap
	conflicts map[netip.Addr]view.Conflict
	// unsettled counts the addresses that have not yet been asked about.
	unsettled int
	// stale is set when something changed that bears on every address.
	stale bool

	now, started, wake time.Time
	actions            Actions
}

// A process that runs this late may have missed a whole takeover, since the socket's buffer is finite.
const stallLimit = time.Second

// New returns a Machine that knows of no node or address yet.
func New(options Options, now time.Time) *Machine {
	self := newNode(options.Node)
	return &Machine{
		options:   options,
		self:      self,
		nodes:     map[string]*node{self.name: self},
		addresses: map[netip.Addr]*address{},
		conflicts: map[netip.Addr]view.Conflict{},
		apiSince:  now,
		now:       now,
		started:   now,
	}
}

// advance moves the clock. Every event does it first, so that nothing is decided after a stall on what was true
// before it.
func (m *Machine) advance(now time.Time) {
	stalled := !m.wake.IsZero() && now.Sub(m.wake) > stallLimit
	// A Tick is due after every event.
	m.now, m.wake = now, now
	if stalled {
		for _, l := range m.links {
			m.distrust(l)
			m.recheck(l)
		}
	}
}

// SetAPI says whether the API server is reachable, and so whether plans can be trusted to be current.
func (m *Machine) SetAPI(now time.Time, reachable bool) {
	m.advance(now)
	if !reachable {
		m.apiSince = time.Time{}
	} else if m.apiSince.IsZero() {
		m.apiSince = now
	}
}

// SetAddress adds an address, or changes its plan.
func (m *Machine) SetAddress(now time.Time, ip netip.Addr, plan Plan) {
	m.advance(now)
	a := m.addresses[ip]
	if a == nil {
		a = &address{ip: ip, timer: notQueued}
		m.addresses[ip] = a
		m.unsettled++
	}
	if !slices.Equal(a.plan.Candidates, plan.Candidates) {
		a.defeats, a.holdUntil = 0, time.Time{}
	}
	a.plan = plan
	m.review(a)
}

// RemoveAddress forgets an address, and stops answering for it at once.
func (m *Machine) RemoveAddress(now time.Time, ip netip.Addr) {
	m.advance(now)
	a := m.addresses[ip]
	if a == nil {
		return
	}
	if a.owned {
		m.release(a, reason.Why{Reason: Withdrawn, Detail: "it is no longer to be announced on layer 2"})
	}
	a.plan = Plan{}
	m.review(a)
	delete(m.addresses, ip)
}

// Tick does what is due, and returns all that the events since the last Tick call for.
func (m *Machine) Tick(now time.Time) Actions {
	m.advance(now)
	for _, l := range m.links {
		if due(l.roundAt, now) {
			m.probeRound(l)
		}
	}
	if m.stale {
		m.stale = false
		for _, a := range m.sorted() {
			m.review(a)
		}
	}
	for len(m.timers) > 0 && due(m.timers[0].due, now) {
		m.fire(m.timers[0])
	}
	m.wake = time.Time{}
	for _, l := range m.links {
		m.drain(l)
		m.wake = earliest(m.wake, l.roundAt, l.pacer.next(now))
	}
	if len(m.timers) > 0 {
		m.wake = earliest(m.wake, m.timers[0].due)
	}
	actions := m.actions
	m.actions = Actions{}
	return actions
}

// Wake says, after a Tick, when the next one is due if nothing else happens. It is zero if none is.
func (m *Machine) Wake() time.Time { return m.wake }

// Settled reports whether every address has been asked about, so that this node has taken back what is its own and
// can stand in for the others.
func (m *Machine) Settled() bool { return m.unsettled == 0 }

// sorted returns the addresses in an order that does not depend on the map's, so that a seed replays.
func (m *Machine) sorted() []*address {
	all := make([]*address, 0, len(m.addresses))
	for _, a := range m.addresses {
		all = append(all, a)
	}
	slices.SortFunc(all, func(a, b *address) int { return a.ip.Compare(b.ip) })
	return all
}
