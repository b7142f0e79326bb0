package kernel_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// severalRounds is long enough for three rounds of tests through each node, and for what they find to be reported.
const severalRounds = 12 * time.Second

// Each story but the last two leaves the nodes fit for any other, so a failure does not end the test.
func TestUnderIPVS(t *testing.T) {
	c := newIPVSLab(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"no fault is reported, and hand-over is on", c.atRest},
		{"a running ping is answered when its node takes over", c.runningPings},
		{"drain moves addresses and routes, and ends with the last connection", c.drain},
		{"connections outlive a router's rehash", c.rehash},
		{"speakers are upgraded in turn behind a router", c.upgrade},
		{"a Local Service loses a node and gains one", c.localChanges},
		{"a node that dies behind a router takes only its own connections", c.deadNextHop},
		{"an outgoing firewall turns hand-over off, and a cordon moves nothing", c.outgoingFirewall},
		{"so does a filter on source addresses", c.portSecurity},
		{"the roll from the last release breaks nothing", c.rollFromLastRelease},
		{"addresses stay through a short withdrawal", c.withdrawals},
		{"two nodes cannot hear each other", c.partition},
		{"the whole LAN pauses", c.pausedLAN},
		{"ping between nodes is blocked", c.blockedPing},
		{"connections are two moves old, and the owner's speaker restarts", c.twoMovesOld},
		{"a dead node's connections are reset, and its stale entries claim nothing", c.deadOldNode},
		{"new connections avoid the pod of a dead node", c.deadPod},
		{"an owner whose rules are cleared loses its addresses", c.clearedRules},
		{"so does one that lacks the rules of a Service with only UDP", c.clearedUDP},
		{"without strictARP", c.withoutStrictARP},
		{"TCP and UDP stay on their nodes through planned moves", c.plannedMoves},
		{"no new UDP flow is lost when the old owner dies", c.newDatagramFlows},
		{"a proven owner keeps its addresses until Kubernetes has stopped", c.stoppedKubernetes},
		{"the old owner's Node is deleted", c.deletedNode},
	} {
		t.Run(story.name, func(t *testing.T) {
			c.Use(t)
			t.Cleanup(func() { c.first.reportLogs(t) })
			story.run(t)
		})
	}
}

func (c *ipvsLab) atRest(*testing.T) {
	c.waitHandOver()
	c.moveTo(c.web, c.first.node)
	c.web.WaitReady()
	c.Wait("no fault", c.noFault)
	c.Holds(severalRounds, "no fault", c.noFault)
	c.WaitNoFinding("KernelAnswers|NotForwarding|Conflict")
}

func (c *ipvsLab) deadPod(t *testing.T) {
	owner, pod := c.first, "pod-on-"+c.outside.Name
	c.moveTo(c.web, owner.node)
	c.WaitOwner(c.sticky, owner.node)
	c.moveTo(c.last, owner.node)
	c.stickTo(c.outside)
	owner.pinNeighbour(c.outside)
	c.outside.PowerOff()
	for _, s := range []*lab.Service{c.web, c.sticky} {
		c.mustConnect(t, s)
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

// pinNeighbour keeps the kernel from giving up on a dead node, and telling clients, before these patient speakers do.
func (m *machine) pinNeighbour(node *lab.Node) {
	for _, addr := range []netip.Addr{node.IPv4, node.IPv6} {
		m.onNode("ip neighbour replace %s lladdr %s dev eth0", addr, node.MAC)
	}
}

func (c *ipvsLab) mustConnect(t *testing.T, s *lab.Service) {
	t.Helper()
	const count = 60
	if took := c.Client.Connect(s, count, lab.Patience); len(took) != count {
		t.Fatalf("%d of %d new connections to %s failed", count-len(took), count, s.Name)
	}
}

// stickTo has the first node send the client's connections to the Service sticky to a node's pod.
func (c *ipvsLab) stickTo(node *lab.Node) {
	weighOthers := func(weight int) {
		var edits string
		for _, other := range node.Others() {
			for i, pod := range podAddresses(other) {
				server := netip.AddrPortFrom(c.sticky.Addresses()[i], c.sticky.Port)
				target := netip.AddrPortFrom(pod, c.sticky.Port)
				edits += fmt.Sprintf("-e -t %s -r %s -m -w %d\n", server, target, weight)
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
