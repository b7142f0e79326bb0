package election_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

// load is what a cluster costs. Rates are for a second.
type load struct {
	// sent is by the average node at rest, and busiest by the one that sends most. heard is by the average node.
	sent, busiest, heard float64
	// restWrites and failoverWrites count the records written and deleted, at rest and when a node dies with its share.
	restWrites, failoverWrites, share int
}

// loadOf gives a running cluster its addresses, lets it rest, and then powers off the owner of the first.
func loadOf(t testing.TB, nodes, addresses int) load {
	const period = 30 * time.Second // of the steady announcements
	s := settled(t, 1, nodes, 0)
	for range addresses {
		s.addAddress(election.DeferToStrangers)
	}
	s.run(25 * time.Second)
	s.mustAgree()

	for _, n := range s.nodes {
		n.sent, n.heard = 0, 0
	}
	s.api.writes = 0
	s.run(period)
	l := load{restWrites: s.api.writes}
	for _, n := range s.nodes {
		l.sent += float64(n.sent) / period.Seconds() / float64(nodes)
		l.heard += float64(n.heard) / period.Seconds() / float64(nodes)
		l.busiest = max(l.busiest, float64(n.sent)/period.Seconds())
	}

	victim := s.owner(s.vips[0])
	l.share = len(victim.owned)
	victim.powerOff()
	s.run(2 * time.Second)
	s.mustAgree()
	l.failoverWrites = s.api.writes - l.restWrites
	return l
}

func TestLoadDoesNotGrowWithNodesTimesAddresses(t *testing.T) {
	t.Parallel()
	for _, size := range [][2]int{{5, 40}, {5, 160}, {20, 40}, {20, 160}} {
		nodes, addresses := size[0], size[1]
		l := loadOf(t, nodes, addresses)
		// A node probes two owners and its own successor, and asks two of them a question a second, and everyone one in
		// two seconds. An address is announced and asked for once in 30 s.
		const echoes, questions = 3 * 17, 2 + 1 + 1
		steady := 2 * float64(addresses) / 30
		if l.sent > echoes+questions+steady/float64(nodes) || l.heard > questions+2+steady+float64(nodes) {
			t.Errorf("%d nodes, %d addresses: a node sends %.0f frames a second and hears %.0f",
				nodes, addresses, l.sent, l.heard)
		}
		if l.restWrites > 0 || l.failoverWrites > 2*l.share {
			t.Errorf("%d nodes, %d addresses: %d writes at rest, and %d to move %d addresses",
				nodes, addresses, l.restWrites, l.failoverWrites, l.share)
		}
	}
}

// BenchmarkLoad reports counts on the simulator's clock, which do not depend on the machine.
func BenchmarkLoad(b *testing.B) {
	for _, size := range [][2]int{{20, 1000}, {200, 200}, {200, 1000}} {
		b.Run(fmt.Sprintf("%d-nodes/%d-addresses", size[0], size[1]), func(b *testing.B) {
			var l load
			for b.Loop() {
				l = loadOf(b, size[0], size[1])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(l.sent, "sent/s")
			b.ReportMetric(l.busiest, "busiest-sent/s")
			b.ReportMetric(l.heard, "heard/s")
			b.ReportMetric(float64(l.restWrites), "writes-at-rest")
			b.ReportMetric(float64(l.failoverWrites)/float64(l.share), "writes/moved-address")
		})
	}
}

// A Tick that went through every address could run for long enough to be taken for a stall.
func TestOneTickTakesOverOnlySoManyAddresses(t *testing.T) {
	t.Parallel()
	s := settled(t, 1, 2, 0)
	for range 3000 {
		vip := s.addAddress(election.WarnOfStrangers)
		s.api.setTiers(vip, func(n *simNode) int { return slices.Index(s.nodes, n) })
	}
	s.run(25 * time.Second)
	successor := s.nodes[1]
	s.nodes[0].powerOff()
	s.within(255*time.Millisecond, "failover", func() bool { return len(successor.owned) == len(s.vips) })
	if successor.mostChanges > 1000 {
		s.failf("one Tick changed %d addresses", successor.mostChanges)
	}
}

func TestOneOfTwoNodesProbesForBoth(t *testing.T) {
	eachSeed(t, 5, func(seed uint64) {
		s := settled(t, seed, 3, 20)
		s.frames = 0
		if s.run(time.Minute); s.frames > 60*130 {
			s.failf("the LAN carries %d frames a second at rest", s.frames/60)
		}
	})
}

func TestOptionsSetThePaceOfProbesAndClaims(t *testing.T) {
	const interval, misses, rate = 100 * time.Millisecond, 40, 50
	eachSeed(t, 4, func(seed uint64) {
		s := newSim(t, seed, 2, 0)
		s.options.ProbeInterval, s.options.RetryInterval = interval, interval
		s.options.ProbeMisses, s.options.Rate = misses, rate
		owner, other := s.boot().nodes[0], s.nodes[1]
		for range 2 * rate {
			vip := s.addAddress(election.WarnOfStrangers)
			s.api.setTiers(vip, func(n *simNode) int { return slices.Index(s.nodes, n) })
		}
		s.run(2 * time.Minute)
		s.echoes = 0
		// One node probes for both.
		if s.run(100 * interval); s.echoes < 99 || s.echoes > 101 {
			s.failf("%d echoes in 100 intervals", s.echoes)
		}
		s.moves, other.originated = nil, lastSecond{}
		owner.powerOff()
		s.run((misses - 1) * interval)
		s.mustNotHaveMoved()
		s.within(10*time.Second, "failover", s.servedElsewhere(owner))
		if peak := other.originated.peak; peak > rate || peak < rate/2 {
			s.failf("it sent at most %d frames in a second, at a rate of %d", peak, rate)
		}
	})
}

// While a change of settings rolls out, a node must not wait for probes that come less often than its rounds.
func TestSlowerProbesOfAPeerAreNotCountedOn(t *testing.T) {
	eachSeed(t, 2, func(seed uint64) {
		s := settled(t, seed, 2, 8)
		s.options.ProbeInterval, s.options.RetryInterval = 10*time.Millisecond, 5*time.Millisecond
		fast := s.nodes[seed%2]
		repair := upgrade.inflict(fast)
		repair()
		s.run(30 * time.Second)
		fast.originated = lastSecond{}
		if s.run(10 * time.Second); fast.originated.peak > 6 {
			s.failf("it sent %d questions in a second, as after missed probes", fast.originated.peak)
		}
		s.mustNotHaveMoved()
	})
}
