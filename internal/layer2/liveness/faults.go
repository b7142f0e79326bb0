package liveness

import (
	"fmt"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which a node that is up does not serve its addresses.
const (
	// NodeNotForwarding means that connections do not get through a node, although they do through another.
	NodeNotForwarding reason.Reason = "NodeNotForwarding"
	// BroadcastsLost means that a node receives no broadcasts, so that new clients cannot find it.
	BroadcastsLost reason.Reason = "BroadcastsLost"
	// KubeProxyDown means that kube-proxy fails its health check on a node, in a cluster that uses it.
	KubeProxyDown reason.Reason = "KubeProxyDown"
)

const restartKubeProxy = "start kube-proxy on that node, and read its log"

// Faults lists the nodes, this one included, that this one has found to be up and not to serve their addresses.
func (m *Monitor) Faults() []view.Fault {
	var faults []view.Fault
	report := func(n *Node, r reason.Reason, detail, fix string) {
		faults = append(faults, view.Fault{Node: n.Name, Why: reason.Why{Reason: r, Detail: detail, Fix: fix}})
	}
	if target := m.kubeProxy.failedFor; target.IsValid() {
		report(m.self, KubeProxyDown, fmt.Sprintf("kube-proxy is down on node %q, and connections to %s fail there",
			m.self.Name, target), restartKubeProxy)
	}
	for _, l := range m.links {
		for _, p := range l.peers {
			if p.forwarding.failed() && !p.LeaseGone() {
				report(p.Node, NodeNotForwarding,
					fmt.Sprintf("connections to %s get through node %q, but not through node %q",
						p.forwarding.failedFor, m.self.Name, p.Node.Name),
					"check that the node is up, that kube-proxy runs on it, and its firewall")
			}
			if p.broadcasts.failed {
				report(p.Node, BroadcastsLost,
					fmt.Sprintf("%s of node %q receives no broadcasts, so new clients cannot find it",
						p.Name, p.Node.Name),
					"check the storm control and the filters of its switch port")
			}
		}
	}
	return faults
}

func (m *Monitor) kubeProxyWarnings() []reason.Why {
	down := m.now.Sub(m.kubeProxy.downSince)
	if !m.kubeProxyDown() || m.kubeProxy.failedFor.IsValid() || down < kubeProxyRestartTime {
		return nil
	}
	return []reason.Why{{
		Reason: KubeProxyDown,
		Detail: fmt.Sprintf("kube-proxy fails its health check on node %q, so its rules go stale", m.self.Name),
		Fix:    restartKubeProxy,
	}}
}
