package lab

import (
	"fmt"
	"net/netip"
	"strings"
)

// Pod returns the node's pod, which serves every Service that names the node as an endpoint, and dies with the node.
func (n *Node) Pod() *Host {
	n.lab.t.Helper()
	if n.pod != nil {
		return n.pod
	}
	n.pod = n.lab.AddHost("pod-on-" + n.Name)
	mtu := 1500
	if n.lab.options.stack.overlay != nil {
		mtu = podMTU
	}
	n.IP("link add %s index %d mtu %[3]d up type veth peer name eth0 mtu %[3]d netns %s",
		n.podLink(), firstPortIndex-1, mtu, n.pod.NamespacePath())
	if n.lab.options.stack.routedPods {
		n.routePod()
	} else {
		n.bridgePod()
	}
	n.pod.serve()
	return n.pod
}

// podLink names the node's end of its pod's veth.
func (n *Node) podLink() string {
	if n.lab.options.stack.routedPods {
		return "calipod"
	}
	return "vethpod"
}

func (n *Node) bridgePod() {
	n.lab.t.Helper()
	n.IP(`link add cni0 up type bridge
		link set vethpod master cni0
		link set vethpod type bridge_slave hairpin on
		address add 10.244.%[1]d.1/24 dev cni0
		address add fd44:%[1]d::1/64 dev cni0`, n.number)
	n.pod.IP(`link set eth0 up
		address add 10.244.%[1]d.2/24 dev eth0
		address add fd44:%[1]d::2/64 dev eth0
		route add default via 10.244.%[1]d.1
		route add ::/0 via fd44:%[1]d::1`, n.number)
}

func (n *Node) routePod() {
	n.lab.t.Helper()
	n.Sysctl("net.ipv4.conf.calipod.proxy_arp", "1")
	n.Sysctl("net.ipv4.neigh.calipod.proxy_delay", "0")
	n.pod.IP(`link set eth0 up
		address add 10.244.%[1]d.2/32 dev eth0
		address add fd44:%[1]d::2/128 dev eth0
		route add default via 169.254.1.1 dev eth0 onlink
		route add ::/0 via fe80::1 dev eth0`, n.number)
	n.IP(`address add fe80::1/64 dev calipod
		route add 10.244.%[1]d.2 dev calipod
		route add fd44:%[1]d::2 dev calipod`, n.number)
}

// podAddresses starts the node's pod, if need be.
func (n *Node) podAddresses() (ipv4, ipv6 netip.Addr) {
	n.lab.t.Helper()
	n.Pod()
	subnets := podSubnets(int(n.number))
	return subnets[0].Addr().Next().Next(), subnets[1].Addr().Next().Next()
}

// defaultEndpoints are a pod on each node, or without a stack, the backend host.
func (l *Lab) defaultEndpoints() (endpoints []Endpoint) {
	if !l.options.stack.hasPods() {
		return []Endpoint{Ready(nil)}
	}
	for _, node := range l.Nodes {
		endpoints = append(endpoints, Ready(node))
	}
	return endpoints
}

// AdmitOnly acts as a NetworkPolicy for the node's pod, until undo is called or the story ends. The pod's own node is
// always admitted, and no packet that conntrack calls invalid.
func (n *Node) AdmitOnly(sources ...netip.Addr) (undo func()) {
	n.lab.t.Helper()
	var admitted strings.Builder
	for _, source := range sources {
		fmt.Fprintf(&admitted, "%s saddr %s accept\n", nftFamily(source), source)
	}
	ipv4, ipv6 := n.podAddresses()
	n.Nft(`table inet netpol {
		chain pod {
			ct state invalid drop
			ct state established,related accept
			%s drop
		}
		chain forward {
			type filter hook forward priority -1
			ip daddr %s jump pod
			ip6 daddr %s jump pod
		}
	}`, &admitted, ipv4, ipv6)
	return n.lab.untilStoryEnds(func() { n.Nft("add table inet netpol\ndelete table inet netpol") })
}

func nftFamily(addr netip.Addr) string {
	if addr.Is4() {
		return "ip"
	}
	return "ip6"
}
