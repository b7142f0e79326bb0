package controller_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const oldPrefix, newPrefix = "2001:db8:a::", "2001:db8:b::"

// advertise has the gateway send router advertisements for a prefix, and for others as deprecated.
func advertise(l *lab.Lab, prefix string, deprecated ...string) *lab.Process {
	l.Gateway.IP("address replace %s1/64 dev eth0", prefix)
	command := []string{
		"dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--leasefile-ro", "--port=0", "--interface=eth0",
		"--enable-ra", "--ra-param=eth0,4,0", "--dhcp-range=" + prefix + ",ra-only",
	}
	for _, old := range deprecated {
		command = append(command, "--dhcp-range="+old+",ra-only,deprecated")
	}
	router := l.Gateway.Process("dnsmasq", command...)
	router.Start()
	return router
}

// hearRouter turns a node's handling of router advertisements on or off. A node forwards, so on takes the value 2.
func hearRouter(node *lab.Node, on bool) {
	node.Sysctl("net.ipv6.conf.eth0.accept_dad", "1")
	node.Sysctl("net.ipv6.conf.eth0.accept_ra", map[bool]string{true: "2", false: "0"}[on])
}

func waitForPrefix(node *lab.Node, prefix string) {
	node.WaitReport("an address in "+prefix, func(status v1alpha1.SpeakerStatus) bool {
		return len(status.Links) > 0 && slices.ContainsFunc(status.Links[0].Addresses, func(own string) bool {
			return netip.MustParsePrefix(own).Masked().Addr().String() == prefix
		})
	})
}

func TestPoolsInTheNodesSubnet(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.SecondLAN())
	first, second := l.Nodes[0], l.Nodes[1]
	hearRouter(first, true)
	hearRouter(second, true)
	router := advertise(l, oldPrefix)

	l.Story(t, "auto is the end of the subnets of the link that the advertisement names", func(*testing.T) {
		l.Apply(lab.L2Advertisement("side", "ipAddressPools: [side], interfaces: [eth1]"))
		l.ApplyPool("side", "addresses: [auto], autoAssign: false")
		l.WaitVerdict(lab.Pools, l.Namespace, "side", "True",
			"auto (10.77.1.239-10.77.1.254, fd77:1::ffff:ffff:ffff:fff0-")
		side := l.Service("side", lab.FromPool("side"))
		l.WaitHolds(side, "10.77.1.239", "fd77:1::ffff:ffff:ffff:fff0")
		side.WaitReady()
		l.WaitPrints("fairlead status", 0, `10\.77\.1\.239-10\.77\.1\.254 \(auto\)`)
	})

	l.Story(t, "a pool says why it has no addresses, and so does its Service", func(*testing.T) {
		l.Apply(lab.L2Pool("wide", "subnet+300-310"))
		l.WaitVerdict(lab.Pools, l.Namespace, "wide", "False SubnetTooSmall", "10.77.0.0/24", "subnet+1-254")
		waiting := l.Service("waiting", lab.FromPool("wide"), lab.IPv4Only())
		waiting.WaitCondition("PoolBroken", "too small")
		l.WaitPrints("fairlead status", 1, `wide subnet\+300-310 .*no addresses`)
		waiting.Delete()
		l.Delete(lab.L2Pool("wide", "subnet+300-310"))
	})

	var web *lab.Service
	l.Story(t, "host numbers lie in the Node's subnet, and in its global prefix", func(*testing.T) {
		waitForPrefix(first, oldPrefix)
		waitForPrefix(second, oldPrefix)
		l.Apply(lab.L2Advertisement("lan", "ipAddressPools: [lan]"))
		l.ApplyPool("lan", "addresses: [subnet+240-250, subnet6+f0-ff]")
		early := l.Service("early")
		l.WaitHolds(early, "10.77.0.240", oldPrefix+"f0")
		web = l.Service("web")
		l.WaitHolds(web, "10.77.0.241", oldPrefix+"f1")
		early.Delete() // A Service that chose afresh would now get another host number.
		l.Client.Fetch(web)
	})

	l.Story(t, "the first node to hear of a new prefix renumbers nothing", func(*testing.T) {
		hearRouter(second, false)
		router.Kill()
		router = advertise(l, newPrefix, oldPrefix)
		l.WaitVerdict(lab.Pools, l.Namespace, "lan", "True AmbiguousSubnet", "stays in "+oldPrefix, newPrefix)
		l.WaitHolds(web, "10.77.0.241", oldPrefix+"f1")
	})

	l.Story(t, "once all have heard, a Service follows with its host number", func(t *testing.T) {
		hearRouter(second, true)
		waitForPrefix(second, newPrefix)
		heard := time.Now()
		l.WaitHolds(web, "10.77.0.241", newPrefix+"f1")
		t.Logf("followed %v after the last node had reported the prefix", time.Since(heard).Round(time.Millisecond))
		web.WaitEvent("PrefixChanged", oldPrefix+"f1", newPrefix+"f1")
		l.Client.Fetch(web)
		l.WaitPrints("fairlead status", 0, newPrefix+`f0-.* \(subnet6\+f0-ff\)`)
	})

	l.Story(t, "a controller that restarts with no speaker has the same ranges", func(*testing.T) {
		first.Speaker.Kill()
		second.Speaker.Kill()
		l.Kubectl("delete", "speakers", "--all", "--namespace", l.Namespace)
		l.Controller.Restart("--renumber-stranded")
		l.WaitHolds(l.Service("late"), "10.77.0.240", newPrefix+"f0")
		l.WaitHolds(web, "10.77.0.241", newPrefix+"f1")
	})
}
