package handover_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// cluster is a lab of three nodes with the Service web.
type cluster struct {
	*lab.Lab
	birch, cedar, elm *lab.Node
	web               *lab.Service
}

// newCluster runs kube-proxy in iptables mode on the first few nodes, and in nftables mode on the rest.
func newCluster(t *testing.T, withIPTables int) *cluster {
	l := lab.New(t)
	for _, node := range l.Nodes[:withIPTables] {
		node.UseIPTables()
	}
	return clusterOf(l)
}

func clusterOf(l *lab.Lab) *cluster {
	l.Apply(lab.DefaultPool)
	c := &cluster{Lab: l, birch: l.Nodes[0], cedar: l.Nodes[1], elm: l.Nodes[2], web: l.Service("web")}
	c.waitProxied(c.web)
	waitHandOver(l.Nodes...)
	return c
}

// waitHandOver waits until the nodes have proven hand-over with every other.
func waitHandOver(nodes ...*lab.Node) {
	for _, node := range nodes {
		node.WaitReport("hand-over", func(s v1alpha1.SpeakerStatus) bool {
			return s.HandOver != nil && s.HandOver.Enabled && len(s.HandOver.Unreached) == 0
		})
	}
}

// waitProxied waits until each node's kube-proxy, in whichever mode, has rules for a Service.
func (c *cluster) waitProxied(s *lab.Service) {
	for _, node := range c.Nodes {
		for _, addr := range s.Addresses() {
			c.Wait("kube-proxy on "+node.Name, func() error {
				return node.Knock("tcp", netip.AddrPortFrom(addr, s.Port))
			})
		}
	}
}

// moveTo moves web to a node, by making the others NotReady for a moment. They go on forwarding.
func (c *cluster) moveTo(node *lab.Node) {
	// The owner is last, or the address could go by way of the third node.
	others := node.Others()
	if others[0] == c.Owner(c.web) {
		slices.Reverse(others)
	}
	for _, other := range others {
		other.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
	}
	c.WaitOwner(c.web, node)
	for _, other := range node.Others() {
		other.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
	}
	c.waitClientUses(node, c.web)
}

// waitClientUses waits until the client sends a Service's packets to a node. Until then nothing is handed over.
func (c *cluster) waitClientUses(node *lab.Node, s *lab.Service) {
	c.Client.Fetch(s)
	for _, addr := range s.Addresses() {
		c.Wait("the client to use "+node.Name, func() error {
			if cached := c.Client.CachedNode(addr); cached != node {
				return fmt.Errorf("it has %s at %v", addr, cached)
			}
			return nil
		})
	}
}

func mustAllBeReset(t *testing.T, connections *lab.Connections) {
	t.Helper()
	failures := connections.Broken()
	if len(failures) != connections.Count() {
		t.Fatalf("%d of %d connections ended", len(failures), connections.Count())
	}
	// Of a transfer's reader and writer, only one sees the reset.
	if !slices.ContainsFunc(failures, func(err error) bool { return errors.Is(err, syscall.ECONNRESET) }) {
		t.Fatalf("no connection was reset: %v", failures)
	}
}

// In this lab an address passes between kube-proxy's two modes, in both directions.
func TestHandOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.moves(t)
	c.failures(t)
	c.datagrams(t)
	c.answersLikeAHost(t)
	c.withoutNetAdmin(t)
}

func TestSlowHandOverInEachProxyMode(t *testing.T) {
	t.Parallel()
	for mode, withIPTables := range map[string]int{"iptables": 3, "nftables": 0} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, withIPTables)
			c.moves(t)
			c.failures(t)
			c.datagrams(t)
			c.standIn(t)
			c.staleEntries(t)
			c.answersLikeAHost(t)
		})
	}
}

