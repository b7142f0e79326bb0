package election_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

func TestAddressIsLeftToMetalLBsRecordWhileSpeakersStart(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := newSim(t, seed, 3, 1)
		old, vip := s.nodes[0], s.vips[0]
		// Its MetalLB is too busy to answer.
		old.speakerless = true
		s.api.editPlan(vip, func(plan *election.Plan) {
			plan.Records = []election.Record{{Node: old.name, ID: "metallb"}}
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
