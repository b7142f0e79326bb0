package election_test

import (
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

func TestLineupForetellsTheOwnerAndItsSuccessor(t *testing.T) {
	eachSeed(t, 20, func(seed uint64) {
		s := settled(t, seed, 3+int(seed%4), 0)
		vip := s.addAddress(election.WarnOfStrangers)
		s.run(5 * time.Second)
		candidates, owner := s.api.plans[vip].Candidates, s.owner(vip)
		if first := election.Lineup(candidates, "", vip)[0].Node; first != owner.name {
			s.failf("%s was first in line, and %s took the vacant address", first, owner.name)
		}
		lineup := election.Lineup(candidates, owner.name, vip)
		owner.powerOff()
		s.within(time.Second, "failover", s.servedElsewhere(owner))
		if successor := s.owner(vip).name; lineup[0].Node != owner.name || lineup[1].Node != successor {
			s.failf("the lineup was %v, and %s succeeded %s", lineup, successor, owner.name)
		}
	})
}
