package layer2_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestSlowLoadMovesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Alone())
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	owner := l.Owner(web)
	l.WaitWatched(owner.NIC)
	conn, wire := l.Client.Dial(web), l.LAN.Capture()
	stop := l.Saturate()
	l.Keeps(10*time.Second, web, owner)
	stop()
	conn.MustEcho()
	wire.MustNotHaveMoved(web, owner)
}

func TestPartitionsAndLoss(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LongLeases())
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	neighbour := l.AddHost("neighbour")
	l.LAN.Plug(neighbour, 101)

	// heal checks that one node is left, and that the clients of both sides have been told which. They send nothing
	// meanwhile, so only an announcement can correct their caches.
	heal := func(first *lab.Node, undo func()) {
		for client, side := range map[*lab.Host][]*lab.Node{l.Client: {first}, neighbour: first.Others()} {
			client.IP("neighbour flush dev eth0")
			client.Fetch(web)
			waitCached(l, client, web, side...)
		}
		undo()
		winner := l.Owner(web)
		waitCached(l, l.Client, web, winner)
		waitCached(l, neighbour, web, winner)
		l.Keeps(lab.Settling, web, winner)
		waitRecordedOwner(l, web, winner, "eth0")
	}

	// Sides that both reached the API server would agree through it, and never both answer.
	for _, c := range []struct {
		name              string
		withOwner, across []*lab.Host
	}{
		{"the owner had lost the gateway and the API server", nil, []*lab.Host{l.Gateway, l.Control}},
		{"the owner had lost the API server", nil, []*lab.Host{l.Control}},
		{"the other nodes had lost the API server", []*lab.Host{l.Control}, nil},
	} {
		l.Story(t, "a partition heals in which "+c.name, func(*testing.T) {
			first := l.Owner(web)
			l.WaitWatched(first.NIC)
			l.WaitProxied(web)
			heal(first, l.LAN.Partition(
				append(c.withOwner, first.Host, l.Client),
				slices.Concat(c.across, lab.Hosts(first.Others()...), []*lab.Host{neighbour})))
		})
	}

	l.Story(t, "a node that hears nothing, but is heard, takes nothing", func(*testing.T) {
		owner := l.Owner(web)
		l.WaitWatched(owner.NIC)
		wire := l.LAN.Capture()
		undo := l.LAN.Drop("oifname " + l.LAN.Ports(owner.Others()[0].Host))
		l.Keeps(2*lab.Settling, web, owner)
		undo()
		l.Keeps(lab.Settling, web, owner)
		wire.MustNotHaveMoved(web, owner)
	})

	l.Story(t, "two nodes that cannot hear each other break no connection", func(*testing.T) {
		owner := l.Owner(web)
		waitNoWarning(l)
		l.WaitWatched(owner.NIC)
		staysWhileUnheard(l, web, owner, owner.Others()[0])
	})

	// How rarely loss moves an address is a matter of chance, and so for the benchmark.
	l.Story(t, "under 5% loss a dead node is still noticed", func(*testing.T) {
		undo := l.LAN.Lose(5)
		first := l.Owner(web)
		l.WaitWatched(first.NIC)
		powerOff(l, web, first, failoverLimit)
		undo()
		l.Keeps(lab.Settling, web, l.Owner(web))
	})
}

func waitCached(l *lab.Lab, client *lab.Host, s *lab.Service, wanted ...*lab.Node) {
	for _, addr := range s.Addresses() {
		l.Wait(fmt.Sprintf("the cache of %s to point %s to one of %v", client, addr, wanted), func() error {
			if node := client.CachedNode(addr); !slices.Contains(wanted, node) {
				return fmt.Errorf("it points to %v", node)
			}
			return nil
		})
	}
}

// waitWarning waits until one of the nodes warns of something in these words.
func waitWarning(l *lab.Lab, words string, nodes ...*lab.Node) {
	l.Wait(fmt.Sprintf("one of %v to warn of %q", nodes, words), func() error {
		var all []v1alpha1.Note
		for _, node := range nodes {
			for _, w := range node.WaitReport("itself", func(v1alpha1.SpeakerStatus) bool { return true }).Warnings {
				if all = append(all, w); strings.Contains(w.Reason+": "+w.Message+"; "+w.Fix, words) {
					node.Speaker.WaitLog(words)
					return nil
				}
			}
		}
		return fmt.Errorf("they warn of %v", all)
	})
}

