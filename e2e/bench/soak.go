package main

import (
	"fmt"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func soakScenarios() []scenario {
	return []scenario{
		{name: "soak/loss", run: underLoss},
		{name: "soak/api-down", run: func(b *bench) {
			down := b.soak * 3 / 10
			endure(b, fmt.Sprintf("API server down for %v, then back", down), func(c *contender) {
				c.API.Stop()
				time.Sleep(down)
				c.API.Start()
				time.Sleep(down / 4)
			})
		}},
		{name: "soak/load", alone: true, run: func(b *bench) {
			endure(b, fmt.Sprintf("every core saturated for %v", b.soak/10), func(c *contender) {
				defer c.Saturate()()
				time.Sleep(b.soak / 10)
			})
		}},
		{name: "soak/fast", alone: true, run: fastUnderLoadAndLoss},
	}
}

// fastUnderLoadAndLoss shows what the false moves of the fastest documented setting cost.
func fastUnderLoadAndLoss(b *bench) {
	const percent = 5
	c := fairlead(b, fastFailover)
	owner := c.settle()
	connections, wire := c.Client.Dial(c.web), c.LAN.Capture()
	stopLoad, stopLoss := c.Saturate(), c.LAN.Lose(percent)
	time.Sleep(b.soak)
	stopLoad()
	stopLoss()
	wire.Stop()
	b.note(fmt.Sprintf("Harm: fast failover, every core saturated and %d%% of frames lost for %v", percent, b.soak),
		"none broken", 1, "%d of %d connections broken, %d moves",
		len(connections.Broken()), connections.Count(), moves(wire, c.web, owner))
}

func endure(b *bench, name string, event func(*contender)) {
	c := fairlead(b)
	owner := c.settle()
	meter := c.Client.MeterOutage(c.web)
	var h harm
	h.during(c, owner, func() { event(c) })
	h.report(b, "Harm: "+name, "none")
	b.times("Outage: "+name, "", samples{meter.Lap()})
}

// underLoss spreads Services over the nodes, since every node that owns one is watched, and can be wrongly accused.
func underLoss(b *bench) {
	const percent, services = 5, 12
	c := fairlead(b, lab.NoKubeProxy())
	owners := map[*lab.Service]*lab.Node{c.web: c.Owner(c.web)}
	for i := range services - 1 {
		s := c.Service(fmt.Sprint("web", i))
		owners[s] = c.Owner(s)
	}
	c.ready(owners[c.web])
	wire := c.LAN.Capture()
	undo := c.LAN.Lose(percent)
	time.Sleep(b.soak)
	wire.Stop()
	undo()
	total := 0
	for s, owner := range owners {
		total += moves(wire, s, owner)
	}
	b.note(fmt.Sprintf("Moves: %d%% of frames lost for %v, %d Services", percent, b.soak, services), "rare", 1,
		"%d in all, %.1f an hour for each Service", total, float64(total)/services/b.soak.Hours())
}
