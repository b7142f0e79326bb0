package election_test

import (
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// afterAFailover is settled, with some addresses on a node that is not their hash's first.
func afterAFailover(t *testing.T, seed uint64, nodes, addresses int) *sim {
	t.Helper()
	s := settled(t, seed, nodes, addresses)
	s.after(time.Second, powerCut.inflict(s.owner(s.vips[0])))
	s.run(20 * time.Second)
	return s
}

func TestAddressesComeBackWhereTheyWereAfterABriefWithdrawal(t *testing.T) {
	eachSeed(t, 24, func(seed uint64) {
		s := afterAFailover(t, seed, 2+int(seed%3), 4)
		var before []*simNode
		away := 200*time.Millisecond + s.upTo(20*time.Second>>s.rng.IntN(5))
		for _, vip := range s.vips {
			if before = append(before, s.owner(vip)); seed%2 == 0 {
				s.after(away, s.api.withdraw(vip))
				continue
			}
			s.api.setTiers(vip, func(*simNode) int { return noCandidate })
			s.after(away, func() { s.api.setTiers(vip, func(*simNode) int { return 0 }) })
		}
		s.moves = nil
		s.run(away + time.Second)
		s.mustAgree()
		for _, m := range s.moves {
			if m.Link != "" && m.node != before[slices.Index(s.vips, m.Address)] {
				s.failf("after %v, %v took %s", away, m.node, m.Address)
			}
		}
	})
}

func TestOwnerKeepsItsAddressesWhileOnlyOneNodeCannotHearIt(t *testing.T) {
	eachSeed(t, 40, func(seed uint64) {
		s := settled(t, seed, 3+int(seed%3), 5)
		owner := s.owner(s.vips[0])
		s.apart = [2]*simNode{owner, s.without(owner)[s.rng.IntN(len(s.nodes)-1)]}
		s.run(2 * time.Minute)
		s.mustNotHaveMoved()
		if deaths := s.apart[1].machine.Deaths(); len(deaths) > 0 {
			s.failf("%v takes %v for dead", s.apart[1], deaths)
		}
		if seed%2 == 0 {
			s.apart = [2]*simNode{}
			s.run(10 * time.Second)
			s.mustNotHaveMoved()
		}
		owner.powerOff()
		s.within(2*time.Second, "failover", s.servedElsewhere(owner))
	})
}

func TestWithoutHandOverAPauseIsRiddenOut(t *testing.T) {
	eachSeed(t, 40, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 4)
		for _, n := range s.nodes {
			n.noHandOver = true
		}
		owner := s.boot().owner(s.vips[0])
		s.after(2*time.Second, []fault{blockedPort, pulledCable}[seed%2].inflict(owner))
		s.run(20 * time.Second)
		s.mustNotHaveMoved()
		owner.powerOff()
		s.within(3*time.Second, "failover", s.servedElsewhere(owner))
	})
}

func TestEveryNodeLearnsOfADeathAndOfTheReturn(t *testing.T) {
	eachSeed(t, 24, func(seed uint64) {
		// With no address on layer 2, as under BGP, nobody watches anybody for the election.
		s := settled(t, seed, 2+int(seed%4), int(seed/4%2))
		s.api.down = seed%3 == 0
		victim := s.nodes[s.rng.IntN(len(s.nodes))]
		witnesses := 0
		allSay := func(dead ...string) func() bool {
			return func() bool {
				witnesses = 0
				return !slices.ContainsFunc(s.without(victim), func(n *simNode) bool {
					return !slices.EqualFunc(n.machine.Deaths(), dead, func(d liveness.Death, name string) bool {
						if d.Witness {
							witnesses++
						}
						return d.Node == name
					})
				})
			}
		}
		victim.powerOff()
		// A client repeats its first packet after a second.
		s.within(700*time.Millisecond, "the news", allSay(victim.name))
		if witnesses != min(2, len(s.nodes)-1) {
			s.failf("%d nodes would publish it", witnesses)
		}
		s.run(s.upTo(20 * time.Second))
		victim.powerOn()
		s.within(1100*time.Millisecond, "its end", allSay())
	})
}

// Hand-over cannot pass between the two, and resets a connection that it has looked for in vain for 2 s.
func TestOwnerHasItsAddressesBackWhenNoThirdNodeCanVouchForIt(t *testing.T) {
	eachSeed(t, 40, func(seed uint64) {
		s := afterAFailover(t, seed, 2+int(seed%2), 4)
		owner := s.owner(s.vips[0])
		others := s.without(owner)
		for range 2 {
			if len(others) > 1 {
				s.after(5*time.Second, stall.inflict(others[1]))
			}
			s.apart = [2]*simNode{owner, others[0]}
			s.run(2 * time.Second)
			for end := s.now.Add(time.Minute); s.now.Before(end); s.run(50 * time.Millisecond) {
				if s.cache[s.vips[0]] != owner.mac || s.owner(s.vips[0]) != owner {
					s.failf("%v has lost its address, or its client", owner)
				}
			}
			s.apart = [2]*simNode{}
			s.run(10 * time.Second)
			s.mustAgree()
		}
	})
}

// The questions that the nodes asked as they met again must not make them slow to believe each other's records.
func TestOwnersHaveTheirAddressesBackWhenNoNodeHearsAnother(t *testing.T) {
	eachSeed(t, 60, func(seed uint64) {
		s := afterAFailover(t, seed, 2+int(seed%4), 4)
		var owners []*simNode
		for _, vip := range s.vips {
			owners = append(owners, s.owner(vip))
		}
		for _, n := range s.nodes {
			n.lag = s.upTo(300 * time.Millisecond)
		}
		for range 3 {
			s.portsIsolated = true
			s.run(10 * time.Second)
			for i, vip := range s.vips {
				if got := s.owners(vip); !slices.Equal(got, owners[i:i+1]) || s.cache[vip] != owners[i].mac {
					s.failf("%s was on %v, and is on %v", vip, owners[i], got)
				}
			}
			s.portsIsolated = false
			s.run(time.Second + s.upTo(2*time.Second))
		}
	})
}

func TestWithdrawnAddressWaitsForALastOwnerThatIsSlow(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%3), 1)
		owner := s.owner(s.vips[0])
		restore := s.api.withdraw(s.vips[0])
		s.run(5 * time.Second)
		owner.lag = 2500 * time.Millisecond
		restore()
		s.run(10 * time.Second)
		if got := s.owner(s.vips[0]); got != owner {
			s.failf("it was on %v, and is on %v", owner, got)
		}
	})
}
