package netfilter

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// newCluster returns a bed whose nodes have proven hand-over to each other. The client uses the first.
func newCluster(t *testing.T, nodes int) *bed {
	t.Parallel()
	b := newBed(t, nodes)
	for _, n := range b.nodes {
		n.join(b.nodes)
	}
	b.waitProven(b.nodes...)
	b.route(b.nodes[0])
	return b
}

// join starts the node's speaker, which knows of some nodes.
func (n *node) join(nodes []*node) {
	n.start(n.rules())
	n.know(nodes)
	for _, addr := range serviceAddresses {
		n.Keep(addr, servicePorts, false)
	}
	n.Prune()
}

func (n *node) know(nodes []*node) {
	var views []*view.Node
	for _, other := range nodes {
		speaker := &view.Speaker{Links: other.links()}
		views = append(views, &view.Node{Name: other.name(), Lease: view.LeaseHeld, Speaker: speaker})
	}
	n.SetNodes(n.name(), n.links(), views)
}

func (m *machine) links() []view.Link {
	addresses := []netip.Prefix{netip.PrefixFrom(m.addresses()[0], 24), netip.PrefixFrom(m.addresses()[1], 64)}
	return []view.Link{{Name: "eth0", MAC: m.mac(), Addresses: addresses}}
}

func (b *bed) waitProven(nodes ...*node) {
	b.Helper()
	for _, n := range nodes {
		b.wait("hand-over on "+n.name(), func() error {
			n.handOver.mu.Lock()
			tested := len(n.handOver.tested)
			n.handOver.mu.Unlock()
			if s := n.HandOver(); s.Off != nil || len(s.Unreached) > 0 || tested != len(serviceAddresses) {
				return fmt.Errorf("it is off for %v, and does not reach %v; the log:\n%s", s.Off, s.Unreached, &n.log)
			}
			return nil
		})
		n.Await()
	}
}

func (b *bed) waitOff(n *node, want reason.Reason) {
	b.Helper()
	b.wait(string(want)+" on "+n.name(), func() error {
		if off := n.HandOver().Off; off == nil || off.Reason != want {
			return fmt.Errorf("hand-over is off for %v", off)
		}
		return nil
	})
}

// drop has the switch drop the frames that fit any of the matches.
func (b *bed) drop(matches ...string) (undo func()) {
	b.fabric.nft("table bridge fault { chain through { type filter hook forward priority 0; }; }")
	for _, match := range matches {
		b.fabric.nft("add rule bridge fault through %s drop", match)
	}
	return func() { b.fabric.nft("delete table bridge fault") }
}

func (b *bed) unplug(n *node) (undo func()) {
	return b.drop(fmt.Sprint("iifname port", n.number), fmt.Sprint("oifname port", n.number))
}

// countBetweenNodes counts the packets to the Service that leave a node, but for tests.
func (b *bed) countBetweenNodes() (count func() int) {
	b.fabric.nft(`table bridge count { chain through {
		type filter hook forward priority 1
		iifname != port100 ip daddr %s ip saddr != %s counter
		iifname != port100 ip6 daddr %s ip6 saddr != %s counter
	}; }`, serviceAddresses[0], testerOf(ipv4, ""), serviceAddresses[1], testerOf(ipv6, ""))
	return func() (sum int) {
		listed := b.fabric.nft("list table bridge count")
		for _, match := range regexp.MustCompile(`packets (\d+)`).FindAllStringSubmatch(listed, -1) {
			packets, _ := strconv.Atoi(match[1])
			sum += packets
		}
		return sum
	}
}

// flows are a client's open connections, or its UDP sockets.
type flows []net.Conn

// open opens some to each of the Service's addresses, and has each carry an exchange.
func (b *bed) open(network string, count int) flows {
	b.Helper()
	all := b.dial(network, count)
	b.mustEcho(all)
	return all
}

// openFromFixedPorts opens connections that have the same ports each time, and begin with a sequence number.
func (b *bed) openFromFixedPorts(count, sequence int) flows {
	b.Helper()
	const firstPort, sendQueue = 2000, 2
	control := func(_, _ string, raw syscall.RawConn) (err error) {
		failure := raw.Control(func(fd uintptr) {
			set := func(option, value int) error { return unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, option, value) }
			err = errors.Join(set(unix.TCP_REPAIR, 1), set(unix.TCP_REPAIR_QUEUE, sendQueue),
				set(unix.TCP_QUEUE_SEQ, sequence), set(unix.TCP_REPAIR, 0))
		})
		return errors.Join(failure, err)
	}
	all := b.dialWith("tcp", count, func(i int) net.Dialer {
		return net.Dialer{Timeout: waitLimit, LocalAddr: &net.TCPAddr{Port: firstPort + i}, Control: control}
	})
	b.mustEcho(all)
	return all
}

func (b *bed) dial(network string, count int) flows {
	b.Helper()
	return b.dialWith(network, count, func(int) net.Dialer { return net.Dialer{Timeout: waitLimit} })
}

func (b *bed) dialWith(network string, count int, nth func(int) net.Dialer) (all flows) {
	b.Helper()
	b.client.do(func() error {
		for _, addr := range serviceAddresses {
			for range count {
				dialer := nth(len(all))
				conn, err := dialer.Dial(network, netip.AddrPortFrom(addr, servicePort).String())
				if err != nil {
					return err
				}
				b.Cleanup(func() { conn.Close() })
				all = append(all, conn)
			}
		}
		return nil
	})
	return all
}

// echo has all send some bytes at once, and returns each one's failure.
func (all flows) echo(size int) []error {
	failures := make([]error, len(all))
	done := make(chan struct{})
	for i, conn := range all {
		go func() {
			_, failures[i] = exchange(conn, size, waitLimit)
			done <- struct{}{}
		}()
	}
	for range all {
		<-done
	}
	return failures
}

func (b *bed) mustEcho(all flows) {
	b.Helper()
	if failures := all.echo(1); errors.Join(failures...) != nil {
		failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil })
		b.Fatalf("%d of %d broke, the first with: %v", len(failures), len(all), failures[0])
	}
}

func (b *bed) mustBeReset(all flows) {
	b.Helper()
	began := time.Now()
	failures := all.echo(1)
	for _, err := range failures {
		if !errors.Is(err, syscall.ECONNRESET) {
			b.Fatalf("a connection ended with %v", err)
		}
	}
	b.Logf("all were reset after %v", time.Since(began))
}

// mustBeServedBy checks the node at the far end of UDP flows.
func (b *bed) mustBeServedBy(n *node, all flows, size int) {
	b.Helper()
	for _, conn := range all {
		if server, err := exchange(conn, size, waitLimit); err != nil || int(server) != n.number {
			b.Fatalf("the flow to %s is served by node %d, not by %s: %v", conn.RemoteAddr(), server, n.name(), err)
		}
	}
}

func (b *bed) setTTL(all flows, ttl int) {
	for _, conn := range all {
		level, option := unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
		if netip.MustParseAddrPort(conn.RemoteAddr().String()).Addr().Is4() {
			level, option = unix.IPPROTO_IP, unix.IP_TTL
		}
		raw, err := conn.(syscall.Conn).SyscallConn()
		if err == nil {
			failure := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), level, option, ttl) })
			err = errors.Join(err, failure)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
