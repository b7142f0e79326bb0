package kernel_test

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// severalRounds is long enough for three rounds of tests through each node, and for what they find to be reported.
const severalRounds = 12 * time.Second

// Each story but the last leaves the nodes as it found them.
func TestUnderIPVS(t *testing.T) {
	c := newIPVSLab(t)
	c.Story(t, "no fault is reported, and hand-over is on", c.atRest)
	c.Story(t, "a dead node's connections are reset, and its stale entries claim nothing", c.deadOldNode)
	c.Story(t, "connections outlive a router's rehash", c.rehash)
	c.Story(t, "new connections avoid the pod of a dead node", c.deadPod)
	c.Story(t, "an owner whose rules are cleared loses its addresses", c.clearedRules)
	c.Story(t, "so does one that lacks the rules of a Service with only UDP", c.clearedUDP)
	c.Story(t, "without strictARP", c.withoutStrictARP)
	c.Story(t, "TCP and UDP stay on their nodes through planned moves", c.plannedMoves)
	c.Story(t, "a proven owner keeps its addresses until Kubernetes has stopped", c.stoppedKubernetes)
}

func (c *ipvsLab) atRest(*testing.T) {
	c.waitHandOver()
	c.moveTo(c.web, c.first.node)
	c.web.WaitReady()
	c.Wait("no fault", c.noFault)
	c.Holds(severalRounds, "no fault", c.noFault)
	c.WaitNoFinding("KernelAnswers|NotForwarding|Conflict")
}

// IPVS takes the packets of flows that it knows even as they leave a node, as hand-over's answers do.
func (c *ipvsLab) plannedMoves(t *testing.T) {
	// Conntrack keeps a UDP flow for only 30 s, unless it has lasted this long.
	const streamTime = 2 * time.Second
	byNode := map[*lab.Node]flows{}
	for _, node := range []*lab.Node{c.first.node, c.second.node, c.first.node, c.outside, c.second.node} {
		t.Log("to", node)
		c.moveTo(c.mixed, node)
		byNode[node] = slices.Concat(byNode[node], c.open(t, "tcp", c.mixed), c.open(t, "udp", c.mixed))
		time.Sleep(streamTime)
		for _, opened := range byNode {
			opened.mustEcho(t)
		}
		// A UDP flow that had lost its pod and its source would echo too, but through an entry on another node.
		for _, m := range c.machines() {
			for at, opened := range byNode {
				if got := m.carried(opened); (at == m.node && got != len(opened)) || (at != m.node && got > 0) {
					t.Fatalf("%s carries %d of the %d flows that began on %s", m.node, got, len(opened), at)
				}
			}
		}
	}
}

func (c *ipvsLab) deadOldNode(t *testing.T) {
	c.moveTo(c.web, c.second.node)
	old := c.open(t, "tcp", c.web)
	c.moveTo(c.web, c.first.node)
	old.mustEcho(t)

	c.second.onSwitch("ip link set %s down", c.second.port)
	failures := old.echo()
	isOther := func(err error) bool { return !errors.Is(err, syscall.ECONNRESET) }
	if len(failures) != len(old) || slices.ContainsFunc(failures, isOther) {
		t.Fatalf("%d connections ended with:\n%v", len(old), errors.Join(failures...))
	}
	var again flows
	for _, conn := range old {
		conn.Close()
		again = append(again, c.dial(t, "tcp", conn.LocalAddr(), conn.RemoteAddr().String()))
	}
	again.mustEcho(t)

	c.second.onSwitch("ip link set %s up", c.second.port)
	c.waitHandOver()
	if stale := c.second.carried(again); stale != len(again) {
		t.Fatalf("%s has only %d stale entries", c.second.node, stale)
	}
	for _, node := range []*lab.Node{c.outside, c.second.node} {
		c.moveTo(c.web, node)
		again.mustEcho(t)
	}
}

