package election_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestAddressIsLeftToMetalLBsRecordWhileSpeakersStart(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := newSim(t, seed, 3, 1)
		old, vip := s.nodes[0], s.vips[0]
		// Its MetalLB is too busy to answer.
		old.speakerless = true
		s.api.editPlan(vip, func(plan *election.Plan) {
			plan.Records = []election.Record{{Node: old.name, ID: "metallb", ByMetalLB: true}}
		})
		for _, n := range s.nodes {
			n.startSpeaker()
		}
		s.run(50 * time.Second)
		for _, n := range s.nodes {
			if n.owned[vip] {
				s.failf("%s has taken the address", n.name)
			}
		}
		s.within(20*time.Second, "the claim", func() bool { return s.disagreement() == nil })
	})
}

// A busy MetalLB misses a query, and a speaker elsewhere claims. The speaker beside MetalLB follows that claim, and
// then the claimant yields to MetalLB's answers. Each of the two now takes the other for the owner.
func TestNoAddressIsLeftWithoutAnOwnerWhenMetalLBStops(t *testing.T) {
	eachSeed(t, 100, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%3), 6)
		for _, n := range s.nodes {
			n.metalLB = map[netip.Addr]bool{}
			s.after(s.upTo(3*time.Second), n.startSpeaker)
		}
		for _, vip := range s.vips {
			old := s.nodes[s.rng.IntN(len(s.nodes))]
			s.after(s.upTo(4*time.Second), func() {
				old.metalLB[vip] = true
				s.transmit(old, frame.Frame{Kind: frame.Announcement, Src: old.mac, Address: vip, MAC: old.mac})
			})
		}
		s.run(10*time.Second + s.upTo(10*time.Second))
		for _, n := range s.nodes {
			n.metalLB = nil
		}
		s.within(4*time.Second, "an owner for each address", func() bool {
			return !slices.ContainsFunc(s.vips, func(vip netip.Addr) bool { return len(s.owners(vip)) != 1 })
		})
	})
}

// The last answer to a query comes from a MAC that no Speaker lists, and one does by the time that the query ends.
func TestAnAnswerCountsIfItsSenderBecomesKnownDuringTheQuery(t *testing.T) {
	eachSeed(t, 100, func(seed uint64) {
		s := newSim(t, seed, 3, 3)
		old := s.nodes[0]
		old.speakerless, old.metalLB = true, map[netip.Addr]bool{}
		for _, vip := range s.vips {
			old.metalLB[vip] = true
		}
		for _, n := range s.nodes[1:] {
			n.startSpeaker()
		}
		s.run(6*time.Second + s.upTo(time.Second))
		old.speakerless = false
		old.startSpeaker()
		for range 100 {
			s.run(20 * time.Millisecond)
			for _, vip := range s.vips {
				if s.nodes[1].owned[vip] || s.nodes[2].owned[vip] {
					s.failf("%s has been taken from the node that answers for it", vip)
				}
			}
		}
	})
}

// mustLeaveTo runs for a while, and fails if any other node than one takes an address.
func (s *sim) mustLeaveTo(owner *simNode, duration time.Duration) {
	s.run(duration)
	for _, m := range s.moves {
		if m.node != owner {
			s.failf("%s has taken %s from %s", m.node.name, m.Address, owner.name)
		}
	}
}

// A starting speaker writes its Speaker before it takes its Lease, and on a busy node that takes a while.
func TestMetalLBsRecordHoldsUntilTheSpeakerBesideItRuns(t *testing.T) {
	eachSeed(t, 20, func(seed uint64) {
		s := newSim(t, seed, 3, 2)
		old := s.nodes[0]
		for _, vip := range s.vips {
			s.api.editPlan(vip, func(plan *election.Plan) {
				plan.Records = []election.Record{{Node: old.name, ID: "metallb", ByMetalLB: true}}
			})
		}
		for _, n := range s.nodes[1:] {
			s.after(s.upTo(2*time.Second), n.startSpeaker)
		}
		s.run(s.upTo(4 * time.Second))
		s.api.editNode(0, func(v *view.Node) { v.Speaker = old.speaker() })
		s.run(s.upTo(2 * time.Second))
		old.startSpeaker()
		s.mustLeaveTo(old, 10*time.Second)
		s.within(time.Second, "agreement", func() bool { return s.disagreement() == nil })
	})
}

// Before v0.14 MetalLB writes no records, so only its earlier answers speak for it.
func TestMetalLBThatWasHeardMayMissQueries(t *testing.T) {
	eachSeed(t, 40, func(seed uint64) {
		s := newSim(t, seed, 3, 4)
		old, answered := s.nodes[0], map[netip.Addr]bool{}
		for _, vip := range s.vips {
			answered[vip] = true
		}
		old.metalLB = answered
		for _, n := range s.nodes[1:] {
			n.startSpeaker()
		}
		s.after(6*time.Second+s.upTo(3*time.Second), old.startSpeaker)
		s.run(time.Second + s.upTo(7*time.Second))
		old.metalLB = nil
		s.run(s.upTo(1500 * time.Millisecond))
		old.metalLB = answered
		s.mustLeaveTo(old, 15*time.Second)
	})
}

func TestAddressIsClaimedSoonAfterMetalLBStopsOnANodeWithoutASpeaker(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := newSim(t, seed, 3, 1)
		old := s.nodes[0]
		old.speakerless, old.metalLB = true, map[netip.Addr]bool{s.vips[0]: true}
		for _, n := range s.nodes {
			n.startSpeaker()
		}
		s.mustLeaveTo(old, 10*time.Second)
		old.metalLB = nil
		s.within(6*time.Second, "the claim", func() bool { return len(s.owners(s.vips[0])) == 1 })
	})
}
