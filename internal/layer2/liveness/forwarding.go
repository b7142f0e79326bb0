package liveness

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// A kernel that answers probes has power and a cable, but it may forward nothing: its kube-proxy rules may be gone, a
// firewall may drop IP, or it may be dead behind a switch that answers ARP from a cache. So when there is cause for
// doubt, a watcher tests whether TCP gets through the owner. The owner has failed only if such a test has worked
// before, and works now through the watcher: if no node can be shown to forward, nothing moves.

const (
	// An owner under suspicion is tested this often.
	retestInterval = 500 * time.Millisecond
	// A first test that fails is repeated after this, in case kube-proxy was behind, and then ever more seldom.
	firstBaselineRetry, longestBaselineRetry = time.Second, 10 * time.Minute
	// A test goes through this many Services, in case the pods of some were on the owner and died with it.
	targetsPerTest = 4
)

// ThisNode is the path through this node's own rules.
var ThisNode view.MAC

// Test asks whether TCP connections to Services get through a node.
type Test struct {
	Link    string
	Targets []Target
	// Paths are the MACs of nodes, or ThisNode. The first is under test. The second, if any, is the control, which is
	// tried unless the first accepts.
	Paths []view.MAC
}

// Target is a Service's address and port, and this node's address from which to reach it through another node.
type Target struct {
	From netip.Addr
	To   netip.AddrPort
}

// Reply is what came of the attempts to connect along one path. Greater is better.
type Reply uint8

// The replies.
const (
	Silence Reply = iota
	Refused
	Accepted
)

// Result is the outcome of a Test.
type Result struct {
	Test
	// Tested and Control are the replies along the two paths.
	Tested, Control Reply
	// Err is set if the test could not be made. It then shows nothing.
	Err error
}

// testRun is the schedule of the tests of one node.
type testRun struct {
	// startedAt is when the test that is under way began. It is zero if none is.
	startedAt time.Time
	due       time.Time
	// turn picks the targets.
	turn int
}

func (r *testRun) isDue(now time.Time) bool { return r.startedAt.IsZero() && !now.Before(r.due) }

// forwardingCheck is what the tests of one peer have shown.
type forwardingCheck struct {
	testRun
	// proven is true once a test has got through it, and baselineRetry is the wait after the last that did not.
	proven        bool
	baselineRetry time.Duration
	// echoesStopped is true from when it began to drop echoes until one, or a test, gets through.
	echoesStopped bool
	// failedAt is when it was found not to forward, and failedFor one of the targets. They are zero while it was not.
	failedAt  time.Time
	failedFor netip.AddrPort
}

func (c *forwardingCheck) failed() bool { return !c.failedAt.IsZero() }

// suspected reports whether there is cause to doubt that the peer forwards.
func (p *Peer) suspected() bool {
	return p.Node.Lease != view.LeaseHeld || p.speaker.misses > 1 || p.forwarding.echoesStopped
}

// checkForwarding starts a test of the peer if one is due. At rest there is none but the first that gets through.
func (p *Peer) checkForwarding() {
	l, c := p.via, &p.forwarding
	if c.failed() && (!p.suspected() || p.outlivesItsLease(c.failedAt)) {
		p.clearForwardingFailure()
	}
	if p.watched.empty() || p.kernel != answering || l.isolated || !c.isDue(l.monitor.now) ||
		(c.proven && !p.suspected()) {
		return
	}
	test := Test{Link: l.Name, Paths: []view.MAC{p.MAC}}
	for i := 0; i < len(p.watched.all) && len(test.Targets) < targetsPerTest; i++ {
		if to := p.watched.at(c.turn + i); to.Port() != 0 && l.globalSource(to.Addr()).IsValid() {
			test.Targets = append(test.Targets, Target{From: l.globalSource(to.Addr()), To: to})
		}
	}
	if len(test.Targets) == 0 {
		c.due = l.monitor.now.Add(firstBaselineRetry)
		return
	}
	if c.proven {
		test.Paths = append(test.Paths, ThisNode)
	}
	l.start(&c.testRun, test)
}

func (l *Link) start(run *testRun, test Test) {
	run.startedAt = l.monitor.now
	l.monitor.output.Tests = append(l.monitor.output.Tests, test)
}

// SetResult takes in the outcome of a Test.
func (m *Monitor) SetResult(r Result) {
	switch l := m.link(r.Link); {
	case l == nil:
	case r.Paths[0] == ThisNode:
		l.judgeOwnForwarding(r)
	case l.byMAC[r.Paths[0]] != nil:
		l.byMAC[r.Paths[0]].judgeForwarding(r)
	}
}

func (p *Peer) judgeForwarding(r Result) {
	l, c, now := p.via, &p.forwarding, p.via.monitor.now
	// Silence says nothing about forwarding if either node was off the wire meanwhile.
	undisturbed := l.connectedSince(c.startedAt) && p.kernel == answering && p.failedAt.Before(c.startedAt) &&
		p.probes.misses < l.monitor.options.ProbeMisses
	c.startedAt, c.due = time.Time{}, now.Add(retestInterval)
	switch {
	case r.Tested != Silence:
		c.proven, c.echoesStopped, c.baselineRetry = true, false, 0
		p.clearForwardingFailure()
	case !c.proven:
		c.baselineRetry = min(max(2*c.baselineRetry, firstBaselineRetry), longestBaselineRetry)
		c.due, c.turn = now.Add(c.baselineRetry), c.turn+targetsPerTest
	case r.Err != nil:
	case r.Control == Silence:
		c.due, c.turn = now, c.turn+targetsPerTest
	case undisturbed && p.suspected() && !c.failed():
		c.failedAt, c.failedFor = now, r.Targets[0].To
		l.monitor.emit(Event{Kind: PeerFailed, Link: l, Peer: p})
	}
}

func (p *Peer) clearForwardingFailure() {
	if p.forwarding.failed() {
		p.forwarding.failedAt = time.Time{}
		p.via.monitor.changed()
	}
}

// HearWinner takes in that a peer has held out in a contest. If it was NotForwarding, it finds the same of this node, as
// when a switch passes ARP between the two but not IP. Tests of it then show nothing until one gets through.
func (l *Link) HearWinner(p *Peer) {
	if p.forwarding.failed() {
		p.forwarding.proven = false
		p.clearForwardingFailure()
	}
}

// globalSource is an address of the link from which a packet to target can be forwarded and answered, or none.
func (l *Link) globalSource(target netip.Addr) netip.Addr {
	usable := func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() && p.Addr().Is4() == target.Is4() }
	i := slices.IndexFunc(l.Addresses, func(p netip.Prefix) bool { return usable(p) && p.Contains(target) })
	if i < 0 {
		i = slices.IndexFunc(l.Addresses, usable)
	}
	if i < 0 {
		return netip.Addr{}
	}
	return l.Addresses[i].Addr()
}
