package netfilter

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// fragmented is the size of a datagram that needs three packets.
const fragmented = 4000

func (b *bed) movePlanned(from, to *node) {
	for _, addr := range serviceAddresses {
		to.MovedFrom(addr, from.name())
	}
	to.Await()
	b.route(to)
	for _, addr := range serviceAddresses {
		from.Lost(addr)
	}
}

func TestUDPFlowsKeepTheirNodeThroughPlannedMoves(t *testing.T) {
	b := newCluster(t, 3)
	first, second, third := b.nodes[0], b.nodes[1], b.nodes[2]
	oldest, large := b.open("udp", 5), b.open("udp", 1)
	b.movePlanned(first, second)
	b.mustBeServedBy(first, oldest, 1)
	b.mustBeServedBy(first, large, fragmented)
	older := b.open("udp", 5)
	b.mustBeServedBy(second, older, 1)
	b.movePlanned(second, third)
	for range 2 {
		b.mustBeServedBy(first, oldest, 1)
		b.mustBeServedBy(second, older, 1)
		time.Sleep(askInterval)
	}

	t.Log("the flows of a former owner that has died go on here")
	b.unplug(second)
	for _, conn := range older[4:6] {
		b.wait("a reply", func() error { _, err := exchange(conn, 1, askInterval); return err })
	}
	b.mustBeServedBy(first, oldest, 1)
}

// Each flow sends one datagram, and never repeats it.
func TestNoNewFlowIsLostWhenTheFormerOwnerDies(t *testing.T) {
	b := newCluster(t, 2)
	former, owner := b.nodes[0], b.nodes[1]
	b.movePlanned(former, owner)
	// The tests still get through, so this is the time before a death is noticed, however long it lasts.
	b.drop(fmt.Sprintf("oifname port%d meta l4proto != { tcp, icmpv6 } ether type != arp", former.number))
	b.mustBeServedBy(owner, b.open("udp", 20), 1)
	b.mustBeServedBy(owner, b.dial("udp", 1), fragmented)
	b.unplug(former)
	b.mustBeServedBy(owner, b.open("udp", 20), 1)
}

func TestASilentUDPFlowKeepsItsNodeThroughARestartOfTheOwnersSpeaker(t *testing.T) {
	b := newCluster(t, 2)
	former, owner := b.nodes[0], b.nodes[1]
	silent := b.open("udp", 3)
	b.movePlanned(former, owner)
	owner.stop()
	owner.join(b.nodes)
	b.waitProven(owner)
	b.mustBeServedBy(former, silent, 1)
}

func TestAUDPFlowKeepsItsNodeThroughALostQuestion(t *testing.T) {
	b := newCluster(t, 2)
	former, owner := b.nodes[0], b.nodes[1]
	all := b.open("udp", 1)
	b.movePlanned(former, owner)
	b.drop(fmt.Sprintf("oifname port%d udp length 10", former.number))
	for _, conn := range all {
		b.mustBeServedBy(former, flows{conn}, 1)
		time.Sleep(2 * askInterval)
		if _, err := exchange(conn, 2, 2*askInterval); err == nil {
			t.Fatal("a datagram that the switch drops got a reply")
		}
		b.mustBeServedBy(former, flows{conn}, 1)
	}
}

// datagramFlows counts the node's entries for the Service's UDP flows.
func (n *node) datagramFlows() (count int) {
	n.do(func() error {
		return eachFlow(func(f flow) {
			if f.protocol == unix.IPPROTO_UDP && slices.Contains(serviceAddresses, f.destination) {
				count++
			}
		})
	})
	return count
}

// settle reads the replies that are on their way.
func (all flows) settle() {
	for _, conn := range all {
		for err := error(nil); err == nil; {
			if err = conn.SetReadDeadline(time.Now().Add(5 * holdTime)); err == nil {
				_, err = conn.Read(make([]byte, 1))
			}
		}
	}
}

func TestASlowUDPFlowKeepsItsNodeThroughOneLostMessage(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]string{
		"question": "iifname port2 oifname port1", "answer": "iifname port1 oifname port2",
	} {
		t.Run(name, func(t *testing.T) {
			b := newCluster(t, 2)
			former, owner := b.nodes[0], b.nodes[1]
			all := b.open("udp", 1)
			b.movePlanned(former, owner)
			// The first datagram is offered, and the second goes to a node that is known.
			for _, pause := range []time.Duration{0, resetDelay} {
				time.Sleep(pause)
				first := " meta l4proto udp numgen inc mod 1000 == 0"
				undo := b.drop(way+" ether type ip"+first, way+" ether type ip6"+first)
				b.mustBeServedBy(former, all, 1)
				all.settle()
				undo()
				if moved := owner.datagramFlows(); moved > 0 {
					t.Fatalf("after a pause of %v, %d flows have moved", pause, moved)
				}
			}
		})
	}
}

