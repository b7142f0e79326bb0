package election_test

import (
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

// dualStack makes each pair of addresses one Service's.
func (s *sim) dualStack() *sim {
	for i, vip := range s.vips {
		s.api.editPlan(vip, func(plan *election.Plan) { plan.HashKey = s.vips[i-i%2] })
	}
	return s
}

// together reports whether each address is with its Service's first, unless its own node ranks higher.
func (s *sim) together() bool {
	for _, vip := range s.vips {
		owners, first := s.owners(vip), s.owners(s.api.plans[vip].HashKey)
		if len(owners) == 1 && len(first) == 1 && owners[0] != first[0] &&
			s.api.tier(vip, owners[0]) == s.api.tier(vip, first[0]) {
			return false
		}
	}
	return true
}

func rankingLast(last *simNode) func(*simNode) int {
	return func(n *simNode) int {
		if n == last {
			return 1
		}
		return 0
	}
}

func TestAServicesAddressesAreOnOneNodeOnceFaultsStop(t *testing.T) {
	eachSeed(t, 60, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%4), 4).dualStack().boot()
		s.inflict(everyFault, s.nodes, 20*time.Second, 40*time.Second)
		if s.mustRecover(); !s.together() {
			s.failf("a Service's addresses are apart")
		}
	})
}

// A watcher that finds the fault takes addresses as the owner's successor. The rest move when the reported fault has
// ranked the owner last, and then go by the hash.
func TestAServicesAddressesLeaveAFirewalledNodeTogether(t *testing.T) {
	eachSeed(t, 30, func(seed uint64) {
		s := newSim(t, seed, 3+int(seed%2), 6).dualStack().boot()
		victim := s.owner(s.vips[0])
		repair := ipFirewall.inflict(victim)
		rank := func(tier func(*simNode) int) {
			for _, vip := range s.vips {
				s.api.setTiers(vip, tier)
				s.run(s.upTo(time.Second))
			}
		}
		rank(rankingLast(victim))
		s.within(10*time.Second, "failover", s.servedElsewhere(victim))
		repair()
		rank(rankingLast(nil))
		s.within(20*time.Second, "coming together", func() bool { return s.disagreement() == nil && s.together() })
	})
}

func TestASecondAddressGoesStraightToTheNodeThatHasTheFirst(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%3), 1)
		// A failover leaves the first on a node that is not its hash's.
		s.after(time.Second, powerCut.inflict(s.owner(s.vips[0])))
		s.run(20 * time.Second)
		s.moves = nil
		s.addAddress(election.DeferToStrangers)
		s.dualStack().run(10 * time.Second)
		if s.mustAgree(); len(s.moves) != 1 || !s.together() {
			s.failf("the moves were %v", s.moves)
		}
	})
}

func TestAddressesThatWereApartComeTogetherOnlyWithHandOver(t *testing.T) {
	eachSeed(t, 24, func(seed uint64) {
		s, handOver := newSim(t, seed, 2+int(seed%3), 2).dualStack(), seed%2 == 0
		for _, n := range s.nodes {
			n.noHandOver = !handOver
		}
		home, second := s.boot().owner(s.vips[0]), s.vips[1]
		s.api.setTiers(second, rankingLast(home))
		s.run(time.Minute)
		if s.mustAgree(); s.owner(second) == home {
			s.failf("the second address is on a node that ranks lower")
		}
		s.moves = nil
		s.api.setTiers(second, rankingLast(nil))
		s.run(2 * time.Second)
		if s.mustAgree(); s.owner(s.vips[0]) != home || s.together() != handOver {
			s.failf("with hand-over %t, the moves were %v", handOver, s.moves)
		}
		s.moves = nil
		s.mustStayQuiet(time.Minute)
	})
}
