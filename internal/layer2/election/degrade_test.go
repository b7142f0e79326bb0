package election_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var printerMAC = view.MAC{2, 0xee, 0, 0, 0, 9}

func (s *sim) reported(vip netip.Addr) bool {
	conflict := view.Conflict{Address: vip, MAC: printerMAC, Link: simLink}
	return slices.ContainsFunc(s.nodes, func(n *simNode) bool {
		return n.machine != nil && slices.Contains(n.machine.Conflicts(), conflict)
	})
}

func TestFirstOwnerIsMetalLBs(t *testing.T) {
	for vip, want := range map[string]string{"192.0.2.10": "node-c", "192.0.2.11": "node-a", "2001:db8::10": "node-b"} {
		s := newSim(t, 1, 3, 1)
		for i, name := range []string{"node-a", "node-b", "node-c"} {
			s.nodes[i].name, s.api.nodes[i].Name = name, name
		}
		s.api.editPlan(s.vips[0], func(plan *election.Plan) {
			plan.HashKey = netip.MustParseAddr(vip)
			plan.Candidates = []placement.Candidate{
				{Node: "node-a", Link: simLink},
				{Node: "node-b", Link: simLink},
				{Node: "node-c", Link: simLink},
			}
		})
		if got := s.boot().owner(s.vips[0]).name; got != want {
			t.Errorf("%s went to %s, want %s", vip, got, want)
		}
	}
}

func TestNewAddressIsNeverTakenFromAStranger(t *testing.T) {
	eachSeed(t, 12, func(seed uint64) {
		s := settled(t, seed, 1+int(seed%4), 1)
		vip := s.addAddress(election.DeferToStrangers)
		s.strangers[vip] = printerMAC
		s.within(time.Second, "the report", func() bool { return s.reported(vip) })
		s.run(10 * time.Second)
		s.loss = 0.05
		s.run(time.Minute)
		s.mustNotHaveMoved()
		s.loss = 0
		delete(s.strangers, vip)
		s.within(5*time.Second, "the claim", func() bool { return s.disagreement() == nil && !s.reported(vip) })
	})
}

func TestStrangerOnAnAddressInServiceOnlyWarns(t *testing.T) {
	eachSeed(t, 6, func(seed uint64) {
		s := settled(t, seed, 3, 1)
		vip := s.vips[0]
		s.strangers[vip] = printerMAC
		s.within(time.Minute, "the report", func() bool { return s.reported(vip) })
		s.mustNotHaveMoved()
		owner := s.owner(vip)
		owner.powerOff()
		s.within(255*time.Millisecond, "failover", s.servedElsewhere(owner))
		s.within(time.Minute, "the new owner's report", func() bool { return s.reported(vip) })
		delete(s.strangers, vip)
		s.within(time.Minute, "the report's end", func() bool { return !s.reported(vip) })
	})
}

func TestStrangerThatWasMetBeforeAClaimIsForgottenOnceItHasGone(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := settled(t, seed, 3, 1)
		vip := s.addAddress(election.WarnOfStrangers)
		s.strangers[vip] = printerMAC
		s.within(time.Second, "the claim", func() bool { return len(s.owners(vip)) == 1 })
		if s.run(time.Second); s.reported(vip) {
			s.failf("it was reported before a Speaker could have listed its MAC")
		}
		s.within(3*time.Second, "the report", func() bool { return s.reported(vip) })
		delete(s.strangers, vip)
		s.within(time.Minute, "the report's end", func() bool { return !s.reported(vip) })
	})
}

func TestPoolCanIgnoreStrangers(t *testing.T) {
	s := settled(t, 1, 2, 1)
	vip := s.addAddress(election.IgnoreStrangers)
	s.strangers[vip] = printerMAC
	s.run(time.Minute)
	s.mustAgree()
	if s.reported(vip) {
		s.failf("it was reported")
	}
}

func TestAddressIsLeftToANodeThatStillRunsMetalLB(t *testing.T) {
	eachSeed(t, 4, func(seed uint64) {
		s := newSim(t, seed, 3, 1)
		old, vip := s.nodes[0], s.vips[0]
		old.speakerless, old.table = true, map[netip.Addr]view.MAC{vip: old.mac}
		for _, n := range s.nodes {
			n.startSpeaker()
		}
		s.run(time.Minute)
		s.mustNotHaveMoved()
		if conflicts := s.nodes[1].machine.Conflicts(); len(conflicts) > 0 {
			s.failf("the node is taken for a stranger: %v", conflicts)
		}
		old.table = nil
		s.within(time.Second, "the claim", func() bool { return s.disagreement() == nil })
	})
}

func TestNodesThatDropICMPFailOverMoreSlowly(t *testing.T) {
	eachSeed(t, 8, func(seed uint64) {
		s := newSim(t, seed, 2+int(seed%2), 3)
		if seed%4 < 2 {
			s.boot()
		}
		for _, n := range s.nodes {
			n.dropsICMP = true
		}
		s.boot().run(time.Minute)
		s.mustNotHaveMoved()
		owner := s.owner(s.vips[0])
		if !owner.warns(liveness.EchoDropped) {
			s.failf("no warning: %v", owner.machine.Warnings())
		}
		owner.powerOff()
		s.within(1100*time.Millisecond, "failover", s.servedElsewhere(owner))
	})
}

// Where the wire cannot be trusted there is still one owner, a warning, and failover when a Lease runs out.
func TestLeasesDecideWhenTheWireCannot(t *testing.T) {
	eachSeed(t, 24, func(seed uint64) {
		s, warning := newSim(t, seed, 2+int(seed/4%3), 4), liveness.PeersUnheard
		switch seed % 4 {
		case 0:
			s.portsIsolated = true
		case 1:
			s.boot().portsIsolated = true
			s.run(20 * time.Second)
		case 2:
			warning = liveness.DuplicateMAC
			for _, n := range s.nodes {
				n.mac = s.nodes[0].mac
			}
			clear(s.byMAC)
		case 3:
			warning = ""
			for _, vip := range s.vips {
				s.api.editPlan(vip, func(plan *election.Plan) { plan.KernelsAnswer = true })
			}
		}
		s.boot().run(time.Minute)
		s.mustNotHaveMoved()
		s.addAddress(election.DeferToStrangers)
		s.run(10 * time.Second)
		s.mustAgree()
		if len(s.moves) != 1 {
			s.failf("a new address changed hands: %v", s.moves)
		}
		owner := s.owner(s.vips[0])
		if warning != "" && !owner.warns(warning) {
			s.failf("no %s warning: %v", warning, owner.machine.Warnings())
		}
		owner.powerOff()
		s.within(s.options.LeaseDuration+2*time.Second, "failover", func() bool { return s.disagreement() == nil })
	})
}

func TestNodeOnAnotherNetworkIsWarnedOfOnlyWhileItIsACandidate(t *testing.T) {
	s := newSim(t, 1, 3, 1)
	s.api.onLAN, s.nodes[2].side = false, 1
	for _, n := range s.nodes {
		n.startSpeaker()
	}
	s.within(
		time.Minute,
		"the warning",
		func() bool { return s.nodes[0].machine != nil && s.nodes[0].warns(liveness.PeersUnheard) },
	)
	s.api.setTiers(s.vips[0], func(n *simNode) int { return []int{0, noCandidate}[n.side] })
	s.within(time.Minute, "its end", func() bool {
		return !s.nodes[0].warns(liveness.PeersUnheard) && !s.nodes[1].warns(liveness.PeersUnheard)
	})
}