func TestAUDPFlowKeepsItsNodeThroughALateAnswer(t *testing.T) {
	b := newCluster(t, 3)
	former, owner, third := b.nodes[0], b.nodes[1], b.nodes[2]
	all := b.open("udp", 1)
	b.movePlanned(former, owner)
	// The answers wait in the former owner's kernel for as long as it lacks the owner's MAC.
	for _, way := range []string{"iifname port1 oifname port2", "iifname port2 oifname port1"} {
		b.drop(way+" ether type arp", way+" meta l4proto icmpv6")
	}
	for i, family := range []string{"ipv4", "ipv6"} {
		former.sysctl(family+"/neigh/eth0/mcast_solicit", "100")
		owner.ip("neighbour replace %s lladdr %s dev eth0", former.addresses()[i], former.mac())
		former.ip("neighbour delete %s dev eth0", owner.addresses()[i])
	}
	b.mustBeServedBy(former, all, 1)
	b.wait("the owner to give up", func() error {
		if served := owner.datagramFlows(); served < len(all) {
			return fmt.Errorf("it serves %d flows", served)
		}
		return nil
	})
	for _, addr := range owner.addresses() {
		former.ip("neighbour replace %s lladdr %s dev eth0", addr, owner.mac())
	}
	all.settle()
	b.mustBeServedBy(former, all, 1)

	t.Log("the entries that the owner made meanwhile claim nothing")
	b.movePlanned(owner, third)
	b.mustBeServedBy(former, all, 1)
	all.settle()
	if claims := third.handOver.handed(); len(claims) != 1 {
		t.Errorf("the claims are %v", claims)
	}
}

func (b *bed) waitDatagramFlows(n *node, want int) {
	b.Helper()
	b.wait("the entries of "+n.name()+" to go", func() error {
		if left := n.datagramFlows(); left != want {
			return fmt.Errorf("it has %d", left)
		}
		return nil
	})
}

func TestANodeThatLosesAnAddressWithNoNoticeClaimsNoUDPFlow(t *testing.T) {
	b := newCluster(t, 3)
	returned, second, third := b.nodes[0], b.nodes[1], b.nodes[2]
	all := b.open("udp", 3)
	b.route(second)
	b.mustBeServedBy(second, all, 1)
	for _, addr := range serviceAddresses {
		returned.Lost(addr)
	}
	b.waitDatagramFlows(returned, 0)
	b.movePlanned(second, third)
	b.mustBeServedBy(second, all, 1)
}

func TestAnEarlierOwnerKeepsItsUDPFlowsUntilAMoveIsNotPlanned(t *testing.T) {
	b := newCluster(t, 3)
	earlier, second, third := b.nodes[0], b.nodes[1], b.nodes[2]
	silent := b.open("udp", 3)
	b.movePlanned(earlier, second)
	time.Sleep(resetDelay + noticeTime + 2*sweepDelay)
	if left := earlier.datagramFlows(); left != len(silent) {
		t.Fatalf("%d of %d entries are left after a planned move", left, len(silent))
	}
	b.mustBeServedBy(earlier, silent, 1)

	t.Log("the owner dies")
	b.unplug(second)
	for _, addr := range serviceAddresses {
		third.Seized(addr)
	}
	b.route(third)
	b.mustBeServedBy(third, silent, 1)
	b.waitDatagramFlows(earlier, 0)
}

func TestANoticeWaitsForASpeakerThatIsAway(t *testing.T) {
	b := newCluster(t, 2)
	away, owner := b.nodes[0], b.nodes[1]
	b.open("udp", 3)
	away.stop()
	for _, addr := range serviceAddresses {
		owner.Seized(addr)
	}
	b.wait("the notice", func() error {
		if !strings.Contains(away.nft("list set ip6 fairlead seized"), serviceAddresses[1].String()) {
			return errors.New("it has not come")
		}
		return nil
	})
	away.join(b.nodes)
	b.waitDatagramFlows(away, 0)
}

