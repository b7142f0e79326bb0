package lab

import (
	"fmt"
	"net/netip"
	"strings"
)

// stack is what an installer puts on a node beside Fairlead. The zero value is the cheapest: kube-proxy in nftables
// mode, plain routes between the nodes, and one backend on the LAN. Under any other, each node has a pod, and those are
// a Service's default endpoints.
type stack struct {
	// proxyMode is kube-proxy's.
	proxyMode string
	// overlay carries packets to other nodes' pods. If it is nil, they are routed on the LAN.
	overlay *overlay
	// routedPods puts a pod on a veth with a route of its own, and not behind a bridge.
	routedPods bool
	// rules returns the CNI's input for iptables-restore, given the pods' subnet in the cluster and on the node.
	rules func(cluster, node netip.Prefix) string
}

// overlay is a VXLAN, with a device for each family.
type overlay struct {
	devices  [2]string
	id, port int
}

// podMTU leaves room for VXLAN over IPv6.
const podMTU = 1430

var clusterSubnets = [2]netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd44::/16")}

// K3s gives the nodes what k3s does: kube-proxy in iptables mode, a pod behind a bridge, and flannel's VXLAN and
// masquerade.
func K3s() Option {
	flannel := &overlay{devices: [2]string{"flannel.1", "flannel-v6.1"}, id: 1, port: 8472}
	return func(o *options) { o.stack = stack{proxyMode: "iptables", overlay: flannel, rules: flannelRules} }
}

// Kubespray gives the nodes what Calico does there: a pod on a routed veth with proxy ARP, a VXLAN, and no invalid
// packet to a pod. kube-proxy is in iptables mode, since IPVS needs the kernel of e2e/kernel.
func Kubespray() Option {
	calico := &overlay{devices: [2]string{"vxlan.calico", "vxlan-v6.calico"}, id: 4096, port: 4789}
	return func(o *options) {
		o.stack = stack{proxyMode: "iptables", overlay: calico, routedPods: true, rules: calicoRules}
	}
}

func flannelRules(cluster, node netip.Prefix) string {
	return fmt.Sprintf(`*nat
		:FLANNEL-POSTRTG -
		-A POSTROUTING -j FLANNEL-POSTRTG
		-A FLANNEL-POSTRTG -m mark --mark 0x4000/0x4000 -j RETURN
		-A FLANNEL-POSTRTG -s %[1]s -d %[1]s -j RETURN
		-A FLANNEL-POSTRTG ! -s %[1]s -d %[2]s -j RETURN
		-A FLANNEL-POSTRTG -s %[1]s -m addrtype ! --dst-type MULTICAST -j MASQUERADE --random-fully
		-A FLANNEL-POSTRTG ! -s %[1]s -d %[1]s -j MASQUERADE --random-fully
		COMMIT
		*filter
		:FLANNEL-FWD -
		-A FORWARD -j FLANNEL-FWD
		-A FLANNEL-FWD -s %[1]s -j ACCEPT
		-A FLANNEL-FWD -d %[1]s -j ACCEPT
		COMMIT`, cluster, node)
}

func calicoRules(cluster, _ netip.Prefix) string {
	return fmt.Sprintf(`*nat
		-A POSTROUTING -s %[1]s ! -d %[1]s -j MASQUERADE --random-fully
		COMMIT
		*filter
		-A FORWARD -o cali+ -m conntrack --ctstate INVALID -j DROP
		-A FORWARD -i cali+ -m conntrack --ctstate INVALID -j DROP
		-A FORWARD -o cali+ -j ACCEPT
		-A FORWARD -i cali+ -j ACCEPT
		COMMIT`, cluster)
}

func (s stack) hasPods() bool { return s.proxyMode != "" }

// podSubnets returns those of the node with a number, IPv4 first.
func podSubnets(number int) [2]netip.Prefix {
	return [2]netip.Prefix{
		netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", number)),
		netip.MustParsePrefix(fmt.Sprintf("fd44:%d::/64", number)),
	}
}

// startStack does what the installer's programs do at each boot, but for starting kube-proxy.
func (n *Node) startStack() {
	n.lab.t.Helper()
	s := n.lab.options.stack
	if !s.hasPods() {
		return
	}
	// These are as distributions leave them.
	n.Sysctl("net.ipv4.conf.all.rp_filter", "2")
	n.Sysctl("net.ipv4.conf.all.send_redirects", "1")
	n.podAddresses()
	n.AddOverlay()
	if s.rules == nil {
		return
	}
	for i, program := range []string{"iptables-restore", "ip6tables-restore"} {
		rules := s.rules(clusterSubnets[i], podSubnets(int(n.number))[i])
		n.script(strings.ReplaceAll(rules, "\t", ""), program, "--noflush")
	}
}

// peerNumbers returns the numbers of the other nodes that the lab has, or may soon be given.
func (n *Node) peerNumbers() (numbers []int) {
	for i := range max(len(nodeNames), n.lab.options.nodes) {
		if other := firstNodeNumber + i; other != int(n.number) {
			numbers = append(numbers, other)
		}
	}
	return numbers
}

// AddOverlay makes the devices of the stack's VXLAN afresh, with their routes to the other nodes' pods.
func (n *Node) AddOverlay() {
	n.lab.t.Helper()
	o := n.lab.options.stack.overlay
	if o == nil {
		return
	}
	n.DeleteOverlay()
	var links, forwarding strings.Builder
	for i, device := range o.devices {
		mac := func(number int) MAC { return MAC{0x02, 0x44, 0, 0, byte(i), byte(number)} }
		underlay := []string{"10.77.0.%d", "fd77::%d"}[i]
		fmt.Fprintf(&links, "link add %s address %s mtu %d up type vxlan id %d dstport %d nolearning local %s\n",
			device, mac(int(n.number)), podMTU, o.id, o.port, fmt.Sprintf(underlay, n.number))
		fmt.Fprintf(&links, "address add %s dev %s\n", podSubnets(int(n.number))[i].Addr(), device)
		for _, other := range n.peerNumbers() {
			subnet := podSubnets(other)[i]
			fmt.Fprintf(&links, "neighbour add %s lladdr %s dev %s\n", subnet.Addr(), mac(other), device)
			fmt.Fprintf(&links, "route add %s via %s dev %s onlink\n", subnet, subnet.Addr(), device)
			fmt.Fprintf(&forwarding, "fdb add %s dev %s dst %s\n", mac(other), device, fmt.Sprintf(underlay, other))
		}
	}
	n.IP("%s", &links)
	n.script(forwarding.String(), "bridge", "-batch", "-")
}

// DeleteOverlay takes away the devices of the stack's VXLAN, and so the node's routes to other nodes' pods.
func (n *Node) DeleteOverlay() {
	for _, device := range n.lab.options.stack.overlay.devices {
		_, _ = n.Try("ip", "link", "delete", device) // it may not be there
	}
}
