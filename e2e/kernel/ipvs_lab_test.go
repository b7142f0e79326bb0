package kernel_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// ipvsLab has two nodes in a machine, with kube-proxy in IPVS mode, and one outside in nftables mode. Each has a pod.
type ipvsLab struct {
	*lab.Lab
	first, second *machine
	outside       *lab.Node
	router        *lab.Router
	// web and sticky have every pod, and last only the one outside. sticky has session affinity.
	web, sticky, last *lab.Service
	// These are not announced at first. mixed has TCP and UDP, dns only UDP, and stream UDP and the pod outside.
	mixed, dns, stream, late, remade *lab.Service
	// These are announced by BGP, and all but routed have the Local policy. local has the pods in the machine, and
	// single the second of them. shifting begins with the first and the one outside.
	routed, local, single, shifting *lab.Service
}

func newIPVSLab(t *testing.T) *ipvsLab {
	l := newLab(t)
	c := &ipvsLab{Lab: l, outside: l.Nodes[0], first: newMachine(t, l, l.AddLAN())}
	c.first.wire(plain)
	c.second = c.first.addNeighbour()
	c.addServices()
	c.addRouter()
	for _, m := range c.machines() {
		m.addPod()
		m.copyCredentials()
		// A sync starts over a hundred programs, which is slow under emulation. So the first is to be the only one.
		// Those that a story causes must leave the processor to the speakers.
		m.start("kube-proxy", slices.Concat([]string{"nice"}, m.node.KubeProxyCommand("ipvs"),
			[]string{"--ipvs-strict-arp", "--ipvs-sync-period=1h"}))
	}
	for _, m := range c.machines() {
		m.waitSynced()
		m.startSpeaker()
	}
	for _, m := range c.machines() {
		m.waitHealthy(speakerHealthPort, "/readyz")
	}
	return c
}

func (c *ipvsLab) machines() []*machine { return []*machine{c.first, c.second} }

// addServices gives few of them UDP: after a planned move of such a one, a speaker is busy for three minutes.
func (c *ipvsLab) addServices() {
	everyPod := lab.Endpoints(lab.Ready(c.outside), lab.Ready(c.first.node), lab.Ready(c.second.node))
	podOutside := lab.Endpoints(lab.Ready(c.outside))
	affinity := lab.With(func(s *corev1.Service) { s.Spec.SessionAffinity = corev1.ServiceAffinityClientIP })
	// Each has a pool of its name, and so can move alone.
	add := func(name, addresses string, options ...lab.ServiceOption) *lab.Service {
		c.Apply(lab.L2Pool(name, addresses))
		s := c.Service(name, append(options, lab.FromPool(name))...)
		s.Addresses()
		return s
	}
	c.web = add("web", "10.77.0.200/32, fd77::200/128", everyPod, ports("http", "tcp-echo"))
	c.sticky = add("sticky", "10.77.0.201/32, fd77::201/128", everyPod, ports("http"), affinity)
	c.last = add("last", "10.77.0.202/32, fd77::202/128", podOutside, ports("http", "tcp-echo"))
	c.mixed = add("mixed", "10.77.0.203/32, fd77::203/128", everyPod)
	c.dns = add("dns", "10.77.0.204/32, fd77::204/128", everyPod, ports("udp-echo"))
	c.late = add("late", "10.77.0.205/32", lab.IPv4Only(), everyPod, ports("http"))
	c.stream = add("stream", "10.77.0.206/32, fd77::206/128", podOutside, ports("http", "udp-echo"))
	c.remade = add("remade", "10.77.0.207/32, fd77::207/128", podOutside, ports("http", "tcp-echo"))
	c.routed = add("routed", "10.77.8.1/32, fd77:8::1/128", everyPod, ports("http", "tcp-echo"))
	c.single = add("single", "10.77.8.3/32, fd77:8::3/128", lab.Local(c.second.node), ports("http"))
	c.shifting = add("shifting", "10.77.8.4/32, fd77:8::4/128", lab.Local(c.first.node, c.outside), ports("tcp-echo"))
	c.local = add("local", "10.77.8.2/32, fd77:8::2/128", lab.Local(c.first.node, c.second.node), ports("tcp-echo"))
	for _, s := range []*lab.Service{c.web, c.sticky, c.last} {
		prefer(c.Lab, s.Name, c.first.node)
	}
}

