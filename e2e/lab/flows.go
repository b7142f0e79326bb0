package lab

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
)

// Flows is a set of TCP connections, by the client's two ends of each.
type Flows map[string]bool

// Flows returns the connections that the node's death would break: they began through it, or end at its pod. It reads
// the nodes' conntrack, so ask before the fault.
func (n *Node) Flows() Flows {
	n.lab.t.Helper()
	flows := Flows{}
	for _, node := range n.lab.Nodes {
		for client, pod := range node.translated() {
			if node == n || n.hasPod(pod) {
				flows[client] = true
			}
		}
	}
	return flows
}

// Without returns the connections that are not among some flows.
func (c *Connections) Without(flows Flows) *Connections {
	return &Connections{lab: c.lab, all: slices.DeleteFunc(slices.Clone(c.all), func(conn *connection) bool {
		return flows[fmt.Sprint(conn.LocalAddr(), conn.RemoteAddr())]
	})}
}

// conntrackEntry matches the original direction of an entry, and the source of the replies.
var conntrackEntry = regexp.MustCompile(`src=(\S+) dst=(\S+) sport=(\d+) dport=(\d+) .*src=(\S+)`)

// translated returns the pod of each connection that the node has sent to one, by the client's two ends of it.
func (n *Node) translated() map[string]netip.Addr {
	n.lab.t.Helper()
	pods := map[string]netip.Addr{}
	entries := n.Run("conntrack", "--dump", "--proto=tcp", "--state=ESTABLISHED", "--dst-nat")
	for _, m := range conntrackEntry.FindAllStringSubmatch(entries, -1) {
		pods[net.JoinHostPort(m[1], m[3])+" "+net.JoinHostPort(m[2], m[4])] = netip.MustParseAddr(m[5])
	}
	return pods
}

func (n *Node) hasPod(addr netip.Addr) bool {
	subnets := podSubnets(int(n.number))
	return subnets[0].Contains(addr) || subnets[1].Contains(addr)
}
