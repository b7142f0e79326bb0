package election_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

// Dynamic ARP Inspection shuts a port, by default, at this many frames in a second.
const inspectionLimit = 15

func (s *sim) mustPassInspection(during func(), what string) {
	s.t.Helper()
	for _, n := range s.nodes {
		n.port.peak = 0
	}
	during()
	for _, n := range s.nodes {
		if n.port.peak >= inspectionLimit {
			s.failf("%s: %v sent %d ARP frames in a second", what, n, n.port.peak)
		}
	}
}

func newIPv4Sim(t *testing.T, seed uint64, nodes, addresses int) *sim {
	s := newSim(t, seed, nodes, 0)
	s.ipv4Only = true
	for range addresses {
		s.addAddress(election.WarnOfStrangers)
	}
	return s
}

func TestARPAtRestPassesInspection(t *testing.T) {
	eachSeed(t, 3, func(seed uint64) {
		s := newIPv4Sim(t, seed, 3, []int{3, 30, 300}[seed%3])
		for i, vip := range s.vips {
			s.api.setTiers(vip, func(n *simNode) int { return min(1, (i+slices.Index(s.nodes, n))%3) })
		}
		s.boot().mustPassInspection(func() { s.run(2 * time.Minute) }, "at rest")
	})
}

func TestFailoverOfOneAddressPassesInspection(t *testing.T) {
	eachSeed(t, 60, func(seed uint64) {
		s := newIPv4Sim(t, seed, 2+int(seed%4), 3)
		for i, vip := range s.vips {
			tier := func(n *simNode) int { return min(1, (slices.Index(s.nodes, n)+min(i, 1))%len(s.nodes)) }
			s.api.setTiers(vip, tier)
		}
		victim := s.boot().owner(s.vips[0])
		s.mustPassInspection(func() {
			victim.powerOff()
			s.within(255*time.Millisecond, "failover", s.servedElsewhere(victim))
			s.run(20 * time.Second)
		}, "in a failover")
	})
}

func TestLowestRateBoundsAllARPAndStillServes(t *testing.T) {
	eachSeed(t, 6, func(seed uint64) {
		s := newIPv4Sim(t, seed, 3, []int{10, 60}[seed%2])
		s.options.Rate = 10
		for _, n := range s.nodes {
			s.after(s.upTo(500*time.Millisecond), n.startSpeaker)
		}
		s.within(time.Minute, "the start", func() bool { return s.disagreement() == nil })
		s.run(3 * time.Minute) // the runs of announcements share the rate too
		s.mustRecover()
		victim := s.owner(s.vips[0])
		victim.powerOff()
		s.within(10*time.Second, "failover", s.servedElsewhere(victim))
		victim.powerOn()
		s.run(time.Minute)
		s.mustRecover()
	})
}

func TestAntiSpoofingChangesNothing(t *testing.T) {
	eachSeed(t, 8, func(seed uint64) {
		s := newIPv4Sim(t, seed, 2+int(seed%3), 4)
		s.antiSpoofing = true
		s.boot().run(time.Minute)
		for _, n := range s.nodes {
			if count := n.machine.StandingIn(); count > 0 {
				s.failf("%v stands in for %d addresses", n, count)
			}
		}
		s.after(3*time.Second, upgrade.inflict(s.owner(s.vips[0])))
		s.run(10 * time.Second)
		s.mustNotHaveMoved()
		s.mustAgree()
	})
}

func TestOwnerWhoseOwnAddressChangesKeepsItsServices(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%3), 4)
		owner := s.owner(s.vips[0])
		delete(s.byIP, owner.ip)
		owner.ip = netip.MustParseAddr("10.77.2.1")
		s.byIP[owner.ip] = owner
		owner.showNodes()
		// Its connection to the API server breaks, so the others learn the new address late.
		s.after(6*time.Second, lostAPI.inflict(owner))
		s.run(time.Minute)
		s.mustNotHaveMoved()
		s.mustAgree()
	})
}

func TestTwoOwnersDoNotLastWhereARPBetweenNodesIsSuppressed(t *testing.T) {
	eachSeed(t, 24, func(seed uint64) {
		s := settled(t, seed, 2+int(seed%3), 4)
		s.withARPCache()
		s.hidesAnnouncements = true
		s.after(time.Second+s.upTo(3*time.Second), blockedPort.inflict(s.owner(s.vips[0])))
		s.run(20 * time.Second)
		s.moves = nil
		s.run(2 * time.Minute)
		s.mustAgree()
		s.mustNotHaveMoved()
	})
}

// A host that drops ping cannot be told from an entry that has outlived its host, so the address waits for both.
func TestCacheEntryBlocksANewAddressUntilItGoes(t *testing.T) {
	eachSeed(t, 6, func(seed uint64) {
		s := settled(t, seed, 1+int(seed%3), 1)
		s.withARPCache()
		vip := s.addAddress(election.DeferToStrangers)
		s.arpCache[vip] = printerMAC
		s.run(5 * time.Minute)
		if s.mustNotHaveMoved(); !s.reported(vip) {
			s.failf("nobody says why the address waits")
		}
		delete(s.arpCache, vip)
		s.within(5*time.Second, "the claim", func() bool { return s.disagreement() == nil && !s.reported(vip) })
	})
}

func TestCacheEntryWithANodesMACBlocksNothing(t *testing.T) {
	eachSeed(t, 36, func(seed uint64) {
		s := settled(t, seed, 1+int(seed%3), 1)
		s.withARPCache()
		vip, cached := s.addAddress(election.DeferToStrangers), s.nodes[s.rng.IntN(len(s.nodes))]
		s.arpCache[vip] = cached.mac
		if seed%2 == 0 && len(s.nodes) > 1 {
			s.api.setTiers(vip, func(n *simNode) int { return map[bool]int{true: noCandidate}[n == cached] })
		}
		s.within(5*time.Second, "the claim", func() bool { return s.disagreement() == nil && !s.reported(vip) })
	})
}

func TestAtTheLowestRateAStartPassesInspection(t *testing.T) {
	eachSeed(t, 8, func(seed uint64) {
		s := newIPv4Sim(t, seed, 2+int(seed%4), 30)
		s.options.Rate = 10
		for _, n := range s.nodes {
			s.after(s.upTo(500*time.Millisecond), n.startSpeaker)
		}
		s.mustPassInspection(func() { s.run(2 * time.Minute) }, "at the start")
		s.mustAgree()
		s.mustPassInspection(func() {
			for _, n := range s.nodes {
				upgrade.inflict(n)()
				s.run(20 * time.Second)
			}
		}, "in an upgrade")
		s.mustPassInspection(func() {
			s.after(10*time.Second, powerCut.inflict(s.owner(s.vips[0])))
			s.addAddress(election.DeferToStrangers)
			s.run(2 * time.Minute)
		}, "in a failover")
		s.mustAgree()
	})
}
