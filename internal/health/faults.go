package health

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which a node that is up does not serve its addresses.
const (
	// NodeNotForwarding means that connections enter a node and do not get through.
	NodeNotForwarding reason.Reason = "NodeNotForwarding"
	// KubeProxyDown means that kube-proxy fails its health check on a node, in a cluster that uses it.
	KubeProxyDown reason.Reason = "KubeProxyDown"
)

const startKubeProxy = "start kube-proxy on that node, and read its log"

// causeKind is a kind of evidence. Greater says more.
type causeKind uint8

const (
	unanswered       causeKind = iota
	unansweredRemote           // by pods that are all on other nodes
	refusedByNode
	untranslated
)

// cause is the evidence for a failure.
type cause struct {
	kind causeKind
	to   netip.AddrPort
	// control is the node through which the same connections did get, if any.
	control string
}

func (t *trial) cause(self string) cause {
	c := cause{kind: unanswered, to: t.to, control: cmp.Or(t.control.Node, self)}
	if t.reply == RefusedByNode {
		c.kind = refusedByNode
	} else if t.remote() {
		c.kind = unansweredRemote
	}
	return c
}

// Faults lists the nodes, this one included, through which some or all addresses do not get.
func (m *Monitor) Faults() []view.Fault {
	var faults []view.Fault
	for _, family := range m.own.notForwarding {
		faults = append(faults, view.Fault{Node: m.self.node, Family: family, Why: forwardingOff(m.self.node, family)})
	}
	for _, name := range slices.Sorted(maps.Keys(m.subjects)) {
		s := m.subjects[name]
		if len(s.failures) == 0 {
			continue
		}
		addresses := slices.SortedFunc(maps.Keys(s.failures), netip.Addr.Compare)
		clearest := s.failures[slices.MaxFunc(addresses, func(x, y netip.Addr) int {
			return cmp.Compare(s.failures[x].kind, s.failures[y].kind)
		})]
		if s.failsAll() {
			addresses = nil
		}
		faults = append(faults, view.Fault{Node: name, Addresses: addresses, Why: m.explain(s, clearest.cause)})
	}
	return faults
}

func forwardingOff(node string, family view.Family) reason.Why {
	sysctl := "net.ipv4.ip_forward"
	if family == view.IPv6 {
		sysctl = "net.ipv6.conf.all.forwarding"
	}
	return reason.Why{
		Reason: NodeNotForwarding,
		Detail: fmt.Sprintf("node %q forwards no %s packets, since %s is 0", node, family, sysctl),
		Fix:    "set that sysctl to 1, and find what changed it",
	}
}

func (m *Monitor) explain(s *subject, c cause) reason.Why {
	why := reason.Why{
		Reason: NodeNotForwarding,
		Detail: fmt.Sprintf("connections to %s get through node %q, but not through node %q", c.to, c.control, s.node),
		Fix:    "check kube-proxy's rules on that node, and its firewall",
	}
	switch addr := c.to.Addr(); {
	case s == m.self && (m.kubeProxyDown() || (c.kind == untranslated && !m.own.downSince.IsZero())):
		why.Reason, why.Fix = KubeProxyDown, startKubeProxy
		why.Detail = fmt.Sprintf("kube-proxy is down on node %q, and connections to %s fail there", s.node, addr)
	case c.kind == untranslated:
		why.Detail = fmt.Sprintf("node %q has no rule that passes packets for %s on to a pod", s.node, addr)
		why.Fix = "restart kube-proxy there, and keep its firewall from flushing the whole ruleset"
	case c.control == "":
		why.Detail = fmt.Sprintf("connections to %s have stopped getting through node %q", c.to, s.node)
	case c.kind == refusedByNode:
		why.Detail += ", which refuses them itself"
	case c.kind == unansweredRemote:
		why.Detail += ", which has none of the pods"
		why.Fix = "check that node's routes and overlay to other nodes' pods, kube-proxy's rules, and its firewall"
	}
	return why
}

// Warnings says which nodes do not serve, and whether this one's rules are going stale.
func (m *Monitor) Warnings() []reason.Why {
	var warnings []reason.Why
	if m.kubeProxyDown() && len(m.self.failures) == 0 && m.now.Sub(m.own.downSince) >= kubeProxyRestartTime {
		warnings = append(warnings, reason.Why{
			Reason: KubeProxyDown,
			Detail: fmt.Sprintf("kube-proxy fails its health check on node %q, so its rules go stale", m.self.node),
			Fix:    startKubeProxy,
		})
	}
	for _, f := range m.Faults() {
		warnings = append(warnings, f.Why)
	}
	return warnings
}

// KubeProxyHealthy reports whether kube-proxy passed its health check at the last look.
func (m *Monitor) KubeProxyHealthy() bool { return m.own.hadKubeProxy && m.own.downSince.IsZero() }
