package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// Three nodes have a pod each, and one is powered off. The lab has no controller manager, so its pod stays an endpoint,
// as it does for most of a minute in a real cluster.

const (
	newConnections = 60
	// connectLimit is the default of Go's HTTP client, among others.
	connectLimit = 30 * time.Second
	// A connection that takes this long has needed a retry.
	lateAfter = 900 * time.Millisecond

	// MetalLB's native mode has no BFD and no IPv6, so both contenders get the shortest hold time and IPv4.
	routedByThree = `{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: routed},
  spec: {addresses: [10.77.8.1-10.77.8.9]}}
---
{apiVersion: metallb.io/v1beta2, kind: BGPPeer, metadata: {name: router},
  spec: {myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, holdTime: 3s}}
`
)

func deadPodScenarios(s settings) []scenario {
	all := deadPodsOf("fairlead", func(b *bench) *contender {
		return installedFairlead(lab.New(b, lab.K3s(), lab.NoRoles()))
	})
	if s.metalLB != "" {
		all = append(all, deadPodsOf("metallb", func(b *bench) *contender {
			return installMetalLB(b, lab.New(b, lab.K3s(), lab.NoInstall()))
		})...)
	}
	return all
}

func deadPodsOf(id string, install func(*bench) *contender) []scenario {
	return []scenario{
		{name: "deadpods/layer2/" + id, run: func(b *bench) { install(b).deadPodsOnLayer2(b) }},
		{name: "deadpods/bgp/" + id, run: func(b *bench) { install(b).deadPodsByBGP(b) }},
	}
}

func (c *contender) deadPodsOnLayer2(b *bench) {
	c.Apply(lab.DefaultPool)
	c.startAll()
	c.web = c.Service("web")
	moved := func(dead *lab.Node) { c.WaitOwner(c.web, dead.Others()...) }
	c.connectPastDeadPod(b, "layer 2, the owner", c.settle, moved)
	bystander := func() *lab.Node { return c.settle().Others()[0] }
	c.connectPastDeadPod(b, "layer 2, a node with no address", bystander, moved)
}

func (c *contender) deadPodsByBGP(b *bench) {
	router, victim := c.Gateway.AddRouter(lab.BIRD), c.Nodes[2]
	router.Start(lab.ECMPConfig(c.Nodes...))
	c.Apply(routedByThree)
	c.startAll()
	c.web = c.Service("web", lab.IPv4Only())
	measure := func(what, advertisement string, advertisers []*lab.Node) {
		c.Apply(lab.BGPObject("BGPAdvertisement", "routed", advertisement))
		c.connectPastDeadPod(b, what, func() *lab.Node {
			router.WaitReaches(c.web, advertisers...)
			c.WaitProxied(c.web)
			time.Sleep(lab.Settling) // for the speakers to meet
			return victim
		}, func(*lab.Node) { router.WaitReaches(c.web, victim.Others()...) })
	}
	measure("BGP, a node with a route", "", c.Nodes)
	measure("BGP, a node with no route",
		fmt.Sprintf("nodeSelectors: [%s, %s]", lab.OnlyNode(c.Nodes[0]), lab.OnlyNode(c.Nodes[1])), victim.Others())
}

// connectPastDeadPod opens new connections as soon as no traffic is drawn to the dead node any more, so that the outage
// is no part of the figure.
func (c *contender) connectPastDeadPod(b *bench, what string, victim func() *lab.Node, bypassed func(*lab.Node)) {
	var took []time.Duration
	runs := b.fewer(4)
	for range runs {
		node := victim()
		c.Client.Fetch(c.web)
		randomPhase(c.cycle)
		undo := powerOff.inflict(c, node)
		bypassed(node)
		took = append(took, c.Client.Connect(c.web, newConnections, connectLimit)...)
		undo()
	}
	slices.Sort(took)
	prompt, _ := slices.BinarySearch(took, lateAfter)
	measured := fmt.Sprintf("%d of %d failed, %d late", runs*newConnections-len(took), runs*newConnections,
		len(took)-prompt)
	if late := took[prompt:]; len(late) > 0 {
		measured += fmt.Sprintf(": median %s ms, worst %s ms", milliseconds(late[len(late)/2]),
			milliseconds(late[len(late)-1]))
	}
	b.note(fmt.Sprintf("New connections with a dead node's pod (%s): %s", what, c.name), c.goal("none fails"), runs,
		"%s", measured)
}
