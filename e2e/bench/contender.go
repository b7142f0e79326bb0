package main

import (
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// A contender is Fairlead or a rival, running in a lab and answering for one dual-stack Service.
type contender struct {
	*lab.Lab
	name string
	web  *lab.Service
	lan  *lab.LAN // that web's addresses are on
	// cycle is the longest period of its timers that a fault's phase matters to.
	cycle time.Duration
	// daemons are what it runs on each node, and controller what it runs besides, if anything.
	daemons    map[*lab.Node]*lab.Process
	controller *lab.Process
	// start starts a node's daemon, and waits until it has joined the others.
	start func(*lab.Node)
	// startAll starts the controller and every daemon, and does not wait.
	startAll func()
	// ready waits until it could deal with a fault of the node that owns web.
	ready func(owner *lab.Node)
}

const fairleadName = "Fairlead"

const secondPool = `apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: second}
spec: {autoAssign: false, addresses: [10.77.1.200/32, "fd77:1::200/128"]}
`

// fastFailover has the flags that the chart's value of that name gives.
var fastFailover = lab.SpeakerFlags("--probe-interval=12ms", "--probe-retry-interval=6ms")

// fairlead starts Fairlead with its default settings. In a lab with a second LAN, it serves on that.
func fairlead(b *bench, opts ...lab.Option) *contender {
	return fairleadIn(lab.New(b, append(opts, lab.NoRoles())...))
}

func fairleadIn(l *lab.Lab) *contender {
	c := installedFairlead(l)
	l.StartRoles()
	l.Apply(lab.DefaultPool)
	if l.SecondLAN == nil {
		c.web = l.Service("web")
	} else {
		l.Apply(secondPool)
		c.web, c.lan = l.Service("web", lab.FromPool("second")), l.SecondLAN
	}
	c.web.WaitReady()
	return c
}

// installedFairlead is Fairlead in a lab whose roles have not started.
func installedFairlead(l *lab.Lab) *contender {
	c := &contender{
		Lab: l, name: fairleadName, lan: l.LAN, cycle: time.Second,
		daemons: map[*lab.Node]*lab.Process{}, controller: l.Controller.Process,
	}
	for _, node := range l.Nodes {
		c.daemons[node] = node.Speaker.Process
	}
	c.start = func(node *lab.Node) {
		node.Speaker.Start()
		node.Speaker.WaitReady()
	}
	c.startAll = func() {
		l.Controller.Start()
		for _, node := range l.Nodes {
			node.Speaker.Start()
		}
	}
	c.ready = func(owner *lab.Node) { l.WaitWatched(owner.On(c.lan)) }
	return c
}

func (c *contender) killAll() {
	c.controller.Kill()
	for _, daemon := range c.daemons {
		daemon.Kill()
	}
}

// goal leaves out, for a rival, a goal that is Fairlead's.
func (c *contender) goal(text string) string {
	if c.name != fairleadName {
		return ""
	}
	return text
}

// settle waits until the last fault is over for every node, and returns the owner.
func (c *contender) settle() *lab.Node {
	c.WaitProxied(c.web)
	c.ready(c.Owner(c.web))
	return c.Owner(c.web)
}

// moves counts how often the capture shows one of a Service's addresses changing hands, from the owner that it had at
// first. It is that of the address that moved most.
func moves(wire *lab.Capture, s *lab.Service, first *lab.Node) (most int) {
	for _, addr := range s.Addresses() {
		count, holder := 0, first
		for _, node := range wire.Claimants(addr) {
			if node != holder {
				count, holder = count+1, node
			}
		}
		most = max(most, count)
	}
	return most
}

// timesTo waits for a frame about each of the Service's addresses, and returns how long after began each came.
func timesTo(wire *lab.Capture, s *lab.Service, began time.Time, what string,
	match func(lab.Frame) bool,
) (took []time.Duration) {
	for _, addr := range s.Addresses() {
		frame := wire.WaitFrame(what+" for "+addr.String(), func(f lab.Frame) bool {
			return f.Address == addr && f.Time.After(began) && match(f)
		})
		took = append(took, frame.Time.Sub(began))
	}
	return took
}