func TestANodeThatTakesItsAddressBackAtOnceLeavesNoSecondEntry(t *testing.T) {
	b := newCluster(t, 2)
	owner, standIn := b.nodes[0], b.nodes[1]
	owner.announce()
	older := b.open("udp", 2)
	b.route(standIn)
	b.mustBeServedBy(standIn, older, 1)
	newer := b.open("udp", 1)
	for _, addr := range serviceAddresses {
		owner.Lost(addr)
	}
	b.movePlanned(standIn, owner)
	b.mustBeServedBy(standIn, newer, 1)
	b.waitDatagramFlows(standIn, len(newer))
}

func TestAStandInKeepsOnlyTheUDPFlowsThatArePassedToIt(t *testing.T) {
	b := newCluster(t, 2)
	standIn, owner := b.nodes[0], b.nodes[1]
	owner.announce()
	older := b.open("udp", 2)
	b.movePlanned(standIn, owner)
	b.mustBeServedBy(standIn, older, 1)
	newer := b.open("udp", 2)
	b.waitNoticesSent(owner)
	for _, addr := range serviceAddresses {
		standIn.Seized(addr)
	}
	b.route(standIn)
	b.mustBeServedBy(standIn, newer, 1)
	b.route(owner)
	for _, addr := range serviceAddresses {
		standIn.Lost(addr)
	}
	b.waitDatagramFlows(standIn, len(older))
	b.mustBeServedBy(standIn, older, 1)
	b.movePlanned(owner, standIn)
	b.mustBeServedBy(owner, newer, 1)
}

func TestOnlyClientsDatagramsAreOffered(t *testing.T) {
	b := newCluster(t, 2)
	former, owner := b.nodes[0], b.nodes[1]
	owner.announce()
	b.movePlanned(former, owner)

	t.Log("the former owner has an entry for what it sends itself")
	for i, addr := range serviceAddresses {
		former.ip("route add %s via %s", addr, owner.addresses()[i])
		b.wait("a refusal", func() error { return former.isRefused(addr) })
	}

	t.Log("a pod's datagram would come back by a link that does not lead to it")
	pod := newMachine(t, 0)
	gateway := owner.addresses()[0]
	owner.ip("link add pod up type veth peer name eth0 netns /proc/%d/fd/%d\nroute add 10.244.0.2 dev pod",
		os.Getpid(), pod.namespace.Fd())
	pod.ip("link set eth0 up\naddress add 10.244.0.2/32 dev eth0\nroute add default via %s dev eth0 onlink", gateway)
	owner.sysctl("ipv4/conf/all/rp_filter", "1")
	b.wait("a reply", func() error { return pod.knock("udp", serviceAddresses[0], servicePort) })
}

func TestALostTestEndsNoOffers(t *testing.T) {
	b := newCluster(t, 2)
	former, owner := b.nodes[0], b.nodes[1]
	silent := b.open("udp", 1)
	b.movePlanned(former, owner)
	// Two of every three are lost.
	b.drop("oifname port1 ip protocol tcp tcp dport 80 numgen inc mod 3 > 0")
	b.drop("oifname port1 ip6 nexthdr tcp tcp dport 80 numgen inc mod 3 > 0")
	for range 20 {
		for _, table := range owner.handOver.tables {
			if offered, err := table.read(table.former); len(offered) == 0 {
				t.Fatalf("the offers have ended (error: %v)", err)
			}
		}
		time.Sleep(answerTime / 2)
	}
	b.mustBeServedBy(former, silent, 1)
}

func TestTheNoticeOfASeizureIsSentThoughTheAddressGoesAgainAtOnce(t *testing.T) {
	b := newCluster(t, 2)
	standIn, owner := b.nodes[0], b.nodes[1]
	owner.announce()
	b.movePlanned(standIn, owner)
	b.waitNoticesSent(owner)
	b.route(standIn)
	b.open("udp", 2)
	b.route(owner)
	for _, addr := range serviceAddresses {
		standIn.Seized(addr)
		standIn.Lost(addr)
	}
	b.waitDatagramFlows(standIn, 0)
}

func (b *bed) waitNoticesSent(n *node) {
	b.Helper()
	b.wait("the last notice of "+n.name(), func() error {
		n.handOver.mu.Lock()
		defer n.handOver.mu.Unlock()
		if left := len(n.handOver.notices); left > 0 {
			return fmt.Errorf("%d are still repeated", left)
		}
		return nil
	})
	// It is sent just after it is taken off the list.
	time.Sleep(2 * answerTime)
}
