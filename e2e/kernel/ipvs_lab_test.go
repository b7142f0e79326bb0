package kernel_test

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// ipvsLab has two nodes in a machine, with kube-proxy in IPVS mode, and one outside in nftables mode. Each has a pod.
type ipvsLab struct {
	*lab.Lab
	first, second *machine
	outside       *lab.Node
	// web and sticky have every pod, and last only the one outside. sticky has session affinity.
	web, sticky, last *lab.Service
	// These are not announced at first. mixed has TCP and UDP, and dns only UDP.
	mixed, dns, late *lab.Service
	// routed and local are announced by BGP. local has the Local policy, and the pods in the machine.
	routed, local *lab.Service
}

func newIPVSLab(t *testing.T) *ipvsLab {
	l := newLab(t)
	c := &ipvsLab{Lab: l, outside: l.Nodes[0], first: newMachine(t, l, l.AddLAN())}
	c.first.wire(plain)
	c.second = c.first.addNeighbour()
	c.addServices()
	for _, m := range c.machines() {
		m.addPod()
		m.copyCredentials()
		// A sync starts over a hundred programs, which is slow under emulation. So the first is to be the only one.
		m.start("kube-proxy", append(m.node.KubeProxyCommand("ipvs"), "--ipvs-strict-arp", "--ipvs-sync-period=1h"))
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
	c.last = add("last", "10.77.0.202/32", lab.IPv4Only(), lab.Endpoints(lab.Ready(c.outside)), ports("http"))
	c.mixed = add("mixed", "10.77.0.203/32, fd77::203/128", everyPod)
	c.dns = add("dns", "10.77.0.204/32, fd77::204/128", everyPod, ports("udp-echo"))
	c.late = add("late", "10.77.0.205/32", lab.IPv4Only(), everyPod, ports("http"))
	c.routed = add("routed", "10.77.8.1/32, fd77:8::1/128", everyPod, ports("tcp-echo"))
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

// flows are a client's TCP connections or UDP sockets. They are silent between two echoes.
type flows []net.Conn

// open opens six to each of a Service's addresses, which is two for each pod.
func (c *ipvsLab) open(t *testing.T, network string, s *lab.Service) (all flows) {
	t.Helper()
	for _, addr := range slices.Repeat(s.Addresses(), 6) {
		all = append(all, c.dial(t, network, nil, netip.AddrPortFrom(addr, s.Port+1).String()))
	}
	all.mustEcho(t)
	return all
}

func (c *ipvsLab) dial(t *testing.T, network string, from net.Addr, to string) (conn net.Conn) {
	t.Helper()
	err := c.Client.Do(func() (err error) {
		conn, err = (&net.Dialer{LocalAddr: from, Timeout: lab.Patience, KeepAlive: -1}).Dial(network, to)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// echo sends a byte on each, and returns the failures.
func (all flows) echo() (failures []error) {
	deadline, failed := time.Now().Add(lab.Patience), make([]error, len(all))
	for i, conn := range all {
		_, failed[i] = conn.Write([]byte{'?'})
	}
	for i, conn := range all {
		if failed[i] == nil {
			failed[i] = conn.SetReadDeadline(deadline)
		}
		if failed[i] == nil {
			_, failed[i] = conn.Read(make([]byte, 1))
		}
	}
	return slices.DeleteFunc(failed, func(err error) bool { return err == nil })
}

// mustEcho tries one at a time. In a burst, an emulated node would answer later than a datagram waits.
func (all flows) mustEcho(t *testing.T) {
	t.Helper()
	for i := range all {
		if failures := all[i : i+1].echo(); len(failures) > 0 {
			t.Fatalf("flow %d of %d broke: %v", i+1, len(all), failures[0])
		}
	}
}

// carried counts those of some flows that the node's IPVS has an entry for.
func (m *machine) carried(all flows) (count int) {
	entries := map[string]bool{}
	for line := range strings.Lines(strings.ToLower(m.onNode("ipvsadm --list --connection --numeric"))) {
		if f := strings.Fields(line); len(f) == 6 {
			entries[f[0]+f[3]+f[4]] = true
		}
	}
	for _, conn := range all {
		if entries[conn.LocalAddr().Network()+conn.LocalAddr().String()+conn.RemoteAddr().String()] {
			count++
		}
	}
	return count
}
