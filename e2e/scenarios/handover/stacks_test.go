package handover_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func onStack(t *testing.T, stack ...lab.Option) *cluster {
	t.Parallel()
	return clusterOf(lab.New(t, stack...))
}

// survives checks that connections which began on one node, and are handed over by another, live through an event.
func (c *cluster) survives(event func()) {
	c.moveTo(c.birch)
	traffic := c.Client.OpenTraffic(c.web)
	c.moveTo(c.cedar)
	event()
	traffic.Wake().MustEcho()
	traffic.Close()
}

func TestSlowHandOverNeedsNoHistory(t *testing.T) {
	t.Parallel()
	t.Run("iptables", func(t *testing.T) { onStack(t, lab.Kubespray()).needsNoHistory(t) })
	t.Run("nftables", func(t *testing.T) { onStack(t).needsNoHistory(t) })
}

func (c *cluster) needsNoHistory(t *testing.T) {
	c.runningPings(t)
	c.Story(t, "the owner and the old owner cannot hear each other for 8 s, but a third hears both", func(*testing.T) {
		c.survives(func() {
			c.WaitWatched(c.cedar.NIC)
			old, owner := c.LAN.Ports(c.birch.Host), c.LAN.Ports(c.cedar.Host)
			c.LAN.DropFor(8*time.Second, "iifname "+old+" oifname "+owner, "iifname "+owner+" oifname "+old)
		})
	})
	c.Story(t, "the whole LAN pauses for 8 s", func(*testing.T) {
		c.survives(func() { c.LAN.DropFor(8*time.Second, "meta length > 0") })
	})
	c.Story(t, "ping between nodes is blocked", func(*testing.T) {
		c.survives(func() {
			c.LAN.Drop("icmp type echo-request", "icmpv6 type echo-request")
			time.Sleep(8 * time.Second)
		})
	})
	c.Story(t, "the old owner's Node is deleted, and then the new owner's speaker restarts", func(*testing.T) {
		c.survives(func() {
			c.birch.Speaker.Kill()
			c.Kubectl("delete", "node", c.birch.Name)
			c.Kubectl("-n", c.Namespace, "delete", "speaker", c.birch.Name, "--ignore-not-found")
			c.cedar.Speaker.Restart()
			time.Sleep(8 * time.Second)
		})
	})
}

func TestSlowHandOverIsOnOnlyWhereItWorks(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"iptables", "nftables"} {
		t.Run(mode, func(t *testing.T) { onStack(t, lab.K3s(), lab.ProxyMode(mode)).isOnOnlyWhereItWorks(t) })
	}
}

// isOff checks what the commands say, and that neither a cordon nor a pause moves an address.
func (c *cluster) isOff(reason, fix string) {
	for _, node := range c.Nodes {
		c.WaitPrints("fairlead status", 0, fmt.Sprintf(`^%s Running .* off \(%s\)`, node, reason))
	}
	c.WaitPrints("fairlead doctor", 0, reason, fix)
	owner := c.Owner(c.web)
	c.WaitPrints(fmt.Sprint("fairlead move web --to ", owner.Others()[0]), 1, "--force")
	c.Kubectl("cordon", owner.Name)
	c.Keeps(lab.Settling, c.web, owner)
	c.Kubectl("uncordon", owner.Name)
	c.WaitWatched(owner.NIC)
	connections := c.Client.Dial(c.web)
	owner.BlockFor(2 * time.Second)
	c.Keeps(lab.Settling, c.web, owner)
	connections.MustEcho()
}

func (c *cluster) isOnOnlyWhereItWorks(t *testing.T) {
	c.Story(t, "eBPF takes the packets, beside a kube-proxy that runs", func(*testing.T) {
		c.TranslateLikeEBPF(c.web)
		c.isOff("ConntrackBypassed", "kubeProxyReplacement")
	})
	for _, foreign := range []string{"ip saddr != 10.77.0.0/24", "ip6 saddr != { fd77::/64, fe80::/10, :: }"} {
		c.Story(t, "the hypervisor filters source addresses of "+strings.Fields(foreign)[0], func(*testing.T) {
			waitHandOver(c.Nodes...)
			c.LAN.Drop("iifname " + c.LAN.Ports(lab.Hosts(c.Nodes...)...) + " " + foreign)
			c.isOff("TestsUnanswered", "port security")
		})
	}
	c.Story(t, "ufw denies outgoing packets, and then allows what doctor says", func(*testing.T) {
		waitHandOver(c.Nodes...)
		for _, node := range c.Nodes {
			node.UFW("default deny outgoing", "default allow incoming", "default allow routed",
				"allow out 6443/tcp", "allow out 8472/udp", "enable")
		}
		c.isOff("OutputFiltered", "ufw allow out to POOL")
		for _, node := range c.Nodes {
			node.UFW("allow out to 10.77.0.192/26", "allow out to fd77::200/120")
		}
		waitHandOver(c.Nodes...)
		c.survives(func() {})
		for _, node := range c.Nodes {
			node.UFW("disable")
		}
	})
	c.Story(t, "firewalld runs, with what k3s asks for", func(*testing.T) {
		for _, node := range []*lab.Node{c.birch, c.cedar} {
			node.StartFirewalld().Cmd("--add-port=8472/udp",
				"--zone=trusted --add-source=10.244.0.0/16", "--zone=trusted --add-source=fd44::/16")
			// firewalld 1.3 empties iptables as it starts.
			node.RestartKubeProxy()
		}
		c.WaitProxied(c.web)
		c.WaitNoFinding("NodeNotForwarding")
		waitHandOver(c.Nodes...)
		c.survives(func() {})
	})
	c.Story(t, "a node is on another subnet than the rest", func(*testing.T) {
		c.elm.IP("address add fd77:5::13/64 dev eth0\naddress delete %s/64 dev eth0", c.elm.IPv6)
		c.WaitPrints("fairlead doctor", 0, "NoSharedSubnet", "hand-over crosses no router")
	})
}
