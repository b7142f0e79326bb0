package election_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

var (
	firstSeed = flag.Uint64("sim.seed", 1, "the simulator's first seed")
	seedCount = flag.Uint64("sim.runs", 0, "how many seeds to try in each test, if not its default")
)

// eachSeed runs a story once for each seed. Replay a failure with -sim.seed=N -sim.runs=1, and SIM_TRACE=1.
func eachSeed(t *testing.T, runs uint64, story func(seed uint64)) {
	t.Helper()
	t.Parallel()
	if *seedCount > 0 {
		runs = *seedCount
	}
	for seed := *firstSeed; seed < *firstSeed+runs; seed++ {
		story(seed)
	}
}

// fault breaks something about a node, and returns how to repair it.
type fault struct {
	name    string
	inflict func(*simNode) (repair func())
}

func toggle(name string, flag func(*simNode) *bool) fault {
	return fault{name, func(n *simNode) func() {
		*flag(n) = true
		return func() { *flag(n) = false }
	}}
}

var (
	powerCut = fault{"power cut", func(n *simNode) func() {
		n.powerOff()
		return n.powerOn
	}}
	pulledCable = fault{"pulled cable", func(n *simNode) func() {
		n.setUnplugged(true)
		return func() { n.setUnplugged(false) }
	}}
	blockedPort  = toggle("blocked port", func(n *simNode) *bool { return &n.blocked })
	sendFault    = toggle("card that cannot send", func(n *simNode) *bool { return &n.cannotSend })
	receiveFault = toggle("card that cannot receive", func(n *simNode) *bool { return &n.cannotReceive })
	firewall     = toggle("firewall that drops ICMP", func(n *simNode) *bool { return &n.dropsICMP })
	lostAPI      = toggle("lost API server", func(n *simNode) *bool { return &n.cutFromAPI })
	apiOutage    = toggle("API outage", func(n *simNode) *bool { return &n.sim.api.down })
	isolation    = toggle("port isolation", func(n *simNode) *bool { return &n.sim.portsIsolated })
	ipFirewall   = toggle("firewall that drops IP", func(n *simNode) *bool { return &n.dropsIP })
	lostRules    = toggle("lost rules", func(n *simNode) *bool { return &n.noRules })
	noBroadcasts = toggle("filter on broadcasts", func(n *simNode) *bool { return &n.missesBroadcasts })
	ipBlocked    = toggle("no IP between nodes", func(n *simNode) *bool { return &n.sim.noIPBetweenNodes })
	deadGateway  = toggle("dead gateway", func(n *simNode) *bool { return &n.sim.noGateway })
	crash        = fault{"crash", func(n *simNode) func() {
		n.killSpeaker()
		return n.startSpeaker
	}}
	upgrade = fault{"upgrade", func(n *simNode) func() {
		n.terminate(true)
		return func() { n.sim.after(600*time.Millisecond, n.startSpeaker) }
	}}
	stall = fault{"stall", func(n *simNode) func() {
		n.stalled = n.machine != nil
		return n.thaw
	}}
	laggingView = fault{"lagging view", func(n *simNode) func() {
		n.lag = n.sim.upTo(5 * time.Second)
		return func() { n.lag = 0 }
	}}
	partition = fault{"partition", func(n *simNode) func() {
		for _, other := range n.sim.nodes {
			other.side = n.sim.rng.IntN(2)
		}
		return func() {
			for _, other := range n.sim.nodes {
				other.side = 0
			}
		}
	}}
	newRanking = fault{"new ranking", func(n *simNode) func() {
		s := n.sim
		s.api.setTiers(
			s.vips[s.rng.IntN(len(s.vips))],
			func(*simNode) int { return []int{0, 1, 2, noCandidate}[s.rng.IntN(4)] },
		)
		return func() {}
	}}
	newService = fault{"new Service", func(n *simNode) func() {
		n.sim.addAddress(election.DeferToStrangers)
		return func() {}
	}}
)

func lossOf(share float64) fault {
	return fault{fmt.Sprintf("%.0f%% loss", 100*share), func(n *simNode) func() {
		n.sim.loss = share
		return func() { n.sim.loss = 0 }
	}}
}

