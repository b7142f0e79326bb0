package election_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// withARPCache gives the switch a cache that knows every host and address.
func (s *sim) withARPCache() {
	s.arpCache = map[netip.Addr]view.MAC{gatewayIP: gatewayMAC}
	for _, n := range s.nodes {
		s.arpCache[n.ip] = n.mac
	}
	for _, vip := range s.vips {
		s.arpCache[vip] = s.cache[vip]
	}
}

// mustLose waits until a node has lost all its addresses, and checks that it draws none back for a time.
func (s *sim) mustLose(victim *simNode, limit time.Duration, what string) {
	s.t.Helper()
	lost := func() bool {
		return s.servedElsewhere(victim)() && !slices.ContainsFunc(s.vips, func(vip netip.Addr) bool {
			return victim.owned[vip]
		})
	}
	s.within(limit, what, lost)
	s.run(time.Second)
	for end := s.now.Add(time.Minute); s.now.Before(end); s.run(20 * time.Millisecond) {
		if !lost() {
			s.failf("%s: an address went back to %v", what, victim)
		}
	}
	for _, vip := range s.vips {
		s.owner(vip)
	}
}

func TestNodeThatDoesNotServeLosesItsAddresses(t *testing.T) {
	stories := []struct {
		name    string
		limit   time.Duration
		inflict func(*simNode)
	}{
		{"Kubernetes stopped by SIGTERM", 3 * time.Second, func(n *simNode) { n.stopSpeaker(); n.noRules = true }},
		{"Kubernetes stopped by SIGKILL", 3 * time.Second, func(n *simNode) { n.killSpeaker(); n.noRules = true }},
		{"a firewall that drops IP", 5 * time.Second, func(n *simNode) { n.dropsIP = true }},
		{"no API server", 18 * time.Second, func(n *simNode) { n.cutFromAPI = true }},
		{"death behind an ARP cache", 2 * time.Second, func(n *simNode) { n.sim.withARPCache(); n.powerOff() }},
	}
	eachSeed(t, 60, func(seed uint64) {
		s, story := newSim(t, seed, 2+int(seed%3), 4), stories[seed%5]
		if seed%4 == 0 {
			// The victim is the preferred node, and so would take its addresses back.
			for _, vip := range s.vips {
				s.api.setTiers(vip, func(n *simNode) int { return min(1, slices.Index(s.nodes, n)) })
			}
		}
		victim := s.boot().owner(s.vips[0])
		story.inflict(victim)
		s.mustLose(victim, story.limit, story.name)
	})
}

func TestWithNoPortToTestADeadNodeBehindACacheLosesItsAddressesWithItsLease(t *testing.T) {
	eachSeed(t, 6, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 3)
		for _, vip := range s.vips {
			s.api.editPlan(vip, func(plan *election.Plan) { plan.Port = 0 })
		}
		victim := s.boot().owner(s.vips[0])
		s.withARPCache()
		victim.powerOff()
		s.mustLose(victim, 17*time.Second, "failover")
	})
}

func TestAnUpgradeMovesNothingWhateverTheTestsShow(t *testing.T) {
	circumstances := []func(*sim){
		func(s *sim) { s.application = liveness.Refused },
		func(s *sim) { s.application = liveness.Silence },
		func(s *sim) { s.loss = 0.2 },
		func(s *sim) { s.api.down = true },
		func(s *sim) {
			for _, n := range s.nodes {
				n.noKubeProxy, n.noRules = true, true
			}
		},
	}
	eachSeed(t, 20, func(seed uint64) {
		s, circumstance := newSim(t, seed, 3, 3), circumstances[seed%5]
		if seed%2 == 0 && seed%5 != 2 && seed%5 != 3 {
			circumstance(s)
		}
		owner := s.boot().owner(s.vips[0])
		circumstance(s)
		upgrade.inflict(owner)
		s.run(10 * time.Second)
		s.mustNotHaveMoved()
	})
}

func TestThereAreNoTestsAtRest(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := newSim(t, seed, 3, 6)
		for _, n := range s.nodes {
			n.dropsICMP = seed%2 == 0
		}
		s.boot()
		for _, n := range s.nodes {
			n.tests = 0
		}
		s.run(time.Minute)
		for _, n := range s.nodes {
			if n.tests > 0 {
				s.failf("%v made %d tests", n, n.tests)
			}
		}
	})
}

// faults are those that running speakers report of a node.
func (s *sim) faults(of *simNode) (reasons []reason.Reason) {
	for _, n := range s.nodes {
		if n.machine == nil {
			continue
		}
		for _, f := range n.machine.Faults() {
			if f.Node == of.name {
				reasons = append(reasons, f.Why.Reason)
			}
		}
	}
	return reasons
}

func TestOwnerReportsItsRulesOnlyOnceTrafficFails(t *testing.T) {
	eachSeed(t, 8, func(seed uint64) {
		s := settled(t, seed, 1+int(seed%4), 5)
		s.application = []liveness.Reply{liveness.Accepted, liveness.Refused}[seed/4%2]
		owner := s.owner(s.vips[0])
		owner.noKubeProxy = true
		s.run(20 * time.Second)
		if faults := s.faults(owner); len(faults) > 0 || !owner.warns(liveness.KubeProxyDown) {
			s.failf("with its rules intact it has the faults %v, and warns of %v", faults, owner.machine.Warnings())
		}
		owner.noRules = true
		s.within(
			4*time.Second,
			"the fault",
			func() bool { return slices.Contains(s.faults(owner), liveness.KubeProxyDown) },
		)
		owner.noKubeProxy, owner.noRules = false, false
		s.within(time.Second, "its end", func() bool { return len(s.faults(owner)) == 0 })
	})
}

func TestOwnerThatReceivesNoBroadcastsIsReported(t *testing.T) {
	eachSeed(t, 6, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%3), 5)
		owner := s.owner(s.vips[0])
		repair := noBroadcasts.inflict(owner)
		s.within(
			8*time.Second,
			"the fault",
			func() bool { return slices.Contains(s.faults(owner), liveness.BroadcastsLost) },
		)
		s.run(time.Minute)
		for _, n := range s.nodes {
			if faults := s.faults(n); (len(faults) > 0) != (n == owner) {
				s.failf("%v has the faults %v", n, faults)
			}
		}
		repair()
		s.within(3*time.Second, "its end", func() bool { return len(s.faults(owner)) == 0 })
	})
}

func TestNodesThatEachFindTheOtherNotForwardingSettle(t *testing.T) {
	eachSeed(t, 8, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%2), 4)
		s.noIPBetweenNodes = true
		s.run(30 * time.Second)
		s.moves = nil
		s.run(2 * time.Minute)
		s.mustAgree()
		s.mustNotHaveMoved()
	})
}
