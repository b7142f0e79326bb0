package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// A disturbance may move an address while its owner lives on.
type disturbance struct {
	id, name, goal string
	happen         func(c *contender, owner *lab.Node)
}

func offTheWireFor(period time.Duration) func(*contender, *lab.Node) {
	return func(_ *contender, owner *lab.Node) { owner.BlockFor(period) }
}

var disturbances = []disturbance{
	{"stall-1.5s", "owner off the wire for 1.5 s", "none broken", offTheWireFor(1500 * time.Millisecond)},
	{"stall-2.3s", "owner off the wire for 2.3 s", "none broken", offTheWireFor(2300 * time.Millisecond)},
	// By then the owner is taken for dead.
	{"stall-5s", "owner off the wire for 5 s", "", offTheWireFor(5 * time.Second)},
	{"not-ready", "owner's Node NotReady for 3 s", "none broken", func(_ *contender, owner *lab.Node) {
		owner.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
		time.Sleep(3 * time.Second)
		owner.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
	}},
}

func handOverScenarios(s settings) (all []scenario) {
	add := func(prefix, suffix string, start func(*bench) *contender) {
		for _, d := range disturbances {
			all = append(all, scenario{name: prefix + d.id, run: func(b *bench) {
				c := start(b)
				c.disturbed(d, b.fewer(4)).report(b, "Harm: "+d.name+suffix, c.goal(d.goal))
			}})
		}
		all = append(all, scenario{name: prefix + "local-roll", run: func(b *bench) {
			c := start(b)
			figure := "Harm: a Local Service's pod is rolled to another node" + suffix
			c.rolls(b.fewer(4)).report(b, figure, c.goal("none broken"))
		}})
	}
	add("handover/", "", func(b *bench) *contender { return fairlead(b) })
	if s.metalLB != "" {
		add("metallb/handover/", ", MetalLB", metalLB)
	}
	return append(all,
		scenario{name: "handover/dead-owner", run: resetsAfterDeath},
		scenario{name: "handover/packet-cost", alone: true, run: packetCost},
		scenario{name: "handover/passed-packet-cost", alone: true, run: passedPacketCost},
	)
}

// toTraffic counts the harm that an event does to chattering and idle connections, and to transfers.
func (h *harm) toTraffic(c *contender, s *lab.Service, owner *lab.Node, event func()) {
	traffic, wire := c.Client.OpenTraffic(s), c.lan.Capture()
	defer traffic.Close()
	defer wire.Stop()
	event()
	h.runs, h.opened, h.broken = h.runs+1, h.opened+traffic.Count(), h.broken+len(traffic.Wake().Broken())
	h.moved += min(1, moves(wire, s, owner))
}

func (c *contender) disturbed(d disturbance, runs int) (h harm) {
	for range runs {
		owner := c.settle()
		h.toTraffic(c, c.web, owner, func() {
			randomPhase(c.cycle)
			d.happen(c, owner)
			c.settle()
		})
	}
	return h
}

// rolls starts a pod on the next node and has the old one terminate, which goes on serving.
func (c *contender) rolls(runs int) (h harm) {
	c.settle()
	local := c.Service("local", lab.Local(c.Nodes[0]))
	for run := range runs {
		old, next := c.Nodes[run%len(c.Nodes)], c.Nodes[(run+1)%len(c.Nodes)]
		local.SetEndpoints(lab.Ready(old))
		c.WaitOwner(local, old)
		h.toTraffic(c, local, old, func() {
			local.SetEndpoints(lab.Terminating(old), lab.Ready(next))
			time.Sleep(3 * time.Second)
		})
	}
	return h
}

func resetsAfterDeath(b *bench) {
	c := fairlead(b)
	var took samples
	for range b.fewer(4) {
		owner := c.settle()
		connections := c.Client.Dial(c.web)
		randomPhase(c.cycle)
		began := time.Now()
		owner.PowerOff()
		if survived := connections.Count() - len(connections.Broken()); survived > 0 {
			b.Fatalf("%d connections outlived their node", survived)
		}
		took.add(time.Since(began))
		owner.PowerOn()
	}
	b.times("Owner powered off, to the reset of the last of its connections", "3000 ms", took)
}