func ecmpRouter(nodes ...*lab.Node) string {
	config := `router id 10.77.0.1;
		protocol device {}
		protocol kernel { ipv4 { export where source = RTS_BGP; }; merge paths; }
		protocol kernel { ipv6 { export where source = RTS_BGP; }; merge paths; }
		template bgp nodes {
			local as 64600; passive; graceful restart off; error wait time 1, 2;
			ipv4 { import all; export none; }; ipv6 { import all; export none; };
		}
	`
	for _, node := range nodes {
		config += fmt.Sprintf("protocol bgp %s from nodes { neighbor %s as 64601; }\n", node, node.IPv4)
	}
	return config
}

func (c *ipvsLab) rehash(t *testing.T) {
	first, second := c.first.node, c.second.node
	router := c.Gateway.AddRouter(lab.BIRD)
	router.Start(ecmpRouter(first))
	peering := lab.BGPObject("BGPAdvertisement", "routed", "ipAddressPools: [routed, local]") +
		lab.BGPObject("BGPPeer", "router",
			"myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1, dualStackAddressFamily: true, holdTime: 90s")
	c.Apply(peering)
	var all flows
	for _, nodes := range [][]*lab.Node{{first}, {first, second}, {second}} {
		router.Change(ecmpRouter(nodes...))
		for _, s := range []*lab.Service{c.routed, c.local} {
			router.WaitReaches(s, nodes...)
			all = append(all, c.open(t, "tcp", s)...)
		}
		all.mustEcho(t)
	}
	c.Delete(peering)
	router.WaitReaches(c.routed)
}

func (c *ipvsLab) deadPod(t *testing.T) {
	owner, pod := c.first, "pod-on-"+c.outside.Name
	c.moveTo(c.web, owner.node)
	c.WaitOwner(c.sticky, owner.node)
	c.WaitOwner(c.last, owner.node)
	c.stickTo(c.outside)
	// These speakers are so patient that the kernel would otherwise give up on the node first, and tell the clients.
	for _, addr := range []netip.Addr{c.outside.IPv4, c.outside.IPv6} {
		owner.onNode("ip neighbour replace %s lladdr %s dev eth0", addr, c.outside.MAC)
	}
	c.outside.PowerOff()
	for _, s := range []*lab.Service{c.web, c.sticky} {
		const count = 60
		if took := c.Client.Connect(s, count, lab.Patience); len(took) != count {
			t.Fatalf("%d of %d new connections to %s failed", count-len(took), count, s.Name)
		}
	}
	last := netip.AddrPortFrom(c.last.Addresses()[0], c.last.Port)
	servers := owner.onNode("ipvsadm --save --numeric | grep -F %s", last)
	if !strings.Contains(servers, "-w 1") {
		t.Errorf("a Service's last pod is avoided:\n%s", servers)
	}
	allAreUsed := func() error {
		if servers := owner.onNode("ipvsadm --save --numeric"); strings.Contains(servers, "-w 0") {
			return errors.New(servers)
		}
		return nil
	}
	c.outside.Boot()
	c.Wait(pod+" to be used again", allAreUsed)

	t.Log("a speaker undoes what the one before it has left")
	c.outside.PowerOff()
	c.Wait(pod+" to be avoided", func() error {
		if allAreUsed() == nil {
			return errors.New("no weight is 0")
		}
		return nil
	})
	owner.kill("speaker")
	c.outside.PowerOn()
	owner.startSpeaker()
	owner.waitHealthy(speakerHealthPort, "/readyz")
	c.Wait(pod+" to be used again", allAreUsed)
	c.waitHandOver()
}

// stickTo has the first node send the client's connections to the Service sticky to a node's pod.
func (c *ipvsLab) stickTo(node *lab.Node) {
	weighOthers := func(weight int) {
		var edits string
		for _, other := range node.Others() {
			number := other.IPv4.As4()[3]
			for i, pod := range []string{"10.244.%d.2", "[fd44:%d::2]"} {
				server := netip.AddrPortFrom(c.sticky.Addresses()[i], c.sticky.Port)
				edits += fmt.Sprintf("-e -t %s -r %s:80 -m -w %d\n", server, fmt.Sprintf(pod, number), weight)
			}
		}
		c.first.onNode("ipvsadm --restore <<EDITS\n%sEDITS", edits)
	}
	weighOthers(0)
	c.Client.Fetch(c.sticky)
	weighOthers(1)
	for _, page := range c.Client.Fetch(c.sticky) {
		if page.Backend != "pod-on-"+node.Name {
			c.first.must(fmt.Errorf("the client sticks to %s", page.Backend))
		}
	}
}

