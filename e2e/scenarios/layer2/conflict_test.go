package layer2_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestAddressThatAnotherHostUses(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.LongLeases())
	printer := l.AddHost("printer")
	l.LAN.Plug(printer, 200)
	taken := []netip.Addr{printer.IPv4, printer.IPv6}
	wire := l.LAN.Capture()
	l.Apply(lab.DefaultPool)
	mustBeThePrinters := func(t *testing.T) {
		for _, addr := range taken {
			if claimants := wire.Claimants(addr); !slices.Equal(claimants, []*lab.Node{nil}) {
				t.Errorf("%s was pointed to %v in turn, want only to the printer", addr, claimants)
			}
		}
	}
	var web *lab.Service

	l.Story(t, "a Service gets the next address, and an Event gives the host's MAC", func(t *testing.T) {
		web = l.Service("web")
		web.WaitReady()
		if got := fmt.Sprint(web.Addresses()); got != "[10.77.0.201 fd77::201]" {
			t.Errorf("it has %s", got)
		}
		for _, addr := range taken {
			web.WaitEvent(addr.String(), printer.MAC.String())
		}
		l.Client.Fetch(web)
		mustBeThePrinters(t)
	})

	l.Story(t, "a live Service that asks for the host's address never lets go of its own", func(t *testing.T) {
		own := web.Addresses()
		web.Edit(func(s *corev1.Service) {
			s.Annotations = map[string]string{"metallb.io/loadBalancerIPs": fmt.Sprint(taken[0], ",", taken[1])}
		})
		web.WaitCondition("Announced: ", "keeping "+own[0].String(), printer.MAC.String())
		l.Controller.Stop()
		l.Controller.Start()
		l.Controller.WaitReady()
		l.Client.Fetch(web)
		mustBeThePrinters(t)
		if events := l.Kubectl("get", "events", "-o=jsonpath={..message}"); strings.Contains(events, "asks for") {
			t.Errorf("it gave an address up for a while: %s", events)
		}
		web.Edit(func(s *corev1.Service) { s.Annotations = nil })
		l.Wait("the request to be forgotten", func() error {
			if conditions := web.Get().Status.Conditions; len(conditions) != 1 || !slices.Equal(web.Ingress(), own) {
				return fmt.Errorf("it has %s and %v", web.Ingress(), conditions)
			}
			return nil
		})
	})

	l.Story(t, "a pinned Service says why it waits, until the host has gone", func(t *testing.T) {
		pinned := l.Service("pinned", lab.Pinned(taken[0].String(), taken[1].String()))
		pinned.WaitCondition(printer.MAC.String())
		l.Keeps(lab.Settling, web, l.Owner(web))
		mustBeThePrinters(t)
		printer.IP("address flush dev eth0 scope global")
		pinned.WaitReady()
		l.Client.Fetch(pinned)
		if got := pinned.Addresses(); !slices.Equal(got, taken) {
			t.Errorf("it has %s", got)
		}
	})

	l.Story(t, "an address in service is kept, with a warning, and still fails over", func(t *testing.T) {
		addresses, first := web.Addresses(), l.Owner(web)
		printer.IP("address add %s/24 dev eth0\naddress add %s/64 dev eth0", addresses[0], addresses[1])
		// A kernel with these settings announces its addresses whenever its MAC is set.
		printer.Sysctl("net.ipv4.conf.eth0.arp_notify", "1")
		printer.Sysctl("net.ipv6.conf.eth0.ndisc_notify", "1")
		first.WaitReport("both conflicts", func(status v1alpha1.SpeakerStatus) bool {
			printer.IP("link set eth0 address %s", printer.MAC)
			return len(status.Conflicts) == 2 && status.Conflicts[0].MAC == printer.MAC.String()
		})
		web.WaitEvent(addresses[0].String(), printer.MAC.String())

		l.WaitWatched(first.NIC)
		first.PowerOff()
		second := first.Others()[0]
		for _, addr := range addresses {
			l.Wait(second.Name+" to answer for "+addr.String(), func() error {
				if nodes := l.Answerers(addr); !slices.Contains(nodes, second) {
					return fmt.Errorf("the answers point to %v", nodes)
				}
				return nil
			})
		}
		if got := web.Addresses(); !slices.Equal(got, addresses) {
			t.Errorf("it went from %s to %s", addresses, got)
		}
	})
}

func TestAddressesThatOnlyLookFreeOrTaken(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
	l.Apply(lab.L2Advertisement("all", ""))

	l.Story(t, "a pool that covers the whole subnet gives out none of the LAN's own addresses", func(t *testing.T) {
		l.Apply(lab.L2Pool("all", "10.77.0.0/24"))
		web := l.Service("web", lab.IPv4Only(), lab.FromPool("all"))
		web.WaitReady()
		// Before it come the network's address, the gateway, and three hosts.
		if got := web.Addresses()[0].String(); got != "10.77.0.5" {
			t.Errorf("it has %s", got)
		}
	})

	l.Story(t, "a node's own address, listed alone, is left to its kernel", func(*testing.T) {
		node := l.Nodes[1]
		l.Apply(lab.L2Pool("own", fmt.Sprint(node.IPv4, ", ", node.IPv6)))
		own := l.Service("own", lab.FromPool("own"))
		own.WaitReady()
		waitOnlyAnswerFrom(l, l.LAN, own, node.NIC)
	})

	l.Story(t, "a router with proxy ARP is named, with the annotation that overrules it", func(*testing.T) {
		// Linux's own proxy ARP ignores probes. With a local route it answers every question, as other routers do.
		l.Gateway.IP("route add local 10.78.0.0/24 dev lo")
		l.Apply(lab.L2Pool("proxied", "10.78.0.10-10.78.0.50"))
		web := l.Service("proxied", lab.IPv4Only(), lab.FromPool("proxied"))
		web.WaitCondition(l.Gateway.MAC.String(), v1alpha1.ConflictCheckAnnotation)
		l.Kubectl("annotate", "ipaddresspool", "proxied", "-n", l.Namespace, v1alpha1.ConflictCheckAnnotation+"=false")
		web.WaitReady()
	})
}
