package election_test

import (
	"testing"
	"time"
)

func TestOthersStandInWhileASpeakerIsAway(t *testing.T) {
	stories := []struct {
		fault         fault
		away, silence time.Duration
	}{
		{upgrade, 30 * time.Second, 0},
		{crash, 7 * time.Second, 2 * time.Second},
		{stall, 7 * time.Second, 2 * time.Second},
	}
	eachSeed(t, 36, func(seed uint64) {
		s, story := newSim(t, seed, 2+int(seed%4), 5), stories[seed%3]
		vip := s.vips[0]
		if seed%5 == 0 {
			// The Local policy with one pod: those who stand in are no candidates.
			s.api.setTiers(vip, func(n *simNode) int { return map[bool]int{false: noCandidate}[n == s.nodes[0]] })
		}
		owner := s.boot().owner(vip)
		s.after(story.away, story.fault.inflict(owner))
		if silence := s.longestSilence(story.away+10*time.Second, vip, owner.mac); silence > story.silence {
			s.failf("%s: unanswered for %v", story.fault.name, silence)
		}
		s.mustNotHaveMoved()
		s.mustAgree()
		for _, n := range s.without(owner) {
			if n.table[vip] == owner.mac {
				s.failf("%v still stands in", n)
			}
		}
	})
}

func TestRollingRestartLeavesNoGap(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%3), 5)
		answered := func() {
			for _, vip := range s.vips {
				if macs := s.answers(vip); len(macs) != 1 || !macs[s.cache[vip]] {
					s.failf("%s is answered with %v", vip, macs)
				}
			}
		}
		for _, n := range s.nodes {
			s.after(s.upTo(3*time.Second), upgrade.inflict(n))
			s.within(5*time.Second, "the restart", func() bool {
				answered()
				return n.machine != nil && n.machine.Settled()
			})
		}
		s.mustNotHaveMoved()
	})
}

func TestSpeakersThatRestartTogetherKeepTheirAddresses(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 1+int(seed%4), 5)
		for _, n := range s.nodes {
			s.after(s.upTo(8*time.Second), crash.inflict(n))
		}
		s.run(8500 * time.Millisecond)
		s.mustAgree()
		s.mustNotHaveMoved()
	})
}

func TestAddressMovesWhenTheSpeakerStaysAway(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 3)
		s.options.StandIn = seed%4 != 0
		vip := s.vips[0]
		owner := s.boot().owner(vip)
		repair := []fault{crash, stall}[seed%2].inflict(owner)
		s.run(s.options.LeaseDuration - time.Second)
		s.mustNotHaveMoved()
		if answered := len(s.answers(vip)) > 0; answered != s.options.StandIn {
			s.failf("standing in is %v, but the answers are %v", s.options.StandIn, s.answers(vip))
		}
		s.within(2*time.Second, "the move", s.servedElsewhere(owner))
		s.run(s.upTo(10 * time.Second))
		repair()
		s.run(5 * time.Second)
		s.mustAgree()
		if !s.servedElsewhere(owner)() {
			s.failf("an address moved back to %v", owner)
		}
	})
}

func TestNothingMovesWhileTheAPIServerIsDown(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%4), 3)
		repair := apiOutage.inflict(s.nodes[0])
		s.run(3 * time.Minute)
		repair()
		s.run(time.Minute)
		s.mustNotHaveMoved()
		s.mustAgree()
	})
}
