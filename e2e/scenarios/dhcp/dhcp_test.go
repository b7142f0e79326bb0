package dhcp_test

import (
	"fmt"
	"maps"
	"regexp"
	"testing"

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
	// The first release's manifest has the oldest CRDs and permissions, and no capability but NET_RAW.
	build := lab.Build{Binary: lab.Checkout().Binary, Manifest: lab.Revision(t, lab.FirstRelease).Manifest}
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy(), lab.Running(build), lab.ExpectDenials())
	router := dnsmasq(l)
	web := keepsLeases(t, l, router)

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
	l.Story(t, "the first release refuses only that pool", func(t *testing.T) {
		l.Apply(lab.L2Pool("plain", "10.77.0.200-209"))
		l.Build.Binary = lab.Revision(t, lab.FirstRelease).Binary
		l.Controller.Restart()
		l.Nodes[1].Speaker.Restart()
		l.WaitVerdict(lab.Pools, l.Namespace, "lan", "False InvalidAddress", `"dhcp"`)
		l.WaitOwner(l.Service("fresh", lab.FromPool("plain"), lab.IPv4Only()), l.Nodes[1])
		web.WaitCondition("is stranded")
		l.WaitOwner(web, l.Nodes[1])
	})
}

func TestSlowDHCPWithKea(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy())
	router := kea(l)
	web := keepsLeases(t, l, router)

	l.Story(t, "with the server gone the address lasts as long as the lease", func(*testing.T) {
		addr := web.Addresses()[0]
		router.Kill()
		web.WaitEvent("LeaseExpiring", addr.String())
		l.WaitHolds(web, addr.String())
		web.WaitEvent("LeaseEnded", addr.String())
		l.WaitHolds(web)
		l.WaitSilence(addr)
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
		for _, event := range l.Events("Service", "web") {
			if event.Reason == "LeaseEnded" {
				t.Errorf("it lost the lease: %s", event.Message)
			}
		}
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
