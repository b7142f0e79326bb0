package netfilter

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

func TestConnectionsLiveThroughAnyMovesAndRestarts(t *testing.T) {
	b := newCluster(t, 4)
	var all flows
	for _, n := range b.nodes[:3] {
		b.route(n)
		all = append(all, b.open("tcp", 3)...)
		b.mustEcho(all)
	}
	last := b.nodes[3]
	b.nodes[0].stop()
	last.stop()
	last.join(b.nodes)
	b.route(last)
	b.mustEcho(all)
	if failures := all.echo(40_000); errors.Join(failures...) != nil {
		t.Fatal(failures)
	}
	b.wait("the hand-overs to show", func() error {
		if shown := last.HandOver().InProgress; len(shown) != 3 || !slices.Equal(shown[0].Addresses, serviceAddresses) {
			return fmt.Errorf("they are %v", shown)
		}
		return nil
	})
	b.route(b.nodes[1])
	b.mustEcho(all)

	t.Log("nft loads what it lists")
	newMachine(t, 0).nft("%s", last.nft("list ruleset"))
}

func TestAPassedPacketCostsOneMore(t *testing.T) {
	b := newCluster(t, 4)
	all := b.open("tcp", 1)
	count := b.countBetweenNodes()
	b.mustEcho(all)
	if count() > 0 {
		t.Fatalf("%d packets passed between nodes before any move", count())
	}
	b.route(b.nodes[1])
	const rounds = 200
	began := time.Now()
	for range rounds {
		b.mustEcho(all)
	}
	// An exchange is at most two packets from the client, and a question at most three packets more.
	questions := 2 + int(time.Since(began)/askInterval)
	if got, most := count(), len(all)*(2*rounds+3*questions); got < len(all)*rounds || got > most {
		t.Errorf("%d packets passed between nodes; want at most %d", got, most)
	}
}

// Under 20% loss a third of the questions go unanswered. Here each retransmission adds a search of its own.
func TestAConnectionOutlastsManyLostQuestions(t *testing.T) {
	b := newCluster(t, 2)
	all := b.open("tcp", 1)
	const way, first = "iifname port2 oifname port1 ether type ", " tcp flags & rst == 0 numgen inc mod 1000 < 20"
	b.drop(way+"ip"+first, way+"ip6"+first)
	time.Sleep(resetDelay) // a node resets nothing until it has been in touch for so long
	b.route(b.nodes[1])
	b.mustEcho(all)
}

func TestOnlyADeadNodesConnectionsAreReset(t *testing.T) {
	b := newCluster(t, 3)
	passed, unknown := b.open("tcp", 3), b.open("tcp", 3)
	b.route(b.nodes[1])
	living := b.open("tcp", 3)
	b.route(b.nodes[2])
	b.mustEcho(passed)
	b.unplug(b.nodes[0])
	b.mustBeReset(slices.Concat(passed, unknown))
	b.mustEcho(living)
}

// Conntrack starts no entry for a FIN, and calls it invalid.
func TestADeadNodesConnectionIsResetIfItsNextPacketIsAFIN(t *testing.T) {
	b := newCluster(t, 3)
	all := b.open("tcp", 1)
	b.unplug(b.nodes[0])
	b.route(b.nodes[1])
	for _, conn := range all {
		err := errors.Join(conn.(*net.TCPConn).CloseWrite(), conn.SetReadDeadline(time.Now().Add(waitLimit)))
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		if !errors.Is(err, syscall.ECONNRESET) {
			t.Fatalf("a connection ended with %v", err)
		}
	}
}

func TestANodeThatMissesTheFirstQuestionsKeepsItsConnections(t *testing.T) {
	b := newCluster(t, 3)
	all := b.open("tcp", 1)
	b.route(b.nodes[1])
	// The client sends nothing after its first packet, as if it had backed off, so the speaker must ask again.
	b.drop(
		"oifname port1 ip saddr 10.77.0.100 ip length > 40", "oifname port1 ip6 saddr fd77::100 ip6 length > 20")
	for _, conn := range all {
		if _, err := conn.Write([]byte{1}); err != nil {
			t.Fatal(err)
		}
	}
	b.wait("the first node to claim them", func() error {
		if shown := b.nodes[1].HandOver().InProgress; len(shown) != 1 || len(shown[0].Addresses) != 2 {
			return fmt.Errorf("the hand-overs are %v", shown)
		}
		return nil
	})
}

func TestANodeThatIsCutOffResetsNothing(t *testing.T) {
	b := newCluster(t, 3)
	all := b.open("tcp", 3)
	b.route(b.nodes[1])
	undo := b.drop("iifname != port100 oifname != port100")
	outcome := make(chan error)
	go func() {
		failures := all.echo(1)
		outcome <- errors.Join(failures...)
	}()
	b.waitOff(b.nodes[1], handover.TestsUnanswered)
	undo()
	if err := <-outcome; err != nil {
		t.Fatal(err)
	}
}

func TestANodeThatKubernetesHasForgottenKeepsItsConnections(t *testing.T) {
	b := newCluster(t, 3)
	first, second := b.open("tcp", 2), b.open("tcp", 2)
	b.nodes[0].stop()
	owner, rest := b.nodes[1], b.nodes[1:]
	owner.know(rest)
	b.route(owner)
	b.mustEcho(first)
	owner.stop()
	owner.join(rest)
	b.waitProven(owner)
	b.mustEcho(second)
}

