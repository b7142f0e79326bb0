package election_test

import (
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// These stories run on the simulator's clock, so the times in them are the protocol's, not the machine's.

func (s *sim) servedElsewhere(from *simNode) func() bool {
	return func() bool {
		for _, vip := range s.vips {
			if s.cache[vip] == from.mac {
				return false
			}
		}
		return true
	}
}

func TestFailoverTakesAFifthOfASecondAndNothingMovesBack(t *testing.T) {
	eachSeed(t, 120, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 4)
		s.api.onLAN = seed%7 != 0
		s.boot()
		s.api.down = seed%2 == 0
		victim := s.owner(s.vips[0])
		repair := []fault{powerCut, pulledCable, blockedPort, sendFault, receiveFault}[seed%5].inflict(victim)
		limit := 215 * time.Millisecond
		if victim.cannotReceive {
			// Its own probes take a round longer to show that.
			limit += s.options.ProbeInterval
		}
		s.within(limit, "failover", s.servedElsewhere(victim))
		s.run(s.upTo(40 * time.Second >> s.rng.IntN(8)))
		repair()
		s.within(3*time.Second, "agreement", func() bool { return s.disagreement() == nil })
		s.run(40 * time.Second)
		s.mustAgree()
		if !s.servedElsewhere(victim)() {
			s.failf("an address moved back to %v", victim)
		}
	})
}

func TestSecondSuccessorTakesOverWhenTwoNodesDieTogether(t *testing.T) {
	eachSeed(t, 20, func(seed uint64) {
		s := settled(t, seed, 3, 1)
		s.api.down = true
		owner := s.owner(s.vips[0])
		others := s.without(owner)
		owner.powerOff()
		others[seed%2].powerOff()
		s.within(500*time.Millisecond, "failover", func() bool { return s.cache[s.vips[0]] == others[1-seed%2].mac })
	})
}

func TestLastNodeTakesOverWhenAllWatchersDieWithTheOwner(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 6, 1)
		s.api.down = seed%2 == 0
		survivor := s.without(s.owner(s.vips[0]))[seed%5]
		for _, n := range s.without(survivor) {
			n.powerOff()
		}
		s.within(recoveryBound, "failover", func() bool { return survivor.owned[s.vips[0]] })
	})
}

func TestWithoutAControlFailoverWaitsThreeSeconds(t *testing.T) {
	eachSeed(t, 5, func(seed uint64) {
		s := newSim(t, seed, 2, 1)
		s.noGateway = true
		owner := s.boot().owner(s.vips[0])
		if !owner.warns(liveness.NoWitness) {
			s.failf("no warning: %v", owner.machine.Warnings())
		}
		owner.powerOff()
		s.run(2500 * time.Millisecond)
		s.mustNotHaveMoved()
		s.within(time.Second, "failover", s.servedElsewhere(owner))
	})
}

func TestFlappingNodeTakesNothing(t *testing.T) {
	eachSeed(t, 30, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%2), 4)
		flapper, f := s.owner(s.vips[0]), []fault{powerCut, pulledCable, blockedPort}[seed%3]
		for flap := range 20 {
			repair := f.inflict(flapper)
			s.run(300*time.Millisecond + s.upTo(3*time.Second))
			repair()
			s.run(s.upTo(5 * time.Second))
			for _, m := range s.moves {
				if m.node == flapper && m.Link != "" {
					s.failf("flap %d: it took %s: %s", flap, m.Address, m.Why.Detail)
				}
			}
		}
		s.run(5 * time.Second)
		s.mustAgree()
	})
}

func TestReturningNodeInABetterTierTakesItsAddressBack(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := newSim(t, seed, 3, 1)
		preferred, vip := s.nodes[0], s.vips[0]
		s.api.setTiers(vip, func(n *simNode) int { return map[bool]int{false: 1}[n == preferred] })
		repair := []fault{powerCut, pulledCable, blockedPort}[seed%3].inflict(s.boot().owner(vip))
		s.within(255*time.Millisecond, "failover", s.servedElsewhere(preferred))
		s.run(s.upTo(30 * time.Second))
		repair()
		s.run(10 * time.Second)
		s.mustAgree()
	})
}

// The stand-in yields for its rank. If the other yielded too, for having been cut off, no one would answer.
func TestOwnerInABetterTierDoesNotYieldAtOnceAfterBeingCutOff(t *testing.T) {
	eachSeed(t, 60, func(seed uint64) {
		s := newSim(t, seed, 3, 1)
		preferred, vip := s.nodes[seed%3], s.vips[0]
		s.api.setTiers(vip, func(n *simNode) int { return map[bool]int{false: 1}[n == preferred] })
		repair := blockedPort.inflict(s.boot().owner(vip))
		// So the wire settles it, and not the records.
		s.api.down = true
		s.run(300*time.Millisecond + s.upTo(time.Second))
		repair()
		if s.run(200 * time.Millisecond); !preferred.owned[vip] {
			s.failf("it has yielded at the first answer")
		}
		s.api.down = false
		s.run(10 * time.Second)
		s.mustAgree()
	})
}

func TestHealedPartitionHasOneOwnerWithinThreeSeconds(t *testing.T) {
	eachSeed(t, 60, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%4), 6)
		s.api.onLAN = seed%3 != 0
		repair := partition.inflict(s.boot().nodes[0])
		s.run(time.Second + s.upTo(50*time.Second))
		repair()
		s.run(3 * time.Second)
		s.mustAgree()
	})
}

func TestAddressFollowsThePodWithNoGap(t *testing.T) {
	eachSeed(t, 30, func(seed uint64) {
		s := settled(t, seed, 3, 1)
		vip := s.vips[0]
		for range 5 {
			from := s.owner(vip)
			to, left := s.without(from)[s.rng.IntN(2)], []int{1, noCandidate}[s.rng.IntN(2)]
			from.lag, to.lag = s.upTo(150*time.Millisecond), s.upTo(150*time.Millisecond)
			s.api.setTiers(vip, func(n *simNode) int {
				return map[*simNode]int{from: left - noCandidate, to: -noCandidate}[n] + noCandidate
			})
			s.within(500*time.Millisecond, "the move", func() bool {
				if len(s.answers(vip)) == 0 {
					s.failf("no one answers")
				}
				return s.disagreement() == nil
			})
			s.run(s.upTo(3 * time.Second))
			s.mustAgree()
		}
	})
}

func TestLossAloneMovesNothingInAnHour(t *testing.T) {
	eachSeed(t, 1, func(seed uint64) {
		s := settled(t, seed, 3, 6)
		s.loss = 0.05
		s.run(time.Hour)
		s.mustNotHaveMoved()
	})
}

func TestThousandsOfAddressesArePacedAndShareTheProbes(t *testing.T) {
	eachSeed(t, 1, func(seed uint64) {
		s := settled(t, seed, 3, 3000)
		victim := s.owner(s.vips[0])
		victim.powerOff()
		s.within(2*time.Second, "failover", s.servedElsewhere(victim))
		victim.powerOn()
		s.mustRecover()
	})
}

func TestThousandsOfAddressesMoveAtOneFrameEach(t *testing.T) {
	t.Parallel()
	s := newSim(t, 1, 2, 0).boot()
	for range 2000 {
		vip := s.addAddress(election.WarnOfStrangers)
		s.api.setTiers(vip, func(n *simNode) int { return slices.Index(s.nodes, n) })
	}
	s.run(25 * time.Second)
	s.mustAgree()
	s.nodes[0].powerOff()
	s.run(300*time.Millisecond + time.Duration(len(s.vips))*time.Second/time.Duration(s.options.Rate))
	s.mustAgree()
}
