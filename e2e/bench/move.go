package main

import (
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func moveScenarios() []scenario {
	return []scenario{
		{name: "move/return", run: nodeReturns},
		{name: "move/partition", run: partitionHeals},
		{name: "move/local", run: addressFollowsPod},
	}
}

func nodeReturns(b *bench) {
	c := fairlead(b)
	c.returns(b.fewer(4)).report(b, "Harm: the old owner returns after a failover", "none")

	var h harm
	owner := c.settle()
	h.during(c, owner, func() {
		for range 20 {
			undo := pullCable(c, owner.Others()[0])
			randomPhase(time.Second)
			undo()
			randomPhase(time.Second)
		}
	})
	h.report(b, "Harm: another node's cable flaps 20 times", "none")
}

func (c *contender) returns(runs int) (h harm) {
	for range runs {
		first := c.settle()
		undo := powerOff.inflict(c, first)
		h.during(c, c.WaitOwner(c.web, first.Others()...), undo)
	}
	return h
}

func partitionHeals(b *bench) {
	c := fairlead(b)
	neighbour := c.AddHost("neighbour")
	c.LAN.Plug(neighbour, 101)
	clients := []*lab.Host{c.Client, neighbour}
	var oneAnswerer, cachesRight samples
	for range b.fewer(2) {
		first := c.settle()
		// Each side still reaches the gateway, and only one the API server, so each has good reason to answer.
		undo := c.LAN.Partition(append(lab.Hosts(first), c.Client),
			append(lab.Hosts(first.Others()...), neighbour, c.Control))
		for _, client := range clients {
			client.IP("neighbour flush dev eth0")
			client.Fetch(c.web)
		}
		meter, wire := c.MeterSilence(c.web), c.LAN.Capture()
		randomPhase(c.cycle)
		began := time.Now()
		undo()
		winner, since := c.cachesSettle(clients)
		cachesRight.add(since.Sub(began))
		c.Keeps(time.Second, c.web, winner)
		meter.Stop()
		wire.Stop()
		oneAnswerer.add(lastRivalAnswers(wire, c.web, winner, began)...)
	}
	b.times("A partition heals, to the loser's last answer", "3000 ms", oneAnswerer)
	b.times("A partition heals, to both sides' caches pointing to the winner", "3000 ms", cachesRight)
}

func lastRivalAnswers(wire *lab.Capture, s *lab.Service, winner *lab.Node, began time.Time) (took []time.Duration) {
	for _, addr := range s.Addresses() {
		var last time.Duration
		byLoser := func(f lab.Frame) bool { return f.Kind == lab.Answer && f.Address == addr && f.At != winner.MAC }
		for _, f := range wire.Frames(byLoser) {
			last = max(last, f.Time.Sub(began))
		}
		took = append(took, last)
	}
	return took
}

func addressFollowsPod(b *bench) {
	c := fairlead(b)
	from := c.Nodes[0]
	local := c.Service("local", lab.Local(c.Nodes...)) // makes every pod now, and not while the clock runs
	local.SetEndpoints(lab.Ready(from))
	c.WaitOwner(local, from)
	meter := c.MeterSilence(local)
	for _, how := range []string{"moves", "is rolled"} {
		var followed, unanswered samples
		for run := range b.runs {
			to := from.Others()[run%2]
			endpoints := []lab.Endpoint{lab.Ready(to)}
			if how == "is rolled" {
				endpoints = append(endpoints, lab.Terminating(from))
			}
			c.WaitWatched(from.NIC)
			wire, began := c.LAN.Capture(), time.Now()
			local.SetEndpoints(endpoints...)
			followed.add(timesTo(wire, local, began, "a claim",
				func(f lab.Frame) bool { return f.Kind == lab.Announcement && f.At == to.MAC })...)
			wire.Stop()
			from = c.WaitOwner(local, to)
			unanswered.add(meter.Lap()...)
		}
		b.times("Local policy: the pod "+how+", to the new node's claim", "500 ms", followed)
		b.times("Unanswered: the pod "+how, "no question missed", unanswered)
	}
}

// cachesSettle returns the node that the clients' caches come to stay on, and since when they have. While two owners
// contest an address, the caches can agree on either for a moment.
func (c *contender) cachesSettle(clients []*lab.Host) (node *lab.Node, since time.Time) {
	const stays = 3 * time.Second
	addresses := c.web.Addresses()
	for began := time.Now(); node == nil || time.Since(since) < stays; time.Sleep(20 * time.Millisecond) {
		var cached []*lab.Node
		for _, addr := range addresses {
			for _, client := range clients {
				cached = append(cached, client.CachedNode(addr))
			}
		}
		if cached = slices.Compact(cached); len(cached) > 1 {
			node = nil
		} else if cached[0] != node {
			node, since = cached[0], time.Now()
		}
		if time.Since(began) > lab.Patience {
			break // the caller finds that no node keeps the address
		}
	}
	return node, since
}
