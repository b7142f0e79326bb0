package main

import (
	"fmt"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// A fault strikes the owner of an address.
type fault struct {
	id, name  string
	secondLAN bool
	inflict   func(*contender, *lab.Node) (undo func())
}

var powerOff = fault{id: "power-off", name: "owner powered off",
	inflict: func(c *contender, node *lab.Node) func() {
		node.PowerOff()
		return func() {
			node.Boot()
			c.start(node)
		}
	}}

func pullCable(c *contender, node *lab.Node) func() {
	node.On(c.lan).PullCable()
	return node.On(c.lan).PlugCable
}

var faults = []fault{
	powerOff,
	{id: "cable", name: "owner's cable pulled", inflict: pullCable},
	{id: "second-cable", name: "owner's second cable pulled", secondLAN: true, inflict: pullCable},
	{id: "port", name: "owner's port blocked",
		inflict: func(_ *contender, node *lab.Node) func() { return node.Block() }},
}

func outageScenarios() (all []scenario) {
	for _, f := range faults {
		for _, nodes := range []int{3, 2} {
			for _, apiDown := range []bool{false, true} {
				name := fmt.Sprintf("outage/%s/%d-nodes", f.id, nodes)
				figure := fmt.Sprintf("Outage: %s, %d nodes", f.name, nodes)
				if apiDown {
					name, figure = name+"/api-down", figure+", API server down"
				}
				opts := []lab.Option{lab.K3s(), lab.Nodes(nodes)}
				if f.secondLAN {
					opts = append(opts, lab.SecondLAN())
				}
				all = append(all, scenario{name: name, run: func(b *bench) {
					b.times(figure, "median 200 ms, worst 300 ms", fairlead(b, opts...).outages(f, apiDown, b.runs))
				}})
			}
		}
	}
	return append(all,
		scenario{name: "outage/fast", run: func(b *bench) {
			b.times("Outage: owner powered off, 3 nodes, fast failover", "median 50 ms",
				fairlead(b, lab.K3s(), fastFailover).outages(powerOff, false, b.runs))
		}},
		scenario{name: "outage/no-icmp", run: outageWithoutICMP},
		scenario{name: "outage/no-gateway", run: outageWithoutGateway},
		scenario{name: "outage/isolated-nodes", run: outageOfIsolatedNodes},
	)
}

// outages strikes whichever node owns the Service, time after time.
func (c *contender) outages(f fault, apiDown bool, runs int) (outages samples) {
	for range runs {
		owner := c.settle()
		c.podsAwayFrom(owner)
		if apiDown {
			c.API.Stop()
		}
		meter := c.Client.MeterOutage(c.web)
		randomPhase(c.cycle)
		undo := f.inflict(c, owner)
		outages.add(meter.Lap()...)
		meter.Stop()
		c.WaitOwner(c.web, owner.Others()...)
		if apiDown {
			c.API.Start()
		}
		undo()
		if apiDown {
			c.restartKubeProxies()
		}
	}
	return outages
}

// restartKubeProxies spares the wait for their back-off after an outage of the API server, in which they would miss the
// next change of endpoints.
func (c *contender) restartKubeProxies() {
	for _, node := range c.Nodes {
		node.StopKubeProxy()
		node.StartKubeProxy()
	}
}

// kubeProxySync is longer than kube-proxy takes to follow a change of endpoints.
const kubeProxySync = 2 * time.Second

// podsAwayFrom leaves the Service a pod on every node but one, so that the meter's one flow shows the address moving
// and not the luck of its draw. The deadpods scenarios measure that.
func (c *contender) podsAwayFrom(victim *lab.Node) {
	if !c.HasPods() {
		return
	}
	var endpoints []lab.Endpoint
	for _, node := range victim.Others() {
		endpoints = append(endpoints, lab.Ready(node))
	}
	c.web.SetEndpoints(endpoints...)
	time.Sleep(kubeProxySync)
}

// degradedSettling stands in for WaitWatched where there are no echoes to wait for.
const degradedSettling = 15 * time.Second

func degraded(l *lab.Lab) *contender {
	c := fairleadIn(l)
	c.ready = func(*lab.Node) { time.Sleep(degradedSettling) }
	return c
}

func outageWithoutICMP(b *bench) {
	l := lab.New(b, lab.K3s(), lab.NoRoles())
	l.LAN.Drop("icmp type echo-request", "icmpv6 type echo-request")
	b.times("Outage: owner powered off, ICMP echo dropped", "", degraded(l).outages(powerOff, false, b.fewer(4)))
}

func outageWithoutGateway(b *bench) {
	l := lab.New(b, lab.K3s(), lab.Nodes(2), lab.NoRoles())
	l.Gateway.PullCable()
	b.times("Outage: owner powered off, 2 nodes and no gateway", "", fairleadIn(l).outages(powerOff, false, b.fewer(4)))
}

// outageOfIsolatedNodes has its pod on no node, since no overlay would work.
func outageOfIsolatedNodes(b *bench) {
	l := lab.New(b, lab.NoRoles())
	nodes := l.LAN.Ports(lab.Hosts(l.Nodes...)...)
	l.LAN.Drop("iifname " + nodes + " oifname " + nodes)
	b.times("Outage: owner powered off, nodes cannot hear each other", "",
		degraded(l).outages(powerOff, false, b.fewer(4)))
}