// inflict has faults strike the victims at random for a time, each for up to longest, and repairs them all.
func (s *sim) inflict(faults []fault, victims []*simNode, span, longest time.Duration) {
	for range 3 + s.rng.IntN(10) {
		f, n := faults[s.rng.IntN(len(faults))], victims[s.rng.IntN(len(victims))]
		// Short faults race the protocol's own timers, and are as likely as long ones.
		start, length := s.upTo(span), s.upTo(longest>>s.rng.IntN(7))
		s.after(start, func() {
			s.trace("%v: %s for %v", n, f.name, length)
			s.after(length, f.inflict(n))
		})
	}
	s.run(span + longest)
}

var everyFault = []fault{
	ipFirewall, lostRules, noBroadcasts, ipBlocked,
	powerCut, pulledCable, blockedPort, sendFault, receiveFault, firewall, lostAPI, apiOutage, isolation, deadGateway,
	crash, upgrade, stall, laggingView, partition, newRanking, newRanking, newService, lossOf(0.05), lossOf(0.6),
}

// recoveryBound is an announcement's being overdue, and the longest stagger after that. Most faults heal in seconds,
// but two owners that have lost each other's frames find out only from the next announcement.
const recoveryBound = 45 * time.Second

func (s *sim) mustRecover() {
	s.t.Helper()
	s.run(recoveryBound)
	s.mustAgree()
	s.moves = nil
	s.mustStayQuiet(35 * time.Second)
	for _, n := range s.nodes {
		if n.originated.peak > s.options.Rate {
			s.failf("%v sent %d frames in a second, and may send %d", n, n.originated.peak, s.options.Rate)
		}
	}
}

// mustStayQuiet checks that a healthy cluster moves nothing, and sends what the documentation says.
func (s *sim) mustStayQuiet(d time.Duration) {
	s.t.Helper()
	for _, n := range s.nodes {
		n.sent = 0
	}
	s.run(d)
	s.mustAgree()
	s.mustNotHaveMoved()
	sent := 0
	for _, n := range s.nodes {
		sent += n.sent
	}
	// Each address has at most two watchers and its owner probing, at 20 echoes and at most two questions a second.
	// Each node's sweeps are one more such stream.
	streams := min(3*len(s.vips)+len(s.nodes), len(s.nodes)*(len(s.nodes)-1))
	if limit := (22*streams + 2*len(s.nodes) + len(s.vips)) * int(d.Seconds()); sent > limit {
		s.failf("a quiet cluster sent %d frames in %v, and may send %d", sent, d, limit)
	}
}

func TestEveryAddressHasOneOwnerOnceFaultsStop(t *testing.T) {
	eachSeed(t, 100, func(seed uint64) {
		s := newSim(t, seed, 1+int(seed%7), 1+int(seed%5))
		s.api.onLAN, s.noGateway, s.options.StandIn = seed%3 != 0, seed%11 == 0, seed%13 != 0
		s.boot()
		s.inflict(everyFault, s.nodes, 20*time.Second, 40*time.Second)
		s.mustRecover()
	})
}

func TestLargeClustersRecover(t *testing.T) {
	eachSeed(t, 2, func(seed uint64) {
		s := settled(t, seed, []int{40, 200}[seed%2], 3)
		victims := []*simNode{s.nodes[0], s.nodes[1]}
		for _, vip := range s.vips {
			victims = append(victims, s.owner(vip))
		}
		s.inflict(everyFault, victims, 5*time.Second, 10*time.Second)
		s.mustRecover()
	})
}

func TestHealthyOwnerIsNeverDisplaced(t *testing.T) {
	othersFaults := []fault{
		powerCut,
		pulledCable,
		blockedPort,
		sendFault,
		receiveFault,
		firewall,
		lostAPI,
		crash,
		upgrade,
		stall,
		laggingView,
	}
	ownFaults := []fault{firewall, apiOutage, laggingView, lossOf(0.05)}
	eachSeed(t, 50, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%6), 4)
		s.api.onLAN = seed%3 != 0
		s.boot()
		vip := s.vips[0]
		owner := s.owner(vip)
		s.inflict(othersFaults, s.without(owner), 20*time.Second, 30*time.Second)
		s.inflict(ownFaults, []*simNode{owner}, 10*time.Second, 30*time.Second)
		for _, m := range s.moves {
			if m.Address == vip {
				s.failf("%v was healthy, yet at %v, %v: %q: %s", owner, m.at.Sub(epoch), m.node, m.Link, m.Why.Detail)
			}
		}
		s.mustRecover()
	})
}

func (s *sim) without(n *simNode) []*simNode {
	var others []*simNode
	for _, other := range s.nodes {
		if other != n {
			others = append(others, other)
		}
	}
	return others
}