func TestANodeWithoutTheRulesIsNotAsked(t *testing.T) {
	b := newCluster(t, 2)
	all := b.open("tcp", 3)
	bare, owner := b.addNode(), b.nodes[1]
	owner.know(b.nodes)
	// Asked first, it would reset a connection before the answer came.
	count := b.countBetweenNodes()
	b.route(owner)
	b.mustEcho(all)
	if unreached := owner.HandOver().Unreached; !slices.Equal(unreached, []string{bare.name()}) || count() == 0 {
		t.Errorf("the nodes that are not reached are %v", unreached)
	}
	b.mustEcho(all)
}

func TestAClientsTTLIsNoMessage(t *testing.T) {
	b := newCluster(t, 2)
	const lowest, highest = ttlForeign - 1, ttlAsk + 1
	all := b.open("tcp", highest-lowest+1)
	for i := range all {
		b.setTTL(all[i:i+1], lowest+i%(highest-lowest+1))
	}
	count := b.countBetweenNodes()
	b.mustEcho(all)
	if count() > 0 {
		t.Errorf("%d packets passed between nodes", count())
	}
	b.route(b.nodes[1])
	b.mustEcho(all)
	b.mustEcho(all)
}

func TestStraysCauseBoundedTraffic(t *testing.T) {
	t.Parallel()
	for family, network := range []string{"ip4:tcp", "ip6:tcp"} {
		t.Run(network, func(t *testing.T) { sendStrays(t, family, network) })
	}
}

func sendStrays(t *testing.T, family int, network string) {
	b := newCluster(t, 2)
	all := b.open("tcp", 1)
	owner := b.nodes[1]
	b.route(owner)
	b.mustEcho(all)
	count := b.countBetweenNodes()
	// Without its speaker the node asks once for each, so the count is the rules' own.
	owner.stop()
	const strays = 4 * searchBurst
	began := time.Now()
	b.client.do(func() error {
		raw, err := net.DialIP(network, nil, &net.IPAddr{IP: serviceAddresses[family].AsSlice()})
		if err != nil {
			return err
		}
		defer raw.Close()
		for i := 0; i < strays && err == nil; i++ {
			stray := segment.Segment{
				From: netip.AddrPortFrom(b.client.addresses()[family], uint16(i+1)), Flags: segment.ACK,
				To: netip.AddrPortFrom(serviceAddresses[family], closedPort),
			}
			_, err = raw.Write(stray.Packet()[segment.IPHeaderLength(serviceAddresses[family]):])
		}
		return err
	})
	got := count()
	if most := searchBurst + int(time.Since(began).Seconds()*searchRate) + searchRate; got == 0 || got > most {
		t.Errorf("%d strays caused %d packets between nodes; want at most %d", strays, got, most)
	}
	b.mustEcho(all)
}

func TestHandOverIsOnOnlyWhileTestsGetThrough(t *testing.T) {
	onEachNode := func(rules string) func(*bed) func() {
		return func(b *bed) func() {
			for _, n := range b.nodes {
				n.nft("%s", rules)
			}
			return func() {
				for _, n := range b.nodes {
					n.nft("add table inet fault; delete table inet fault")
					n.nft("add table netdev fault; delete table netdev fault")
				}
			}
		}
	}
	for want, fault := range map[reason.Reason]func(*bed) (undo func()){
		handover.OutputFiltered: onEachNode(`table inet fault { chain out {
			type filter hook output priority 0
			ct state untracked meta l4proto tcp drop
		}; }`),
		handover.ConntrackBypassed: onEachNode(`table netdev fault { chain in {
			type filter hook ingress device eth0 priority 0
			tcp dport 80 ip daddr set 10.244.0.2
		}; }`),
		handover.TestsUnanswered: func(b *bed) func() { return b.drop("ip saddr != { 10.77.0.0/24, 10.77.9.0/24 }") },
	} {
		t.Run(string(want), func(t *testing.T) {
			b := newCluster(t, 2)
			undo := fault(b)
			b.waitOff(b.nodes[0], want)
			undo()
			b.waitProven(b.nodes[0])
		})
	}
}

func TestConnectionsAreCountedUntilTheLastCloses(t *testing.T) {
	b := newCluster(t, 2)
	old := b.nodes[0]
	waitLeft := func(want int) {
		t.Helper()
		b.wait(fmt.Sprint(want, " connections"), func() error {
			if left := old.HandOver().Connections; left == nil || *left != want {
				return fmt.Errorf("the status is %+v", old.HandOver())
			}
			return nil
		})
	}
	old.announce()
	all := b.open("tcp", 3)
	waitLeft(0)
	b.route(b.nodes[1])
	for _, addr := range serviceAddresses {
		old.Keep(addr, servicePorts, false)
	}
	if left := old.HandOver().Connections; left != nil && *left == 0 {
		t.Error("the count from before the loss still shows")
	}
	waitLeft(len(all))
	for _, conn := range all {
		conn.Close()
	}
	waitLeft(0)
}

func TestNothingIsResetWhileANodeIsKnownToLiveBehindAPartition(t *testing.T) {
	b := newCluster(t, 3)
	all, owner := b.open("tcp", 1), b.nodes[1]
	owner.SetPartitioned([]string{b.nodes[0].name()})
	undo := b.drop("iifname port1 oifname port2", "iifname port2 oifname port1")
	b.route(owner)
	outcome := make(chan error)
	go func() { outcome <- errors.Join(all.echo(1)...) }()
	time.Sleep(resetDelay + 5*answerTime)
	undo()
	if err := <-outcome; err != nil {
		t.Fatal(err)
	}
}
