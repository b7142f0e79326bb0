package main

import (
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// An absence takes the owner's daemon away for a while, and brings it back.
type absence struct {
	id, name, goal string
	slower         int // than an outage
	happen         func(c *contender, owner *lab.Node)
}

func stoppedFor(period time.Duration) func(*contender, *lab.Node) {
	return func(c *contender, owner *lab.Node) {
		c.daemons[owner].Stop()
		time.Sleep(period)
		c.start(owner)
	}
}

const stall = 7 * time.Second

var (
	sigterm = absence{"sigterm", "owner's speaker gets SIGTERM, back after 2 s", "300 ms", 2,
		stoppedFor(2 * time.Second)}
	absences = []absence{
		sigterm,
		{"sigterm-30s", "owner's speaker gets SIGTERM, back after 30 s", "300 ms", 10, stoppedFor(30 * time.Second)},
		{"rolling", "all speakers restart in turn", "300 ms", 4, func(c *contender, _ *lab.Node) {
			for _, node := range c.Nodes {
				stoppedFor(0)(c, node)
			}
		}},
		{"kill", "owner's speaker killed, back after 7 s", "3000 ms", 2, func(c *contender, owner *lab.Node) {
			c.daemons[owner].Kill()
			time.Sleep(stall)
			c.start(owner)
		}},
		{"freeze", "owner's speaker frozen for 7 s", "3000 ms", 2, func(c *contender, owner *lab.Node) {
			c.daemons[owner].Freeze()
			time.Sleep(stall)
			c.daemons[owner].Thaw()
		}},
	}
)

func restartScenarios() (all []scenario) {
	for _, a := range absences {
		all = append(all, scenario{name: "restart/" + a.id, run: func(b *bench) {
			unanswered, harm := fairlead(b).absent(a, b.fewer(a.slower))
			b.times("Unanswered: "+a.name, a.goal, unanswered)
			harm.report(b, "Harm: "+a.name, "none")
		}})
	}
	return append(all,
		scenario{name: "restart/stays-dead", run: speakerStaysDead},
		scenario{name: "restart/one-node", run: oneNode},
	)
}

// harm adds up what should not happen over some runs.
type harm struct{ runs, opened, broken, moved int }

func (h harm) report(b *bench, figure, goal string) {
	b.note(figure, goal, h.runs, "%d of %d connections broken, %d runs with a move", h.broken, h.opened, h.moved)
}

// during counts the harm that an event does.
func (h *harm) during(c *contender, owner *lab.Node, event func()) {
	conn, wire := c.Client.Dial(c.web), c.lan.Capture()
	defer conn.Close()
	defer wire.Stop()
	event()
	c.settle()
	h.runs, h.opened, h.broken = h.runs+1, h.opened+conn.Count(), h.broken+len(conn.Broken())
	h.moved += min(1, moves(wire, c.web, owner))
}

func (c *contender) absent(a absence, runs int) (unanswered samples, h harm) {
	for range runs {
		owner := c.settle()
		meter := c.MeterSilence(c.web)
		h.during(c, owner, func() {
			randomPhase(c.cycle)
			a.happen(c, owner)
		})
		unanswered.add(meter.Lap()...)
		meter.Stop()
	}
	return unanswered, h
}

// The default Lease is renewed every third of its 15 s.
const leaseCycle = 5 * time.Second

func speakerStaysDead(b *bench) {
	c := fairlead(b)
	var took samples
	for range b.fewer(4) {
		owner := c.settle()
		wire := c.lan.Capture()
		randomPhase(leaseCycle)
		began := time.Now()
		owner.Speaker.Kill()
		took.add(timesTo(wire, c.web, began, "another node's claim", func(f lab.Frame) bool {
			return f.Kind == lab.Announcement && f.At != owner.MAC
		})...)
		wire.Stop()
		c.start(owner)
	}
	b.times("Owner's speaker killed for good, to the move", "", took)
}

func oneNode(b *bench) {
	c := fairlead(b, lab.Nodes(1))
	node, meter := c.Nodes[0], c.MeterSilence(c.web)
	var restarts, recreations samples
	var h harm
	for range b.runs {
		h.during(c, node, func() {
			node.Speaker.Stop()
			wire, began := c.lan.Capture(), time.Now()
			defer wire.Stop()
			c.start(node)
			restarts.add(timesTo(wire, c.web, began, "an answer",
				func(f lab.Frame) bool { return f.Kind == lab.Answer })...)
		})
	}
	meter.Lap()
	for range b.runs {
		randomPhase(c.cycle)
		node.Recreate()
		node.AddRoutes()
		recreations.add(meter.Lap()...)
	}
	b.times("One node: a new speaker's start, to its first answer", "1000 ms", restarts)
	h.report(b, "Harm: the only speaker restarts", "none")
	b.times("Unanswered: the only node's interface is recreated", "2000 ms", recreations)
}
