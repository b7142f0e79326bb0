package election_test

import (
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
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
