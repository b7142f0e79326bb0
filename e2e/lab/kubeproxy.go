package lab

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
)

// KubeProxyCommand returns the command that runs the node's kube-proxy in a mode.
func (n *Node) KubeProxyCommand(mode string) []string {
	return []string{
		"kube-proxy", "--proxy-mode=" + mode, "--hostname-override=" + n.Name, "--kubeconfig=" + n.lab.API.Kubeconfig,
		fmt.Sprintf("--cluster-cidr=%s,%s", clusterSubnets[0], clusterSubnets[1]),
		// The zeros keep it from settings that belong to the whole machine.
		"--oom-score-adj=0", "--conntrack-max-per-core=0",
		"--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0",
	}
}

// StopKubeProxy leaves the node's rules as they are.
func (n *Node) StopKubeProxy() { n.kubeProxy.Kill() }

// StartKubeProxy undoes StopKubeProxy.
func (n *Node) StartKubeProxy() {
	n.lab.t.Helper()
	n.kubeProxy.Start()
}

// UseIPTables starts the node's kube-proxy again in iptables mode.
func (n *Node) UseIPTables() {
	n.lab.t.Helper()
	n.StopKubeProxy()
	n.DeleteKubeProxyRules()
	n.proxyMode, n.kubeProxy.Command = "iptables", n.KubeProxyCommand("iptables")
	n.StartKubeProxy()
}

// DeleteKubeProxyRules takes away the rules that a stopped kube-proxy has left, in either mode.
func (n *Node) DeleteKubeProxyRules() {
	n.lab.t.Helper()
	if n.proxyMode == "iptables" {
		n.Run("sh", "-ec", "for p in iptables ip6tables; do $p-save | grep -v KUBE- | $p-restore; done")
		return
	}
	for _, family := range []string{"ip", "ip6"} {
		n.Nft("add table %[1]s kube-proxy\ndelete table %[1]s kube-proxy", family)
	}
}

var emptyEndpointChain = regexp.MustCompile(`chain (endpoint-\S+) \{\s*\}`)

// DeleteEmptyKubeProxyChains keeps a fault of kube-proxy 1.34's nftables mode out of a restart. It empties an
// endpoint's chain some time before it deletes it, and its first sync leaves alone each chain that exists. So an
// endpoint that goes just before a restart, and is back after it, gets no rules.
func (n *Node) DeleteEmptyKubeProxyChains() {
	n.lab.t.Helper()
	if n.proxyMode != "nftables" {
		return
	}
	for _, family := range []string{"ip", "ip6"} {
		table := n.Run("nft", "list", "table", family, "kube-proxy")
		for _, match := range emptyEndpointChain.FindAllStringSubmatch(table, -1) {
			n.Nft("delete chain %s kube-proxy %s", family, match[1])
		}
	}
}

// WaitProxied waits until kube-proxy has rules for a Service's addresses on every node that is on.
func (l *Lab) WaitProxied(s *Service) {
	l.t.Helper()
	addresses := s.Addresses()
	for _, node := range l.Nodes {
		if node.kubeProxy == nil || !node.kubeProxy.Running() {
			continue
		}
		for _, addr := range addresses {
			l.Wait("kube-proxy on "+node.Name, func() error { return node.proxies(addr, s.Port+1) })
		}
	}
}

func (n *Node) proxies(addr netip.Addr, udpPort uint16) error {
	list, rule := "nft list ruleset", fmt.Sprintf(`%s \. udp \. %d : goto`, addr, udpPort)
	if n.proxyMode == "iptables" {
		list = nftFamily(addr) + "tables-save -t nat"
		rule = fmt.Sprintf(`-d %s/\d+ -p udp .*--dport %d -j KUBE-`, addr, udpPort)
	}
	command := strings.Fields(list)
	rules, err := n.Try(command[0], command[1:]...)
	if err == nil && !regexp.MustCompile(rule).MatchString(rules) {
		return fmt.Errorf("it has no rule for %s", addr)
	}
	return err
}
