package kernel_test

import (
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// addRouter makes the gateway a router that hashes every flow again whenever its next hops change.
func (c *ipvsLab) addRouter() {
	c.router = c.Gateway.AddRouter(lab.BIRD)
	c.router.Start(lab.ECMPConfig(c.Nodes...))
	c.advertiseRouted(routedPools)
	c.Apply(lab.BGPObject("BGPPeer", "router",
		"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true"))
}

const routedPools = "routed, local, single, shifting"

func (c *ipvsLab) advertiseRouted(pools string) {
	c.Apply(lab.BGPObject("BGPAdvertisement", "routed", "ipAddressPools: ["+pools+"]"))
}

// peerWith leaves the router only these nodes.
func (c *ipvsLab) peerWith(nodes ...*lab.Node) {
	c.router.Change(lab.ECMPConfig(nodes...))
	c.waitRoutes(nodes...)
}

func (c *ipvsLab) waitRoutes(nodes ...*lab.Node) {
	c.router.WaitReaches(c.routed, nodes...)
	withPods := slices.DeleteFunc(slices.Clone(nodes), func(node *lab.Node) bool { return node == c.outside })
	c.router.WaitReaches(c.local, withPods...)
}

// openRouted opens connections under both traffic policies.
func (c *ipvsLab) openRouted(t *testing.T) flows {
	t.Helper()
	return slices.Concat(c.open(t, "tcp", c.routed), c.open(t, "tcp", c.local))
}

func (c *ipvsLab) rehash(t *testing.T) {
	c.waitHandOver()
	first, second := c.first.node, c.second.node
	var all flows
	for _, nodes := range [][]*lab.Node{{first}, {first, second}, {second}} {
		c.peerWith(nodes...)
		all = append(all, c.openRouted(t)...)
		all.mustEcho(t)
	}
}

func (c *ipvsLab) upgrade(t *testing.T) {
	c.waitHandOver()
	c.peerWith(c.Nodes...)
	c.router.WaitReaches(c.single, c.second.node)
	all, routes := c.openRouted(t), c.router.LogRoutes(c.single.Addresses()...)
	c.Kubectl("-n", c.Namespace, "rollout", "restart", "daemonset/speaker")
	for _, m := range c.machines() {
		m.stopSpeaker()
		m.startSpeaker()
		all.mustEcho(t)
		c.Client.Fetch(c.single)
		m.waitHealthy(speakerHealthPort, "/readyz")
	}
	c.outside.Speaker.Restart()
	c.waitRoutes(c.Nodes...)
	all.mustEcho(t)
	if changes := routes.Changes(); len(changes) > 0 {
		t.Errorf("the routes to the one pod changed: %v", changes)
	}
}

// localChanges has both in one change, since each costs a sync of kube-proxy.
func (c *ipvsLab) localChanges(t *testing.T) {
	c.waitHandOver()
	c.peerWith(c.Nodes...)
	c.router.WaitReaches(c.shifting, c.first.node, c.outside)
	all := slices.Concat(c.open(t, "tcp", c.shifting), c.open(t, "tcp", c.shifting))
	c.shifting.SetEndpoints(lab.Ready(c.second.node), lab.Ready(c.outside))
	c.router.WaitReaches(c.shifting, c.second.node, c.outside)
	all.mustEcho(t)
	c.second.waitPods(c.shifting, c.second.node)
	// With no pod of its own, a node's IPVS has the others.
	c.first.waitPods(c.shifting, c.second.node, c.outside)
	append(all, c.open(t, "tcp", c.shifting)...).mustEcho(t)
}

func (c *ipvsLab) deadNextHop(t *testing.T) {
	c.waitHandOver()
	survivor, dead := c.first, c.second
	c.peerWith(survivor.node, dead.node)
	all := c.openRouted(t)
	own, others := dead.carried(all), survivor.carried(all, dead.node)
	survivor.pinNeighbour(dead.node)
	dead.unplug(t)
	// This spares the wait for the router's hold time.
	c.peerWith(survivor.node)
	own.mustBeReset(t)
	others.mustEcho(t)
	c.mustConnect(t, c.routed)
	others.mustEcho(t)
	t.Logf("of %d, %d were the node's, and %d needed neither it nor its pod", len(all), len(own), len(others))
}
