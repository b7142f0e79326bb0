// Package liveness judges the other nodes by what this one hears of them on its links: one Status for each peer, and
// for each link whether this node is cut off. It knows nothing of who owns an address; package election acts on what it
// concludes. docs/internals/election.md has the protocol.
//
// It is pure. The caller sets the clock, says which peers matter, passes in what it hears, calls Tick when Wake says
// so, and collects the Output. Only that evidence changes a Status: a Peer has no exported method that writes.
package liveness

import (
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/budget"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Options are a Monitor's settings.
type Options struct {
	// ProbeInterval is the length of a round of probes, and RetryInterval that of one that follows a miss.
	ProbeInterval, RetryInterval time.Duration
	// ProbeMisses is the number of unanswered rounds in a row after which a peer has failed. It is at least 3.
	ProbeMisses int
	// SilenceWithoutHandOver is how long a peer must be silent too, if a move to or from it would break connections.
	SilenceWithoutHandOver time.Duration
	// LeaseDuration is how long a speaker's Lease lasts.
	LeaseDuration time.Duration
}

// EventKind says what an Event is about.
type EventKind uint8

// The kinds of Event.
const (
	// Changed means that the status of some peer or link may be different now.
	Changed EventKind = iota
	// PeerFailed means that the peer has just been found to have stopped answering.
	PeerFailed
	// PeerStillUnheard repeats for as long as the peer is asked in vain, so that the caller can Forget it.
	PeerStillUnheard
	// LinkInterrupted means that the other nodes may have given this one up for dead on the link.
	LinkInterrupted
	// FramesMissed means that an outage has ended, during which this node may have missed frames on the link.
	FramesMissed
)

// Event is a change in what the Monitor knows. Link and Peer are set if its kind is about one.
type Event struct {
	Kind EventKind
	Link *Link
	Peer *Peer
}

// Probe is a frame to send at once.
type Probe struct {
	Link  *Link
	Frame frame.Frame
}

// Output is what a Monitor has to say and to send.
type Output struct {
	Events []Event
	Probes []Probe
}

// Monitor holds what one node knows of all others.
type Monitor struct {
	options Options
	// budgetOf returns the budget of one of this node's links, from which the probes take.
	budgetOf func(link string) *budget.Budget
	self     *Node
	nodes    map[string]*Node
	macs     view.MACs
	links    []*Link
	watchAll bool
	// apiSince is when the API server became reachable. It is zero while it is not.
	apiSince time.Time

	now    time.Time
	output Output
}

// New returns the Monitor of the named node, which knows of no other yet.
func New(node string, options Options, budgetOf func(link string) *budget.Budget, now time.Time) *Monitor {
	self := NewNode(node)
	return &Monitor{
		options: options, budgetOf: budgetOf, self: self, nodes: map[string]*Node{node: self}, apiSince: now, now: now,
	}
}

// SetTime sets the clock for the calls that follow.
func (m *Monitor) SetTime(now time.Time) { m.now = now }

// SetAPI says whether the API server is reachable, and so whether the nodes' Leases are current.
func (m *Monitor) SetAPI(reachable bool) {
	if reachable == m.HasAPI() {
		return
	}
	if m.apiSince = (time.Time{}); reachable {
		m.apiSince = m.now
	}
	m.changed()
}

// HasAPI reports whether the API server is reachable.
func (m *Monitor) HasAPI() bool { return !m.apiSince.IsZero() }

// Stalled tells the Monitor that its process has not run for a while, which to other nodes is like a lost link.
func (m *Monitor) Stalled() {
	for _, l := range m.links {
		l.interrupted()
	}
}

// Links returns this node's links.
func (m *Monitor) Links() []*Link { return m.links }

func (m *Monitor) link(name string) *Link {
	if i := slices.IndexFunc(m.links, func(l *Link) bool { return l.Name == name }); i >= 0 {
		return m.links[i]
	}
	return nil
}

// Tick runs the rounds of probes that are due.
func (m *Monitor) Tick() {
	for _, l := range m.links {
		if !l.roundAt.IsZero() && !l.roundAt.After(m.now) {
			l.runRound()
		}
		l.runRelays()
	}
}

// Wake is when the next Tick is due. It is zero if there is nobody to probe.
func (m *Monitor) Wake() time.Time {
	var wake time.Time
	wakeBy := func(t time.Time) {
		if !t.IsZero() && (wake.IsZero() || t.Before(wake)) {
			wake = t
		}
	}
	for _, l := range m.links {
		wakeBy(l.roundAt)
		for _, r := range l.relays {
			wakeBy(l.relayDue(r))
		}
	}
	return wake
}

// Output returns all that has come up since it was last called.
func (m *Monitor) Output() Output {
	output := m.output
	m.output = Output{}
	return output
}

func (m *Monitor) emit(e Event) { m.output.Events = append(m.output.Events, e) }

func (m *Monitor) changed() { m.emit(Event{Kind: Changed}) }