func waitNoWarning(l *lab.Lab) {
	for _, node := range l.Nodes {
		node.WaitReport("no warning", func(status v1alpha1.SpeakerStatus) bool { return len(status.Warnings) == 0 })
	}
}

func TestNodesThatCannotHearEachOther(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoRoles(), shortLeases)
	nodes := l.LAN.Ports(lab.Hosts(l.Nodes...)...)
	undo := l.LAN.Drop("iifname " + nodes + " oifname " + nodes) // as on a private VLAN
	l.StartRoles()
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	first := l.Owner(web)

	l.Story(t, "one node answers, and a warning says why failover is slow", func(*testing.T) {
		waitWarning(l, "PeersUnheard", l.Nodes...)
		l.Keeps(2*lab.Settling, web, first)
		l.Client.Fetch(web)
	})

	l.Story(t, "the address still leaves a dead node", func(*testing.T) {
		l.Keeps(lab.Settling, web, powerOff(l, web, first, 2*shortLease+failoverLimit))
	})

	l.Story(t, "one node answers when it is back", func(*testing.T) {
		first.PowerOn()
		waitSteadyOwner(l, web)
	})

	l.Story(t, "the warning goes with its cause", func(*testing.T) {
		undo()
		waitNoWarning(l)
		l.WaitWatched(l.Owner(web).NIC)
	})

	l.Story(t, "one node answers in the end if they stop hearing each other later", func(*testing.T) {
		l.LAN.Drop("iifname " + nodes + " oifname " + nodes)
		waitWarning(l, "PeersUnheard", l.Nodes...)
		waitSteadyOwner(l, web)
		l.Client.Fetch(web)
	})
}

// waitSteadyOwner waits until each of a Service's addresses has had one node answer alone for a while. Without
// hand-over nothing brings two addresses together that a contest has left apart.
func waitSteadyOwner(l *lab.Lab, s *lab.Service) {
	owners, since := map[netip.Addr]*lab.Node{}, time.Now()
	l.Wait("a steady owner of "+s.Name, func() error {
		for _, addr := range s.Addresses() {
			if nodes := l.Answerers(addr); len(nodes) != 1 {
				delete(owners, addr)
				return fmt.Errorf("the answers for %s point to %v", addr, nodes)
			} else if nodes[0] != owners[addr] {
				owners[addr], since = nodes[0], time.Now()
			}
		}
		if steady := time.Since(since); steady < 2*lab.Settling {
			return fmt.Errorf("%v have answered for only %v", owners, steady)
		}
		return nil
	})
}

func TestNodesThatDropICMP(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoRoles(), lab.LongLeases())
	for _, host := range append(lab.Hosts(l.Nodes...), l.Gateway) {
		host.Sysctl("net.ipv4.icmp_echo_ignore_all", "1")
		host.Sysctl("net.ipv6.icmp.echo_ignore_all", "1")
	}
	l.StartRoles()
	l.Apply(lab.DefaultPool)
	wire := l.LAN.Capture()
	web := l.Service("web")
	first := l.Owner(web)

	l.Story(t, "one node answers, and a warning says why failover is slow", func(*testing.T) {
		waitWarning(l, "EchoDropped", first.Others()...)
		l.Keeps(2*lab.Settling, web, first)
		wire.MustNotHaveMoved(web, first)
	})

	l.Story(t, "the address still leaves a dead node", func(*testing.T) {
		l.Keeps(lab.Settling, web, powerOff(l, web, first, failoverLimit))
	})
}

func TestTwoNodesWithoutAGateway(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2), lab.NoRoles(), lab.LongLeases())
	l.Gateway.PullCable()
	l.StartRoles()
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	first := l.Owner(web)
	l.WaitWatched(first.NIC)
	powerOff(l, web, first, failoverLimit)
}
