package soak

import (
	"net/netip"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// In each of these faults a node answers its peers' probes, and some or all of the clients' packets die in it.

// stopKubernetes does as k3s-killall.sh: the machine stays up, without its speaker, kube-proxy and rules.
func (s *soak) stopKubernetes() (undo func()) {
	node, speaker := s.victim()
	undo = s.stopKubernetesOn(node, speaker)
	s.waitAnchorsLeave(node)
	return undo
}

func (s *soak) stopKubernetesOn(node *lab.Node, speaker *role) (undo func()) {
	if s.choice(2) == 0 {
		speaker.Stop()
	} else {
		s.kill(speaker)
	}
	s.down = speaker
	loseRules(node)
	return func() {
		s.down = nil
		node.StartKubeProxy()
		s.revive(speaker)
	}
}

func loseRules(node *lab.Node) {
	node.StopKubeProxy()
	node.DeleteKubeProxyRules()
}

// refuseWithoutKubernetes is stopKubernetes as it looks under IPVS, where the node has the addresses itself and so
// refuses connections to them.
func (s *soak) refuseWithoutKubernetes() (undo func()) {
	node, speaker := s.victim()
	start := s.stopKubernetesOn(node, speaker)
	node.Nft(`table inet ipvs { chain prerouting {
		type filter hook prerouting priority filter
		fib daddr type != local ct status ! dnat iifname eth0 tcp flags syn / syn,ack reject with tcp reset
	}; }`)
	s.waitAnchorsLeave(node)
	return func() {
		node.Nft("delete table inet ipvs")
		start()
	}
}

func (s *soak) loseKubeProxy() (undo func()) {
	node, _ := s.victim()
	loseRules(node)
	s.waitTrafficLeaves(node)
	s.WaitFindings("KubeProxyDown.*" + node.Name)
	return node.StartKubeProxy
}

// loseKubeProxyForUDP hits the owner of a Service that no speaker can test.
func (s *soak) loseKubeProxyForUDP() (undo func()) {
	dns := s.Service("dns", lab.With(func(service *corev1.Service) {
		service.Spec.Ports = []corev1.ServicePort{{Name: "udp-echo", Protocol: corev1.ProtocolUDP, Port: 81}}
	}))
	node := s.watchedOwner(dns)
	s.expose(node)
	loseRules(node)
	for _, addr := range dns.Addresses() {
		s.WaitUpTo(time.Duration(slowdown())*unreachableSamples*sampleInterval, "an answer", func() error {
			return s.Client.Knock("udp", netip.AddrPortFrom(addr, dns.Port+1))
		})
	}
	s.WaitOwner(dns, node.Others()...)
	return func() {
		dns.Delete()
		node.StartKubeProxy()
	}
}

// flushRuleset does as Debian's nftables.conf. kube-proxy goes on passing its health check.
func (s *soak) flushRuleset() (undo func()) {
	node, _ := s.victim()
	s.quieten()
	s.wait("the traffic to leave "+node.Name, func() error {
		// kube-proxy may write its rules again first: for a change that is pending, or at its check every 30 s.
		if strings.Contains(node.Run("iptables-save", "-t", "nat"), "KUBE-SERVICES") {
			node.Nft("flush ruleset")
		}
		return s.trafficHasLeft(node)
	})
	s.WaitFindings("NodeNotForwarding.*" + node.Name)
	return node.RestoreRules
}

func (s *soak) stopForwarding() (undo func()) {
	node, _ := s.victim()
	node.Sysctl("net.ipv4.ip_forward", "0")
	node.Sysctl("net.ipv6.conf.all.forwarding", "0")
	s.waitTrafficLeaves(node)
	s.WaitFindings("NodeNotForwarding.*" + node.Name + ".*net.ipv4.ip_forward")
	return node.Forward
}

// dropIP has the node's firewall drop all IP that comes in. ARP is not IP, and passes.
func (s *soak) dropIP() (undo func()) {
	node, _ := s.victim()
	undo = node.DropIncomingIP()
	s.waitTrafficLeaves(node)
	return undo
}

// loseOverlay hits the owner of a Service whose only pod is on another node.
func (s *soak) loseOverlay() (undo func()) {
	remote := s.Service("remote")
	node := s.watchedOwner(remote)
	remote.SetEndpoints(lab.Ready(node.Others()[0]))
	s.Client.Fetch(remote)
	s.expose(node)
	s.alsoJudge(remote)
	node.DeleteOverlay()
	s.waitLeaves(remote, node)
	return func() {
		remote.Delete()
		node.AddOverlay()
	}
}

// skipServiceInFirstSync brings about a fault of kube-proxy's nftables mode, which the node has for that time. The
// address comes to the node only afterwards, so that kube-proxy's absence cannot be why it leaves.
func (s *soak) skipServiceInFirstSync() (undo func()) {
	skipped := s.Service("skipped")
	node := s.watchedOwner(skipped).Others()[0]
	s.expose(node)
	node.UseNFTables()
	s.WaitProxied(skipped)
	s.quieten()
	node.StopKubeProxy()
	node.EmptyKubeProxyChains(skipped)
	node.StartKubeProxy()
	// A Service that is made now gets its rules in the first sync, or after it.
	later := s.Service("later")
	s.WaitProxied(later)
	later.Delete()
	// This is refused if a test has found the fault already.
	out, err := s.TryFairlead("", "move", skipped.Name, "--to", node.Name)
	s.journal.note("the move to %s: %s (error: %v)", node, out, err)
	if err != nil && !strings.Contains(out+err.Error(), "node "+strconv.Quote(node.Name)) {
		s.must(err)
	}
	s.alsoJudge(skipped)
	s.waitLeaves(skipped, node)
	return func() {
		skipped.Delete()
		node.UseIPTables()
	}
}

// waitLeaves waits until a client gets through to a Service, and by another node.
func (s *soak) waitLeaves(service *lab.Service, node *lab.Node) {
	s.Client.Fetch(service)
	s.WaitOwner(service, node.Others()...)
}

// bootWithoutKubeProxy has a node come back from a power cut with its speaker alone.
func (s *soak) bootWithoutKubeProxy() (undo func()) {
	node, speaker := s.victim()
	node.PowerOff()
	s.waitTrafficLeaves(node)
	node.Boot()
	loseRules(node)
	s.revive(speaker)
	s.WaitFindings("KubeProxyDown.*" + node.Name)
	s.waitTrafficLeaves(node)
	return node.StartKubeProxy
}

// bootAllWithoutKubeProxy leaves no node to move to, so the Services must say that they are dark, and keep their
// routes.
func (s *soak) bootAllWithoutKubeProxy() (undo func()) {
	for _, node := range s.Nodes {
		s.expose(node)
	}
	// While no speaker runs, nothing is answered, and only the end of the Leases can say so.
	s.wireCheck.anchor(nil)
	s.trafficCheck.limitTo(noService)
	for _, node := range s.Nodes {
		node.PowerOff()
	}
	for _, node := range s.Nodes {
		node.Boot()
		loseRules(node)
	}
	for _, speaker := range s.speakers {
		s.revive(speaker)
	}
	s.wait("the speakers to be ready", s.rolesReady)
	s.trafficCheck.limitTo(isAnchor)
	for _, a := range s.anchors {
		a.WaitCondition("KubeProxyDown")
	}
	s.router.WaitReaches(s.anchor("routed").Service, s.Nodes...)
	return func() {
		for _, node := range s.Nodes {
			node.StartKubeProxy()
		}
	}
}
