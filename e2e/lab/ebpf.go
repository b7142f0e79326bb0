package lab

import "net/netip"

// EBPF gives each node a pod and no kube-proxy, as Cilium does. TranslateLikeEBPF then makes a Service work.
func EBPF() Option {
	return func(o *options) { o.stack, o.noKubeProxy = stack{proxyMode: "none"}, true }
}

// TranslateLikeEBPF has every node pass a Service's packets to its own pod as they enter and leave its card, so that
// neither conntrack nor a kube-proxy beside it sees them. The Service must have the default port. It lasts until undo
// is called, the story ends or the node boots.
func (l *Lab) TranslateLikeEBPF(s *Service) (undo func()) {
	l.t.Helper()
	serial := l.nextSerial()
	for _, node := range l.Nodes {
		for _, addr := range s.Addresses() {
			node.translateLikeEBPF(serial, addr)
		}
	}
	return l.untilStoryEnds(func() {
		for _, node := range l.Nodes {
			node.Nft("add table netdev ebpf%[1]d\ndelete table netdev ebpf%[1]d", serial)
		}
	})
}

func (n *Node) translateLikeEBPF(serial int, addr netip.Addr) {
	n.lab.t.Helper()
	pod, ipv6 := n.podAddresses()
	addressType := "ipv4_addr"
	if addr.Is6() {
		pod, addressType = ipv6, "ipv6_addr"
	}
	n.Nft(`table netdev ebpf%[1]d {
		set %[2]s-flows { type %[3]s . inet_service; flags dynamic, timeout; timeout 1h; }
		chain %[2]s-in {
			type filter hook ingress device %[4]s priority 0
			%[2]s daddr %[6]s meta l4proto { tcp, udp } th dport { %[8]d, %[9]d } \
				update @%[2]s-flows { %[2]s saddr . th sport } %[2]s daddr set %[7]s notrack
		}
		chain %[2]s-from-pod {
			type filter hook ingress device %[5]s priority 0
			meta l4proto { tcp, udp } %[2]s daddr . th dport @%[2]s-flows notrack
		}
		chain %[2]s-out {
			type filter hook egress device %[4]s priority 0
			%[2]s saddr %[7]s meta l4proto { tcp, udp } %[2]s daddr . th dport @%[2]s-flows %[2]s saddr set %[6]s
		}
	}`, serial, nftFamily(addr), addressType, n.Interface, n.podLink(), addr, pod, httpPort, echoPort)
}
