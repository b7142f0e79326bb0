package layer2_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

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
		forget := l.LAN.CacheARP(map[netip.Addr]lab.MAC{addr: silent})
		pinned := l.Service("pinned", lab.IPv4Only(), lab.Pinned(addr.String()))
		pinned.WaitCondition(silent.String())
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

	l.Story(t, "the lowest rate bounds all ARP that a speaker originates", func(t *testing.T) {
		for _, node := range l.Nodes {
			node.Speaker.Restart(fmt.Sprint("--announce-rate=", lowestRate))
		}
		wire := l.LAN.Capture()
		var services []*lab.Service
		for i := range 6 {
			services = append(services, l.Service(fmt.Sprint("more", i), lab.IPv4Only()))
		}
		for _, s := range services {
			s.WaitReady()
		}
		for _, node := range l.Nodes {
			frames := wire.Frames(func(f lab.Frame) bool {
				return f.From == node.MAC && f.Address.Is4() && (f.Kind == lab.Question || f.Kind == lab.Announcement)
			})
			if len(frames) == 0 {
				t.Fatalf("the capture has no frame from %s", node)
			}
			// The capture's clock is too loose to judge one second. The kernel adds a few requests of its own.
			seconds := int(frames[len(frames)-1].Time.Sub(frames[0].Time)/time.Second) + 2
			if len(frames) > lowestRate*seconds {
				t.Errorf("%s sent %d frames in under %d s", node, len(frames), seconds)
			}
		}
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
