package kernel_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// ping sends one from a namespace of the machine.
func (m *machine) ping(namespace string, addr netip.Addr) error {
	_, err := m.post(fmt.Sprintf("/ping/%s/%s", namespace, addr), "")
	return err
}

// waitSays ignores the command's exit code, since some of this lab's Services are not announced.
func (c *ipvsLab) waitSays(command string, patterns ...string) {
	c.WaitPrints("fairlead "+command+" || true", 0, patterns...)
}

// kube-proxy's IPVS mode refuses a ping to any address that it serves, on every node.
func (c *ipvsLab) runningPings(t *testing.T) {
	c.moveTo(c.web, c.second.node)
	var pings []func() error
	for _, addr := range c.web.Addresses() {
		pings = append(pings, func() error { return c.Client.PingAs(addr, 7) })
		for _, namespace := range []string{c.first.namespace, "pod-on-" + c.first.node.Name} {
			pings = append(pings, func() error { return c.first.ping(namespace, addr) })
		}
	}
	for _, ping := range pings {
		// Answered or not, it may leave an entry that the later ones keep alive.
		t.Log("before the move:", ping())
	}
	c.moveTo(c.web, c.first.node)
	for _, ping := range pings {
		c.Wait("a reply", ping)
	}
}

// drain must come before any story that leaves a node with stale entries, or makes the second a preferred one.
func (c *ipvsLab) drain(t *testing.T) {
	c.waitHandOver()
	drained := c.second
	c.peerWith(c.Nodes...)
	c.leaveOn(c.web, drained.node)
	all := slices.Concat(c.open(t, "tcp", c.web), c.openRouted(t))
	left := fmt.Sprint(len(drained.carried(all)), " connections")
	// The node keeps the routes of a Service that no other can serve, and so would never be drained.
	c.advertiseRouted("routed, local, shifting")
	t.Cleanup(func() {
		c.advertiseRouted(routedPools)
		c.Kubectl("uncordon", drained.node.Name)
	})

	drain := c.StartFairlead("drain", drained.node.Name)
	c.waitRoutes(drained.node.Others()...)
	c.waitClientUses(c.web, drained.node.Others()...)
	drain.WaitLog("0 addresses, 0 routes, " + left)
	c.waitSays("status", "^"+drained.node.Name+" Running, cordoned .* still carries "+left)
	c.WaitPrints("fairlead drain --timeout 1s "+drained.node.Name, 1, "^Not drained: .* still has .*"+left)
	if all.mustEcho(t); !drain.Running() {
		t.Fatalf("it has ended:\n%s", drain.Log())
	}
	if all.close(); drain.WaitExit() != 0 {
		t.Errorf("it has failed:\n%s", drain.Log())
	}
}

// isOff checks what the commands say of web's owner, and that a cordon, which lasts for the story, moves nothing.
func (c *ipvsLab) isOff(t *testing.T, owner *machine, reason, fix string) {
	c.waitSays("status", fmt.Sprintf(`^%s Running .* off \(%s\)`, owner.node.Name, reason))
	c.waitSays("doctor", reason, fix)
	c.WaitPrints("fairlead move web --to "+c.second.node.Name, 1, "--force")
	c.Kubectl("cordon", owner.node.Name)
	t.Cleanup(func() { c.Kubectl("uncordon", owner.node.Name) })
	c.Keeps(2*lab.Settling, c.web, owner.node)
}

func (c *ipvsLab) outgoingFirewall(t *testing.T) {
	c.waitHandOver()
	owner := c.first
	c.leaveOn(c.web, owner.node)
	all := c.open(t, "tcp", c.web)
	owner.denyOutgoing(t)
	c.isOff(t, owner, "OutputFiltered", "ufw allow out to POOL")
	all.mustEcho(t)

	t.Log("with the rules that doctor asks for, the cordon takes effect")
	owner.onNode(`nft 'add rule inet firewall outgoing ip daddr { 10.77.0.200/29, 10.77.8.0/29 } accept
		add rule inet firewall outgoing ip6 daddr { fd77::200/125, fd77:8::/125 } accept'`)
	c.waitHandOver()
	c.waitClientUses(c.web, owner.node.Others()...)
	all.mustEcho(t)
}

func (c *ipvsLab) portSecurity(t *testing.T) {
	c.waitHandOver()
	owner := c.first
	c.leaveOn(c.web, owner.node)
	all := c.open(t, "tcp", c.web)
	// Pods' packets are routed here, so the filter allows their addresses too.
	owner.filterSources(t, "10.77.0.0/24, 10.244.0.0/16", "fd77::/64, fd44::/16, fe80::/10, ::")
	c.isOff(t, owner, "TestsUnanswered", "port security")
	all.mustEcho(t)
}

func (c *ipvsLab) rollFromLastRelease(t *testing.T) {
	c.waitHandOver()
	owner := c.first
	c.moveTo(c.web, owner.node)
	restart := func(build lab.Build, between string) {
		owner.stopSpeaker()
		owner.onNode("%s", between)
		c.Build = build
		owner.startSpeaker()
		owner.waitHealthy(speakerHealthPort, "/readyz")
		c.waitClientUses(c.web, owner.node)
	}
	hasOldRules := func() bool { return strings.Contains(owner.onNode("nft list ruleset"), "chain ping-output") }
	next := c.Build
	t.Cleanup(func() { c.Build = next })
	restart(lab.Revision(t, lab.LastRelease),
		`nft list tables | grep fairlead | while read -r table; do nft delete $table; done`)
	if !hasOldRules() {
		t.Fatal("the release has not made its rules")
	}
	all := c.open(t, "tcp", c.web)
	restart(next, "true")
	all.mustEcho(t)
	c.waitHandOver()
	if hasOldRules() {
		t.Error("the release's rules are left")
	}
}
