package layer2_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// lowestRate is the least that --announce-rate accepts, for a switch that inspects ARP.
const lowestRate = 10

func TestRulesOfTheSwitch(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoKubeProxy(), lab.LongLeases())
	l.Apply(lab.DefaultPool)
	web := l.Service("web", lab.IPv4Only())
	nodes := l.LAN.Ports(lab.Hosts(l.Nodes...)...)

	l.Story(t, "nobody stands in where ARP from 0.0.0.0 is dropped", func(*testing.T) {
		owner := l.Owner(web)
		l.WaitWatched(owner.NIC)
		l.LAN.Drop("arp saddr ip 0.0.0.0")
		l.Holds(2*lab.Settling, "the owner alone to answer", func() error {
			for _, answer := range l.LAN.Ask(web.Addresses()[0]) {
				if answer.From != owner.MAC {
					return fmt.Errorf("heard %v", answer)
				}
			}
			return nil
		})
	})

	l.Story(t, "a pin waits while the switch's cache has another host for it", func(*testing.T) {
		addr, silent := netip.MustParseAddr("10.77.0.207"), lab.MAC{2, 0xde, 0xad, 0, 0, 1}
		once := addr.Next()
		forget := l.LAN.CacheARP(map[netip.Addr]lab.MAC{addr: silent, once: l.Nodes[0].MAC})
		pinned := l.Service("pinned", lab.IPv4Only(), lab.Pinned(addr.String()))
		pinned.WaitCondition(silent.String())
		ours := l.Service("once-ours", lab.IPv4Only(), lab.Pinned(once.String()))
		ours.WaitReady()
		ours.Delete()
		l.Holds(4*lab.Settling, "the pin to wait, although the host never shows itself", func() error {
			if ready := pinned.WaitCondition(); ready.Reason != "AddressConflict" {
				return fmt.Errorf("it says %s", ready.Message)
			}
			return nil
		})
		forget()
		pinned.WaitReady()
		pinned.Delete()
	})

	l.Story(t, "two owners do not last where ARP between the nodes is suppressed", func(*testing.T) {
		owner := l.Owner(web)
		l.WaitWatched(owner.NIC)
		unblock := owner.Block()
		successor := l.WaitOwner(web, owner.Others()...)
		l.LAN.Drop("iifname " + nodes + " oifname " + nodes + " ether type arp")
		l.LAN.CacheARP(map[netip.Addr]lab.MAC{web.Addresses()[0]: successor.MAC})
		unblock()
		waitSteadyOwner(l, web)
	})

	// This is last, because the lab's Node keeps the old address.
	l.Story(t, "the owner alone answers when it gets a new address", func(*testing.T) {
		owner := l.Owner(web)
		l.WaitWatched(owner.NIC)
		wire := l.LAN.Capture()
		owner.Sysctl("net.ipv4.conf.eth0.promote_secondaries", "1")
		owner.IP("address add 10.77.0.99/24 dev eth0\naddress delete %s/24 dev eth0", owner.IPv4)
		l.Keeps(2*lab.Settling, web, owner)
		wire.MustNotHaveMoved(web, owner)
	})
}

// inspectionLimit is the number of ARP frames in a second at which switches shut a port by default.
const inspectionLimit = 15

func TestAStartAtTheLowestRatePassesARPInspection(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoKubeProxy(), lab.LongLeases(), lab.SpeakerFlags(fmt.Sprint("--announce-rate=", lowestRate)))
	l.Apply(lab.DefaultPool)
	for _, node := range l.Nodes {
		node.Speaker.Kill()
	}
	var services []*lab.Service
	for i := range 30 {
		services = append(services, l.Service(fmt.Sprint("web", i), lab.IPv4Only()))
	}
	// The kernel does the counting, as a switch would, so that a busy machine cannot bunch the frames up in a capture.
	for _, node := range l.Nodes {
		node.Nft(`table netdev inspection {
			set lately { typeof numgen inc mod 4096; flags dynamic, timeout; timeout 1s; }
			chain out {
				type filter hook egress device eth0 priority 0
				ether type arp add @lately { numgen inc mod 4096 }
			}
		}`)
		node.Speaker.Start()
	}
	most := 0
	l.Wait("every Service to be Ready", func() error {
		for _, node := range l.Nodes {
			frames := strings.Count(node.Run("nft", "list", "set", "netdev", "inspection", "lately"), "expires")
			if most = max(most, frames); frames >= inspectionLimit {
				t.Fatalf("%s sent %d ARP frames in a second", node, frames)
			}
		}
		for len(services) > 0 {
			if !meta.IsStatusConditionTrue(services[0].Get().Status.Conditions, v1alpha1.ReadyCondition) {
				return fmt.Errorf("%s is not", services[0].Name)
			}
			services = services[1:]
		}
		return nil
	})
	if t.Logf("the most ARP frames from a node in a second: %d", most); most < lowestRate/2 {
		t.Errorf("only %d frames were counted", most)
	}
}