func (c *cluster) moves(t *testing.T) {
	c.Story(t, "an owner that goes NotReady loses its addresses and no connection", func(*testing.T) {
		c.moveTo(c.birch)
		traffic := c.Client.OpenTraffic(c.web)
		c.moveTo(c.cedar)
		traffic.Wake().MustEcho()
	})

	c.Story(t, "connections of each owner survive moves through every node, and a killed speaker", func(*testing.T) {
		atCedar := c.Client.OpenTraffic(c.web)
		c.moveTo(c.elm)
		atElm := c.Client.OpenTraffic(c.web)
		c.cedar.Speaker.Kill()
		c.moveTo(c.birch)
		atBirch := c.Client.OpenTraffic(c.web)
		atCedar.Wake().MustEcho()
		c.cedar.Speaker.Start()
		c.cedar.Speaker.WaitReady()
		c.birch.Speaker.Restart()
		atElm.Wake().MustEcho()
		c.moveTo(c.cedar)
		for _, traffic := range []*lab.Traffic{atCedar, atElm, atBirch} {
			traffic.Wake().MustEcho()
		}
	})

	c.Story(t, "a connection that no node knows is reset", func(t *testing.T) {
		connections := c.Client.Dial(c.web)
		c.moveTo(c.elm)
		c.cedar.Run("conntrack", "--flush")
		mustAllBeReset(t, connections)
	})

	c.Story(t, "a Local Service's pod keeps its connections while it terminates", func(t *testing.T) {
		local := c.Service("local", lab.Local(c.birch))
		c.waitClientUses(c.birch, local)
		traffic := c.Client.OpenTraffic(local)
		local.SetEndpoints(lab.Terminating(c.birch), lab.Ready(c.cedar))
		c.WaitOwner(local, c.cedar)
		c.waitClientUses(c.cedar, local)
		traffic.Wake().MustEcho()
		if page := c.Client.Fetch(local)[0]; page.Backend != "pod-on-cedar" {
			t.Errorf("a new connection reached %s", page.Backend)
		}
		local.Delete()
	})
}

func (c *cluster) failures(t *testing.T) {
	c.Story(t, "an owner that is paused for 2 s loses no connection", func(*testing.T) {
		c.moveTo(c.birch)
		traffic := c.Client.OpenTraffic(c.web)
		c.WaitWatched(c.birch.NIC)
		c.birch.Speaker.Freeze()
		c.birch.BlockFor(2 * time.Second)
		c.birch.Speaker.Thaw()
		traffic.Wake().MustEcho()
	})

	c.Story(t, "one that was off the wire and keeps the address hands over what began meanwhile", func(*testing.T) {
		c.web.Delete()
		c.birch.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
		c.elm.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
		c.web = c.Service("web", lab.Pinned("10.77.0.240", "fd77::240"))
		c.waitProxied(c.web)
		c.waitClientUses(c.cedar, c.web)
		c.WaitWatched(c.cedar.NIC)
		undo := c.cedar.Block()
		c.waitClientUses(c.WaitOwner(c.web, c.birch, c.elm), c.web)
		during := c.Client.Dial(c.web)
		undo()
		c.WaitOwner(c.web, c.cedar)
		c.waitClientUses(c.cedar, c.web)
		during.MustEcho()
		c.birch.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
		c.elm.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
	})

	c.Story(t, "the connections of an owner that has died are reset, and older ones live on", func(t *testing.T) {
		older := c.Client.OpenTraffic(c.web)
		c.moveTo(c.elm)
		traffic := c.Client.OpenTraffic(c.web)
		// The address must not go back to the node that has the older connections.
		c.cedar.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
		c.WaitWatched(c.elm.NIC)
		c.elm.PowerOff()
		died := time.Now()
		mustAllBeReset(t, traffic.Wake())
		t.Logf("all were reset after %v", time.Since(died))
		c.WaitOwner(c.web, c.birch)
		older.Wake().MustEcho()
		c.cedar.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
		c.elm.PowerOn()
		c.waitProxied(c.web)
	})
}