// ports leaves a Service only those of its usual ports that have these names.
func ports(names ...string) lab.ServiceOption {
	return lab.With(func(s *corev1.Service) {
		for _, port := range []corev1.ServicePort{
			{Name: "http", Port: 80}, {Name: "tcp-echo", Port: 81},
			{Name: "udp-echo", Port: 81, Protocol: corev1.ProtocolUDP},
		} {
			if slices.Contains(names, port.Name) {
				s.Spec.Ports = append(s.Spec.Ports, port)
			}
		}
	})
}

// waitSynced waits for the rules that kube-proxy writes last. It looks seldom, to leave it the processor.
func (m *machine) waitSynced() {
	m.WaitUpTo(10*lab.Patience, "kube-proxy's first sync on "+m.node.Name, func() error {
		rules := m.onNode("sleep 3; iptables-save -t nat; ip6tables-save -t nat")
		if strings.Count(rules, "-A KUBE-LOAD-BALANCER -j KUBE-MARK-MASQ") != 2 {
			return errors.New(rules)
		}
		return nil
	})
}

// waitPods waits until IPVS sends new connections to a Service's echo port to just these nodes' pods.
func (m *machine) waitPods(s *lab.Service, nodes ...*lab.Node) {
	addresses := s.Addresses()
	m.WaitUpTo(5*lab.Patience, "kube-proxy's sync on "+m.node.Name, func() error {
		rules := m.onNode("sleep 1; ipvsadm --save --numeric")
		for i, addr := range addresses {
			for _, node := range m.Nodes {
				rule := fmt.Sprintf("-t %s -r %s -m -w 1",
					netip.AddrPortFrom(addr, s.Port+1), netip.AddrPortFrom(podAddresses(node)[i], s.Port+1))
				if has := strings.Contains(rules, rule); has != slices.Contains(nodes, node) {
					return fmt.Errorf("having %q is %t", rule, has)
				}
			}
		}
		return nil
	})
}

func podAddresses(node *lab.Node) []netip.Addr {
	number := node.IPv4.As4()[3]
	return []netip.Addr{
		netip.AddrFrom4([4]byte{10, 244, number, 2}), netip.MustParseAddr(fmt.Sprintf("fd44:%d::2", number)),
	}
}

func (c *ipvsLab) waitHandOver() {
	for _, node := range c.Nodes {
		node.WaitReport("hand-over with both other nodes", func(s v1alpha1.SpeakerStatus) bool {
			return s.HandOver != nil && s.HandOver.Enabled && len(s.HandOver.Unreached) == 0
		})
	}
}

// moveTo makes a planned move, and waits until the client follows it.
func (c *ipvsLab) moveTo(s *lab.Service, node *lab.Node) {
	prefer(c.Lab, s.Name, node)
	c.waitClientUses(s, node)
}

// leaveOn is moveTo, and then prefers no node, so that the addresses are free to go.
func (c *ipvsLab) leaveOn(s *lab.Service, node *lab.Node) {
	c.moveTo(s, node)
	c.Apply(lab.L2Advertisement(s.Name, "ipAddressPools: ["+s.Name+"]"))
}

func (c *ipvsLab) waitClientUses(s *lab.Service, nodes ...*lab.Node) {
	owner := c.WaitOwner(s, nodes...)
	c.Client.Fetch(s)
	for _, addr := range s.Addresses() {
		c.Wait("the client to use "+owner.Name, func() error {
			if cached := c.Client.CachedNode(addr); cached != owner {
				return fmt.Errorf("it has %s at %v", addr, cached)
			}
			return nil
		})
	}
}

func (c *ipvsLab) noFault() error {
	if faults := c.Kubectl("get", "speakers", "-A", "-o", "jsonpath={..faults}"); strings.TrimSpace(faults) != "" {
		return fmt.Errorf("the speakers report %s", faults)
	}
	return nil
}
