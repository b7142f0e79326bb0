package kernel_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// untilStoryEnds returns a function that calls end once, and calls it when the story ends.
func untilStoryEnds(t *testing.T, end func()) func() {
	once := sync.OnceFunc(end)
	t.Cleanup(once)
	return once
}

// unplug is a node's death as the others see it. Its programs run on, since they are slow to start.
func (m *machine) unplug(t *testing.T) (undo func()) {
	m.onSwitch("ip link set %s down", m.port)
	return untilStoryEnds(t, func() { m.onSwitch("ip link set %s up", m.port) })
}

func (c *ipvsLab) pauseKubeProxies(t *testing.T) (resume func()) {
	const signal = "kill -%s $(cat %s/*-kube-proxy.pid)"
	c.first.onSwitch(signal, "STOP", c.Dir)
	return untilStoryEnds(t, func() { c.first.onSwitch(signal, "CONT", c.Dir) })
}

// dropBetweenMachines has the machine's switch drop the frames between its two nodes that fit any of some nftables
// matches. The lab's own switch never sees those.
func (c *ipvsLab) dropBetweenMachines(t *testing.T, matches ...string) (undo func()) {
	ports := fmt.Sprintf("{ %s, %s }", c.first.port, c.second.port)
	c.first.onSwitch(`nft -f - <<-RULES
		table bridge fault { chain forward {
			type filter hook forward priority 0
			iifname != %s accept
			oifname != %[1]s accept
			%s drop
		}; }
		RULES`, ports, strings.Join(matches, " drop\n"))
	return untilStoryEnds(t, func() { c.first.onSwitch("nft delete table bridge fault") })
}

// filterSources has the node's switch port drop what it sends from any but some addresses, as a hypervisor may.
func (m *machine) filterSources(t *testing.T, ipv4, ipv6 string) {
	m.onSwitch(`nft -f - <<-RULES
		table bridge security { chain forward {
			type filter hook forward priority 0
			iifname %s ip saddr != { %s } drop
			iifname %[1]s ip6 saddr != { %[3]s } drop
		}; }
		RULES`, m.port, ipv4, ipv6)
	t.Cleanup(func() { m.onSwitch("nft delete table bridge security") })
}

// denyOutgoing is ufw's "default deny outgoing", with what Kubernetes and BGP need. IPVS sends a client's packets on to
// the pods as the node's own.
func (m *machine) denyOutgoing(t *testing.T) {
	m.onNode(`nft -f - <<-RULES
		table inet firewall { chain outgoing {
			type filter hook output priority 0; policy drop
			oifname lo accept
			ct state established,related accept
			meta l4proto ipv6-icmp accept
			tcp dport { 179, 6443 } accept
			ip daddr 10.244.0.0/16 accept
			ip6 daddr fd44::/16 accept
		}; }
		RULES`)
	t.Cleanup(func() { m.onNode("nft delete table inet firewall") })
}