// The addresses stay on kube-ipvs0, so their packets go to the node itself.
func (c *ipvsLab) clearedRules(*testing.T) {
	owner := c.second
	c.moveTo(c.web, owner.node)
	c.Wait("no fault", c.noFault)
	saved := owner.onNode("ipvsadm --save --numeric; ipvsadm --clear")
	c.waitClientUses(c.web, owner.node.Others()...)
	c.WaitFindings("NodeNotForwarding.*" + owner.node.Name)
	owner.onNode("ipvsadm --restore <<SAVED\n%sSAVED", saved)
	c.Wait("no fault", c.noFault)
}

// No test can try a Service that has only UDP, so the node must notice its clients' packets.
func (c *ipvsLab) clearedUDP(*testing.T) {
	owner := c.second
	waitAnswers := func() {
		for _, addr := range c.dns.Addresses() {
			c.Wait("an answer", func() error { return c.Client.Knock("udp", netip.AddrPortFrom(addr, c.dns.Port+1)) })
		}
	}
	prefer(c.Lab, c.dns.Name, owner.node)
	c.WaitOwner(c.dns, owner.node)
	waitAnswers()
	for _, addr := range c.dns.Addresses() {
		owner.onNode("ipvsadm --delete-service --udp-service %s", netip.AddrPortFrom(addr, c.dns.Port+1))
	}
	waitAnswers()
	c.WaitFindings(`NodeNotForwarding.*"` + owner.node.Name + `" has no rule`)
	c.Delete(lab.L2Advertisement(c.dns.Name, ""))
	c.Wait("no fault", c.noFault)
}

func (c *ipvsLab) withoutStrictARP(t *testing.T) {
	// These are all that the option sets.
	const sysctls = "sysctl -q net.ipv4.conf.all.arp_ignore=%d net.ipv4.conf.all.arp_announce=%d"
	lax := c.first
	lax.onNode(sysctls, 0, 0)
	c.WaitFindings(`KernelAnswers Node/` + lax.node.Name + `: .*strictARP`)

	// The node's kernel answers for an address that another node claims, and must not pass for a host that uses it.
	late := c.late
	prefer(c.Lab, late.Name, c.outside)
	late.WaitReady()
	c.Wait("both nodes to answer", func() error {
		if nodes := c.Answerers(late.Addresses()[0]); len(nodes) != 2 {
			return fmt.Errorf("the answers point to %v", nodes)
		}
		return nil
	})
	c.Client.Fetch(late)
	late.WaitReady()
	conflicts := c.outside.WaitReport("itself", func(v1alpha1.SpeakerStatus) bool { return true }).Conflicts
	if conflicts != nil {
		t.Errorf("%s reports the conflicts %v", c.outside, conflicts)
	}
	lax.onNode(sysctls, 1, 2)
	c.WaitNoFinding("KernelAnswers|NotForwarding")
}

// Only for a node that is proven do others stand in while its speaker is away.
func (c *ipvsLab) stoppedKubernetes(*testing.T) {
	owner := c.first
	c.moveTo(c.web, owner.node)
	c.Holds(severalRounds, "no fault", c.noFault)
	owner.kill("speaker")
	owner.kill("kube-proxy")
	c.Keeps(severalRounds, c.web, c.WaitOwner(c.web, owner.node))
	c.Client.Fetch(c.web)

	owner.onNode("ipvsadm --clear; nft flush ruleset")
	c.waitClientUses(c.web, owner.node.Others()...)
	c.WaitFindings(`NodeNotForwarding.*"` + owner.node.Name + `", which refuses them itself`)
}
