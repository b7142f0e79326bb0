package layer2_test

import (
	"fmt"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestEveryNetworkIsAnswered(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoKubeProxy(), lab.SecondLAN(), lab.LongLeases())
	// Each node has eth2 and eth3 on a third network, with no address on either.
	bare := l.AddLAN()
	for i, node := range l.Nodes {
		for _, number := range []int{11 + i, 61 + i} {
			node.IP("address flush dev %s scope global", bare.Plug(node.Host, byte(number)).Interface)
		}
	}
	l.Apply(
		lab.L2Pool("bare", "10.77.2.200/32, fd77:2::200/128") + lab.L2Pool("both", "10.77.0.200/32, fd77::200/128") +
			lab.L2Advertisement("bare", "ipAddressPools: [bare]") +
			lab.L2Advertisement("both", "ipAddressPools: [both], interfaces: [eth0, eth1]"),
	)
	onBare, onBoth := l.Service("bare", lab.FromPool("bare")), l.Service("both", lab.FromPool("both"))

	// waitAnswered waits until all answers on a network point to one MAC of a node.
	waitAnswered := func(s *lab.Service, lan *lab.LAN, node *lab.Node) {
		for _, addr := range s.Addresses() {
			l.Wait(fmt.Sprintf("%s to be answered for %s in %s", node, addr, lan.IPv4), func() error {
				answers := lan.Ask(addr)
				if len(answers) != 1 || answers[0].At != node.On(lan).MAC {
					return fmt.Errorf("heard %v", answers)
				}
				return nil
			})
		}
	}

	l.Story(t, "an address on no node's subnet is answered on a link with no address, by one MAC", func(*testing.T) {
		owner := l.Owner(onBare)
		for _, lan := range []*lab.LAN{bare, l.LAN, l.SecondLAN} {
			waitAnswered(onBare, lan, owner)
		}
	})

	l.Story(t, "rp_filter on such a link is warned of, although no advertisement names it", func(*testing.T) {
		owner := l.Owner(onBare)
		owner.Sysctl("net.ipv4.conf.eth2.rp_filter", "2")
		owner.IP("link set eth2 alias rescan") // a sysctl makes no event, so the speaker would take 10 s to see it
		l.WaitFindings("ReversePathFilter.*eth2 has no IPv4 address")
	})

	l.Story(t, "a Local Service whose only node hears nobody on the pool's network is not Ready", func(*testing.T) {
		l.Apply(lab.L2Pool("second", "10.77.1.200/32") + lab.L2Advertisement("second", "ipAddressPools: [second]"))
		only := l.Nodes[0]
		local := l.Service("local", lab.FromPool("second"), lab.IPv4Only(), lab.Local(only))
		local.WaitReady()
		l.WaitWatched(only.On(l.SecondLAN))
		unblock := only.On(l.SecondLAN).Block()
		local.WaitCondition("LinkIsolated", only.Name)
		unblock()
		local.WaitReady()
		local.Delete()
	})

	l.Story(t, "both listed interfaces answer, and no other", func(t *testing.T) {
		waitAnswered(onBoth, l.SecondLAN, l.Owner(onBoth))
		if answers := bare.Ask(onBoth.Addresses()[0]); len(answers) > 0 {
			t.Errorf("heard %v", answers)
		}
	})

	l.Story(t, "another node stands in on both", func(*testing.T) {
		owner := l.Owner(onBoth)
		l.WaitWatched(owner.NIC)
		l.WaitTested(owner)
		owner.Speaker.Stop()
		waitAnswered(onBoth, l.SecondLAN, owner)
		owner.Speaker.Start()
		owner.Speaker.WaitReady()
	})

	l.Story(t, "the address leaves a node whose second cable is pulled", func(*testing.T) {
		first := l.Owner(onBoth)
		wire := l.SecondLAN.Capture()
		first.On(l.SecondLAN).PullCable()
		second := l.WaitOwner(onBoth, first.Others()...)
		wire.WaitFrame("an announcement on the second network", func(f lab.Frame) bool {
			return f.Kind == lab.Announcement && f.Address == onBoth.Addresses()[0] &&
				f.At == second.On(l.SecondLAN).MAC
		})
		onBoth.WaitEvent("nodeAssigned", "from node "+first.Name, "reaches fewer")
	})
}
