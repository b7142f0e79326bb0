package netfilter

import (
	"errors"
	"net"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
)

// Conntrack calls a packet invalid only if its numbers are ahead of the entry's. The client's are chosen here, and the
// servers' are ahead for about half of the connections.
const staleSequence = 1 << 30

var sequences = map[string]int{"behind": 1 << 29, "ahead": 3 << 29}

// reusePorts opens connections through the second node, with ports for which the first has stale entries. It leaves out
// the one in 256 whose server has drawn numbers too like the entry's for the checks.
func (b *bed) reusePorts(sequence int) flows {
	stale := b.openFromFixedPorts(8, staleSequence)
	undo := b.unplug(b.nodes[0])
	old := map[string]uint32{}
	for _, conn := range stale {
		old[conn.LocalAddr().String()] = b.nextNumbers(conn)[0]
		if err := errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close()); err != nil {
			b.Fatal(err)
		}
	}
	b.route(b.nodes[1])
	again := b.openFromFixedPorts(8, sequence)
	undo()
	b.waitProven(b.nodes...)
	return slices.DeleteFunc(again, func(conn net.Conn) bool {
		return old[conn.LocalAddr().String()]-b.nextNumbers(conn)[0] <= maxInFlight
	})
}

func TestAStaleEntryForTheSamePortsClaimsNothing(t *testing.T) {
	for name, sequence := range sequences {
		t.Run(name, func(t *testing.T) {
			b := newCluster(t, 3)
			again := b.reusePorts(sequence)
			for _, n := range []*node{b.nodes[2], b.nodes[0]} {
				b.route(n)
				b.mustEcho(again)
				if shown := n.handOver.handed(); len(shown) != 1 || shown[b.nodes[1].mac()] == nil {
					t.Errorf("the claims at %s are %v", n.name(), shown)
				}
			}
		})
	}
}

func TestADeadNodesConnectionsAreResetDespiteStaleEntries(t *testing.T) {
	t.Parallel()
	for name, sequence := range sequences {
		t.Run(name, func(t *testing.T) {
			b := newCluster(t, 3)
			again := b.reusePorts(sequence)
			b.route(b.nodes[2])
			b.mustEcho(again[:4])
			b.route(b.nodes[0])
			b.mustEcho(again[:4])
			b.unplug(b.nodes[1])
			b.mustBeReset(again)
		})
	}
}

// The connections stay idle meanwhile, so a reset with the number that they expect would end them.
func TestAnOddPacketResetsNoConnectionOfTheNodesOwn(t *testing.T) {
	t.Parallel()
	for name, liberal := range map[string]string{"strict": "0", "liberal": "1"} {
		t.Run(name, func(t *testing.T) {
			b := newCluster(t, 2)
			owner := b.nodes[0]
			owner.sysctl("netfilter/nf_conntrack_tcp_be_liberal", liberal)
			all := b.open("tcp", 2)
			for _, offsets := range [][2]uint32{{1 << 30, 0}, {3 << 30, 0}, {0, 1 << 30}, {0, 3 << 30}} {
				for _, conn := range all {
					b.sendACK(conn, offsets[0], offsets[1])
				}
				time.Sleep(resetDelay + 3*answerTime)
			}
			b.mustEcho(all)
		})
	}
}

// sendACK sends an acknowledgement of a connection's, with its two numbers off by some amounts.
func (b *bed) sendACK(conn net.Conn, sequence, acknowledgement uint32) {
	from, to := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	next := b.nextNumbers(conn)
	ack := segment.Advanced(segment.Segment{From: from, To: to}.Packet(), next[1]+sequence, next[0]+acknowledgement)
	network := map[bool]string{true: "ip4:tcp", false: "ip6:tcp"}[to.Addr().Is4()]
	b.client.do(func() error {
		raw, err := net.DialIP(network, nil, &net.IPAddr{IP: to.Addr().AsSlice()})
		if err != nil {
			return err
		}
		defer raw.Close()
		_, err = raw.Write(segment.BareACK(ack, 1)[segment.IPHeaderLength(to.Addr()):])
		return err
	})
}

// nextNumbers returns those of the next byte that a connection will receive, and of the next that it will send.
func (b *bed) nextNumbers(conn net.Conn) (next [2]uint32) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		b.Fatal(err)
	}
	failure := raw.Control(func(fd uintptr) {
		set := func(option, value int) {
			err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.SOL_TCP, option, value))
		}
		set(unix.TCP_REPAIR, unix.TCP_REPAIR_ON)
		for i := range next {
			set(unix.TCP_REPAIR_QUEUE, i+1)
			number, unread := unix.GetsockoptInt(int(fd), unix.SOL_TCP, unix.TCP_QUEUE_SEQ)
			next[i], err = uint32(number), errors.Join(err, unread)
		}
		set(unix.TCP_REPAIR, unix.TCP_REPAIR_OFF_NO_WP)
	})
	if err = errors.Join(err, failure); err != nil {
		b.Fatal(err)
	}
	return next
}
