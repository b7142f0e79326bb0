package netfilter

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// fragmented is the size of a datagram that needs three packets.
const fragmented = 4000

func (b *bed) movePlanned(from, to *node) {
	for _, addr := range serviceAddresses {
		to.MovedFrom(addr, from.name())
	}
	to.Await()
	b.route(to)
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

func TestANodeThatHasReturnedClaimsNoUDPFlow(t *testing.T) {
	b := newCluster(t, 3)
	returned, second, third := b.nodes[0], b.nodes[1], b.nodes[2]
	all := b.open("udp", 3)
	b.route(second)
	b.mustBeServedBy(second, all, 1)
	for _, addr := range serviceAddresses {
		returned.LostInFailure(addr)
	}
	b.wait("its entries to go", func() (err error) {
		returned.do(func() error {
			return eachFlow(func(f flow) {
				if slices.Contains(serviceAddresses, f.destination) {
					err = fmt.Errorf("it has one for %s", f.destination)
				}
			})
		})
		return err
	})
	b.movePlanned(second, third)
	b.mustBeServedBy(second, all, 1)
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
