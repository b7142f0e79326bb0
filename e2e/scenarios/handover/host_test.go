package handover_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const closedPort = 8080

// isAHost checks that a Service's addresses answer ping, and refuse a closed port and one of the nodes' own.
func isAHost(from *lab.Host, s *lab.Service) error {
	for _, addr := range s.Addresses() {
		if err := from.Ping(addr); err != nil {
			return err
		}
		for network, ports := range map[string][]uint16{"tcp": {closedPort, lab.MetricsPort}, "udp": {closedPort}} {
			for _, port := range ports {
				// On the owner itself, sending the datagram is what fails.
				err := from.Knock(network, netip.AddrPortFrom(addr, port))
				if !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.EPERM) {
					return errors.Join(fmt.Errorf("no refusal on %s port %d of %s", network, port, addr), err)
				}
			}
		}
	}
	return nil
}

// waitIsAHost allows for the kernel's limit on the rate of ICMP errors.
func (c *cluster) waitIsAHost(from *lab.Host, s *lab.Service) {
	c.Wait(s.Name+" to answer like a host", func() error { return isAHost(from, s) })
}

// redirects returns a node's counters of the ICMP redirects that it has sent.
func redirects(node *lab.Node) string {
	return node.Run("nstat", "--ignore", "--noupdate", "--zeros", "--json", "IcmpOutRedirects", "Icmp6OutRedirects")
}

func (c *cluster) answersLikeAHost(t *testing.T) {
	c.Story(t, "an address answers ping and refuses closed ports, with no redirect", func(*testing.T) {
		owner := c.Owner(c.web)
		owner.Sysctl("net.ipv4.conf.all.send_redirects", "1")
		c.waitIsAHost(owner.Host, c.web)
		c.waitIsAHost(owner.Others()[0].Host, c.web)
		// The last packets of earlier connections, which leave by the link that they came on, can cause a redirect too.
		c.Wait("a round with no redirect", func() error {
			before := redirects(owner)
			err := isAHost(c.Client, c.web)
			if after := redirects(owner); after != before {
				time.Sleep(time.Second) // the kernel's limit on their rate would hide the next
				return fmt.Errorf("the owner's counters were %s and are %s", before, after)
			}
			return err
		})
	})

	c.Story(t, "so does one that is announced by BGP", func(*testing.T) {
		router := c.Gateway.AddRouter(lab.BIRD)
		router.Start(router.Documented("two nodes"))
		c.Kubectl("-n", c.Namespace, "patch", "l2advertisement", "lan", "--type=merge",
			"--patch", `{"spec": {"ipAddressPools": ["lan"]}}`)
		bgp := c.BGPExample("Fairlead: one router")
		c.Apply(bgp)
		c.Apply(lab.BGPObject("BFDProfile", "quick", lab.PatientBFD))
		routed := c.Service("routed", lab.FromPool("routed"))
		router.WaitReaches(routed, c.birch, c.cedar)
		c.Client.Fetch(routed)
		c.waitIsAHost(c.Client, routed)
		routed.Delete()
		c.Delete(bgp)
	})

	c.Story(t, "an address that a node carries itself is left alone", func(*testing.T) {
		owner, addr := c.Owner(c.web), c.web.Addresses()[0]
		owner.IP("address add %s/32 dev lo", addr)
		c.Wait("the node's own port", func() error {
			return c.Client.Knock("tcp", netip.AddrPortFrom(addr, lab.MetricsPort))
		})
		owner.IP("address delete %s/32 dev lo", addr)
	})

	c.Story(t, "flushed tables come back", func(*testing.T) {
		c.moveTo(c.birch)
		traffic := c.Client.OpenTraffic(c.web)
		c.cedar.Nft("delete table inet fairlead\ndelete table ip fairlead\ndelete table ip6 fairlead")
		c.cedar.Speaker.WaitLog("restoring them")
		c.moveTo(c.cedar)
		c.waitIsAHost(c.Client, c.web)
		traffic.Wake().MustEcho()
	})
}

// runningPings uses one ID throughout, as a ping that is left running does.
func (c *cluster) runningPings(t *testing.T) {
	c.Story(t, "a ping that is left running on a node or its pod is answered when that takes over", func(t *testing.T) {
		c.moveTo(c.birch)
		var pings []func() error
		for _, from := range []*lab.Host{c.cedar.Host, c.cedar.Pod()} {
			for _, addr := range c.web.Addresses() {
				ping := func() error { return from.PingAs(addr, 7) }
				// Answered or not, it leaves an entry that the later ones keep alive.
				t.Logf("before the move, %s pings %s: %v", from, addr, ping())
				pings = append(pings, ping)
			}
		}
		c.moveTo(c.cedar)
		for _, ping := range pings {
			c.Wait("a reply", ping)
		}
	})
}

func (c *cluster) waitMetric(node *lab.Node, series string, want float64) {
	c.Wait(fmt.Sprintf("%s to be %v on %s", series, want, node), func() error {
		scrape, err := node.Speaker.Scrape()
		if got, ok := scrape[series]; err == nil && (!ok || got != want) {
			return fmt.Errorf("got %v of %v", got, scrape.Matching("handover"))
		}
		return err
	})
}

func (c *cluster) withoutNetAdmin(t *testing.T) {
	c.Story(t, "metrics and commands show a hand-over in progress", func(*testing.T) {
		c.moveTo(c.birch)
		c.Client.Dial(c.web)
		c.moveTo(c.cedar)
		c.waitMetric(c.cedar, "fairlead_handover_enabled", 1)
		c.waitMetric(c.cedar, `fairlead_handover_addresses{from="birch"}`, 2)
		c.WaitPrints("fairlead status", 0, `^cedar Running .* on, 2 from birch`, `^birch Running .* on\b`)
		c.WaitPrints("fairlead explain web", 0, `cedar hands its older connections over to birch`)
	})

	c.Story(t, "with NET_RAW alone an address moves as before, and the speaker says why once", func(t *testing.T) {
		c.elm.PowerOff()
		c.elm.Speaker.Without = []corev1.Capability{"NET_ADMIN"}
		c.elm.PowerOn()
		c.waitProxied(c.web)
		c.waitMetric(c.elm, "fairlead_handover_enabled", 0)
		c.WaitPrints("fairlead status", 0, `^elm Running .* off \(NoNetAdmin\)`, `^Healthy`)
		c.WaitPrints("fairlead doctor", 0, `^advice: NoNetAdmin`,
			`Node/elm: the speaker lacks the NET_ADMIN`, `fix: .*speaker.netAdmin`, `^No findings\.$`)
		connections := c.Client.Dial(c.web)
		c.moveTo(c.elm)
		mustAllBeReset(t, connections)
		c.WaitPrints("fairlead explain web", 0, `^Hand-over is off on elm \(NoNetAdmin\)`)
		if times := strings.Count(c.elm.Speaker.Log(), "hand-over is off: the speaker lacks"); times != 1 {
			t.Errorf("the log says it %d times", times)
		}
	})
}
