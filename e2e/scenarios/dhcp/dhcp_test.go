package dhcp_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestDHCPLeaseComesAndGoesWithItsService(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1))
	router := dnsmasq(l)
	router.serve(nil)
	l.Apply(lab.AddressPool("lan", `addresses: ["dhcp:max=1", subnet6+f0-ff]`) + lab.L2Advertisement("all", ""))

	web := l.Service("web")
	web.WaitReady()
	addr := web.Addresses()[0].String()
	router.waitListed(addr, " web ")
	l.WaitProxied(web)
	l.Client.Fetch(web)
	l.WaitVerdict(lab.Pools, l.Namespace, "lan", "True", "1 of 1 leases: "+addr)
	l.WaitPrints("fairlead status", 0, addr+` \(dhcp:max=1\)`)

	next := l.Service("next", lab.IPv4Only())
	next.WaitCondition("PoolExhausted", "limit of 1")
	web.Delete()
	router.WaitLog(router.released, addr)
	next.WaitReady()
}

func TestSlowDHCPWithDnsmasq(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
	router := dnsmasq(l)
	keepsLeases(t, l, router)

	l.Story(t, "with no free lease a Service waits, and says so", func(*testing.T) {
		allReserved := map[string]string{}
		for host := 150; host <= 169; host++ {
			allReserved[fmt.Sprintf("02:00:00:00:00:%x", host)] = fmt.Sprint("10.77.0.", host)
		}
		maps.Copy(allReserved, router.reserved)
		router.serve(allReserved)
		late := l.Service("late", lab.IPv4Only())
		router.WaitLog("DHCPDISCOVER", "no address available")
		late.WaitCondition("NoDHCPOffer", "free")
		late.Delete()
	})
}

func TestSlowDHCPWithKea(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
	router := kea(l)
	web := keepsLeases(t, l, router)

	l.Story(t, "with no server and no controller the address lasts as long as the lease", func(*testing.T) {
		addr := web.Addresses()[0]
		router.Kill()
		web.WaitEvent("LeaseExpiring", addr.String())
		l.Controller.Stop()
		l.WaitOwner(web, l.Nodes[1])
		l.WaitSilence(addr)
		l.WaitHolds(web, addr.String())
		l.Controller.Start()
		web.WaitEvent("LeaseEnded", addr.String())
		l.WaitHolds(web)
		router.serve(map[string]string{macOf(web): "10.77.0.62"})
		l.WaitHolds(web, "10.77.0.62")
	})
}

// macOf waits until a Service says that no server answers it, and returns the hardware address that it names.
func macOf(s *lab.Service) string {
	return regexp.MustCompile(`(\w\w:){5}\w\w`).FindString(s.WaitCondition("NoDHCPOffer").Message)
}

// keepsLeases runs the stories that every server must pass. It leaves the first node off, and returns a Service that
// has a lease.
func keepsLeases(t *testing.T, l *lab.Lab, router *server) *lab.Service {
	l.Apply(lab.AddressPool("lan", "addresses: [dhcp]") + lab.L2Advertisement("all", ""))
	shared := lab.Annotated("metallb.io/allow-shared-ip", "key")
	web, unlucky := l.Service("web", lab.IPv4Only(), shared), l.Service("unlucky", lab.IPv4Only())
	reserved := map[string]string{}

	l.Story(t, "with no server a Service waits, and doctor suspects snooping", func(*testing.T) {
		reserved[macOf(web)], reserved[macOf(unlucky)] = "10.77.0.60", l.Backend.IPv4.String()
		l.WaitFindings("NoDHCPOffer Service/default/web.*DHCP snooping")
	})
	l.Story(t, "a reservation is followed, unless another host has the address", func(*testing.T) {
		router.serve(reserved)
		l.WaitHolds(web, "10.77.0.60")
		router.waitListed("10.77.0.60", "web")
		router.WaitLog(router.declined, l.Backend.IPv4.String())
		unlucky.WaitReady()
		addr := unlucky.Addresses()[0].String()
		unlucky.Delete()
		router.WaitLog(router.released, addr)
	})
	l.Story(t, "a Service can ask for an address, or share one", func(*testing.T) {
		l.WaitHolds(l.Service("pinned", lab.IPv4Only(), lab.Pinned("10.77.0.166")), "10.77.0.166")
		l.WaitHolds(l.Service("sharer", lab.IPv4Only(), shared, lab.Port(8080)), "10.77.0.60")
		l.WaitCounts("lan", "assigned 2+0, available 14+0")
	})
	l.Story(t, "a server that has lost its leases grants the same again", func(t *testing.T) {
		router.forget(t)
		router.waitListed("10.77.0.166", "pinned")
		mustHaveKeptLeases(t, l)
	})
	l.Story(t, "another server's refusals end nothing", func(t *testing.T) {
		rival := startRival(l)
		defer rival.Kill()
		router.Freeze() // The refusal comes first.
		rival.WaitLog("DHCPNAK", "10.77.0.166")
		router.Thaw()
		router.waitRenewal("10.77.0.166")
		mustHaveKeptLeases(t, l)
	})
	l.Story(t, "a node that cannot reach the server leaves the lease to another", func(t *testing.T) {
		for i, node := range l.Nodes {
			undo := l.LAN.Drop("iifname " + l.LAN.Ports(node.Host) + " udp dport 67")
			l.Nodes[1-i].WaitReport("the lease", func(status v1alpha1.SpeakerStatus) bool {
				return slices.ContainsFunc(status.DHCPLeases, func(lease v1alpha1.DHCPLease) bool {
					return lease.Service == "web" && lease.Node == l.Nodes[1-i].Name
				})
			})
			undo()
		}
		mustHaveKeptLeases(t, l)
	})
	l.Story(t, "the lease outlives the controller, a speaker and a node", func(t *testing.T) {
		l.Controller.Stop()
		l.Nodes[0].Speaker.Restart()
		router.waitRenewal("10.77.0.60")
		l.Nodes[0].PowerOff()
		router.waitRenewal("10.77.0.60")
		l.WaitOwner(web, l.Nodes[1])
		l.Controller.Start()
		l.Controller.WaitReady()
		router.waitRenewal("10.77.0.60")
		l.WaitHolds(web, "10.77.0.60")
		mustHaveKeptLeases(t, l)
		if count(router.Log(), router.released, "10.77.0.60") > 0 {
			t.Error("the lease was released")
		}
	})
	l.Story(t, "a new reservation moves the Service", func(*testing.T) {
		for mac, addr := range reserved {
			if addr == "10.77.0.60" {
				router.serve(map[string]string{mac: "10.77.0.61"})
			}
		}
		l.WaitHolds(web, "10.77.0.61")
		web.WaitEvent("LeaseEnded", "10.77.0.60")
		l.WaitOwner(web, l.Nodes[1])
	})
	return web
}

func mustHaveKeptLeases(t *testing.T, l *lab.Lab) {
	t.Helper()
	for _, event := range slices.Concat(l.Events("Service", "web"), l.Events("Service", "pinned")) {
		if event.Reason == "LeaseEnded" {
			t.Errorf("%s lost its lease: %s", event.InvolvedObject.Name, event.Message)
		}
	}
}
