package election_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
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
		{"Kubernetes stopped by SIGKILL", 4 * time.Second, func(n *simNode) { n.killSpeaker(); n.noRules = true }},
		{"a firewall that drops IP", 5 * time.Second, func(n *simNode) { n.dropsIP = true }},
		{"lost rules, with the API server down", 8 * time.Second, func(n *simNode) {
			n.noRules, n.sim.api.down = true, true
		}},
		{"no API server", 18 * time.Second, func(n *simNode) { n.cutFromAPI = true }},
		{"death behind an ARP cache", 3 * time.Second, func(n *simNode) { n.sim.withARPCache(); n.powerOff() }},
	}
	eachSeed(t, 60, func(seed uint64) {
		s, story := newSim(t, seed, 2+int(seed/6%3), 4), stories[seed%6]
		if seed%6 == 3 && len(s.nodes) == 2 {
			// There is no control, and no API server by which the node could tell of itself.
			return
		}
		if seed/6%4 == 0 {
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
		s.udpOnly = true
		victim := s.boot().owner(s.vips[0])
		s.withARPCache()
		victim.powerOff()
		s.mustLose(victim, 17*time.Second, "failover")
	})
}

func TestAnUpgradeMovesNothingWhileTestsGetThrough(t *testing.T) {
	circumstances := []func(*sim){
		func(s *sim) { s.application = health.RefusedByPod },
		func(s *sim) { s.loss = 0.2 },
		func(s *sim) { s.api.down = true },
	}
	eachSeed(t, 30, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%2), 3)
		circumstances[seed%3](s)
		upgrade.inflict(s.owner(s.vips[0]))
		s.run(10 * time.Second)
		s.mustNotHaveMoved()
	})
}

func TestAnUpgradeMovesNothingWhereNoTestGetsThrough(t *testing.T) {
	eachSeed(t, 24, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 4)
		s.udpOnly = true
		owner := s.boot().owner(s.vips[0])
		// The new speaker has its Lease before it can answer.
		owner.lag = s.upTo(2 * time.Second)
		s.after(s.upTo(40*time.Second), upgrade.inflict(owner))
		s.run(time.Minute)
		s.mustNotHaveMoved()
		owner.killSpeaker()
		s.within(2500*time.Millisecond, "the move after SIGKILL", s.servedElsewhere(owner))
	})
}

// Under MetalLB they move at once after SIGTERM, and 5 s after SIGKILL.
func TestWhereNoTestGetsThroughAddressesGoWithTheSpeaker(t *testing.T) {
	eachSeed(t, 48, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 4)
		if s.udpOnly = seed%4 == 0; !s.udpOnly {
			// A policy is added later.
			s.boot().application = health.Silence
		}
		s.boot().run(time.Minute)
		s.mustNotHaveMoved()
		owner := s.owner(s.vips[0])
		if seed/4%2 == 0 {
			owner.stopSpeaker()
			s.within(2*apiStep, "the move after SIGTERM", s.servedElsewhere(owner))
		} else {
			owner.killSpeaker()
			s.within(2500*time.Millisecond, "the move after SIGKILL", s.servedElsewhere(owner))
		}
		s.after(s.upTo(10*time.Second), func() { s.after(time.Second, owner.startSpeaker) })
		s.run(15 * time.Second)
		s.mustAgree()
		for _, n := range s.nodes {
			if faults := s.faults(n); len(faults) > 0 {
				s.failf("%v has the faults %v", n, faults)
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
		for _, f := range append(n.machine.Faults(), n.health.Faults()...) {
			if f.Node == of.name {
				reasons = append(reasons, f.Why.Reason)
			}
		}
	}
	return reasons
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

// A test may end just as the echoes come back, when the node must not pass for a dead one behind a cache.
func TestAFirewallThatRestartsIsNoFault(t *testing.T) {
	eachSeed(t, 150, func(seed uint64) {
		s := settled(t, seed, 3, 2)
		owner := s.owner(s.vips[0])
		s.run(s.upTo(3 * time.Second))
		owner.dropsIP = true
		s.after(time.Second+s.upTo(500*time.Millisecond), func() { owner.dropsIP = false })
		for end := s.now.Add(4 * time.Second); s.now.Before(end); s.run(10 * time.Millisecond) {
			for _, n := range s.nodes {
				if faults := s.faults(n); len(faults) > 0 {
					s.failf("%v has the faults %v", n, faults)
				}
			}
		}
		s.mustNotHaveMoved()
	})
}
