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
func (n *Node) UseIPTables() { n.useProxyMode("iptables") }

// UseNFTables starts it again in nftables mode.
func (n *Node) UseNFTables() { n.useProxyMode("nftables") }

func (n *Node) useProxyMode(mode string) {
	n.lab.t.Helper()
	n.StopKubeProxy()
	n.DeleteKubeProxyRules()
	n.proxyMode, n.kubeProxy.Command = mode, n.KubeProxyCommand(mode)
	n.StartKubeProxy()
}

// RestoreRules starts the node's CNI and kube-proxy again, after its ruleset has been flushed.
func (n *Node) RestoreRules() {
	n.lab.t.Helper()
	n.StopKubeProxy()
	n.startStack()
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

// EmptyKubeProxyChains leaves a Service's endpoints as kube-proxy 1.34's nftables mode does some that have just gone:
// it empties their chains some time before it deletes them. Its first sync leaves alone each chain that exists, so
// after a restart they get no rules.
func (n *Node) EmptyKubeProxyChains(s *Service) {
	n.lab.t.Helper()
	chains := regexp.MustCompile(fmt.Sprintf(`chain (endpoint-\w+-%s/%s/\S+) \{`, s.Namespace, s.Name))
	var script strings.Builder
	for _, family := range []string{"ip", "ip6"} {
		for _, match := range chains.FindAllStringSubmatch(n.Run("nft", "list", "table", family, "kube-proxy"), -1) {
			fmt.Fprintf(&script, "flush chain %s kube-proxy %s\n", family, match[1])
		}
	}
	n.Nft("%s", &script)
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
