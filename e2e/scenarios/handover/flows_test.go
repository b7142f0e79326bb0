package handover_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// flows are a client's sockets, which are silent between exchanges.
type flows []net.Conn

// openFlows opens some to a port of each of web's addresses. A nil dialer is the usual one.
func (c *cluster) openFlows(
	t *testing.T, network string, port uint16, count int, dialer func(nth int) net.Dialer,
) (all flows) {
	t.Helper()
	addresses := c.web.Addresses()
	t.Cleanup(func() { all.close() })
	err := c.Client.Do(func() error {
		for i := range count * len(addresses) {
			var d net.Dialer
			if dialer != nil {
				d = dialer(i)
			}
			conn, err := d.Dial(network, netip.AddrPortFrom(addresses[i/count], port).String())
			if err != nil {
				return err
			}
			all = append(all, conn)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func (all flows) close() {
	for _, conn := range all {
		conn.Close()
	}
}

// exchange sends a request once, and reads until the reply has an end.
func exchange(conn net.Conn, request, end string) error {
	_, err := conn.Write([]byte(request))
	err = errors.Join(err, conn.SetReadDeadline(time.Now().Add(lab.Patience)))
	for reply, buffer := []byte{}, make([]byte, 512); err == nil && !bytes.HasSuffix(reply, []byte(end)); {
		var n int
		n, err = conn.Read(buffer)
		reply = append(reply, buffer[:n]...)
	}
	return err
}

func (all flows) mustExchange(t *testing.T, request, end string) {
	t.Helper()
	// All nodes share one kernel's queue of 1,000 packets, and a search is a packet to each.
	var group errgroup.Group
	group.SetLimit(16)
	for _, conn := range all {
		group.Go(func() error {
			err := exchange(conn, request, end)
			if err != nil {
				all.close() // so that the others do not wait too
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func (all flows) mustEcho(t *testing.T) {
	t.Helper()
	all.mustExchange(t, "?", "?")
}

// entries counts a node's conntrack entries for a port of a Service.
func entries(node *lab.Node, s *lab.Service, protocol string, port uint16, filters ...string) (count int) {
	for _, addr := range s.Addresses() {
		args := []string{"--dump", "--proto=" + protocol, "--orig-dst=" + addr.String(), fmt.Sprint("--dport=", port)}
		count += strings.Count(node.Run("conntrack", append(args, filters...)...), "\n")
	}
	return count
}

// mustHaveUDPFlows checks how many of web's a node translates. A flow's pod and source go with its entry.
func (c *cluster) mustHaveUDPFlows(t *testing.T, node *lab.Node, want int) {
	t.Helper()
	if got := entries(node, c.web, "udp", c.web.Port+1); got != want {
		t.Fatalf("%s has %d UDP flows, want %d", node, got, want)
	}
}

// startFlowsUntil starts a UDP flow every few milliseconds, with one datagram. It returns the failures.
func (c *cluster) startFlowsUntil(end <-chan struct{}, addresses []netip.Addr) error {
	var group errgroup.Group
	for i := 0; ; i++ {
		select {
		case <-end:
			return group.Wait()
		case <-time.After(lab.EchoInterval):
		}
		group.Go(func() error {
			var conn net.Conn
			server := netip.AddrPortFrom(addresses[i%len(addresses)], c.web.Port+1).String()
			if err := c.Client.Do(func() (err error) { conn, err = net.Dial("udp", server); return err }); err != nil {
				return err
			}
			defer conn.Close()
			return exchange(conn, "?", "?")
		})
	}
}

func (c *cluster) datagrams(t *testing.T) {
	c.Story(t, "UDP flows keep their node through a move, and no new one is lost as that dies", func(t *testing.T) {
		c.moveTo(c.birch)
		older := c.openFlows(t, "udp", c.web.Port+1, 50, nil)
		older.mustEcho(t)
		c.moveTo(c.elm)
		older.mustEcho(t)
		c.mustHaveUDPFlows(t, c.elm, 0)

		end, outcome, addresses := make(chan struct{}), make(chan error), c.web.Addresses()
		go func() { outcome <- c.startFlowsUntil(end, addresses) }()
		c.birch.PowerOff()
		time.Sleep(time.Second)
		close(end)
		if err := <-outcome; err != nil {
			t.Error(err)
		}
		c.birch.PowerOn()
		c.waitProxied(c.web)
		waitHandOver(c.Nodes...)
	})
}

// fromFixedPorts makes connections that have the same ports each time, and begin with a sequence number.
func fromFixedPorts(sequence int) func(int) net.Dialer {
	const firstPort, sendQueue = 2000, 2
	control := func(_, _ string, raw syscall.RawConn) (err error) {
		failure := raw.Control(func(fd uintptr) {
			set := func(name, value int) error { return unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, name, value) }
			err = errors.Join(set(unix.TCP_REPAIR, 1), set(unix.TCP_REPAIR_QUEUE, sendQueue),
				set(unix.TCP_QUEUE_SEQ, sequence), set(unix.TCP_REPAIR, 0))
		})
		return errors.Join(failure, err)
	}
	return func(nth int) net.Dialer {
		return net.Dialer{LocalAddr: &net.TCPAddr{Port: firstPort + nth}, Control: control}
	}
}

func (c *cluster) staleEntries(t *testing.T) {
	c.Story(t, "a node returns with entries for ports that are in use again", func(t *testing.T) {
		echo := c.web.Port + 1
		c.keepUDPEntries()
		c.moveTo(c.birch)
		stale := c.openFlows(t, "tcp", echo, 10, fromFixedPorts(1<<30))
		datagrams := c.openFlows(t, "udp", echo, 10, nil)
		stale.mustEcho(t)
		datagrams.mustEcho(t)
		c.WaitWatched(c.birch.NIC)
		undo := c.birch.Block()
		for _, conn := range stale {
			if err := errors.Join(conn.(*net.TCPConn).SetLinger(0), conn.Close()); err != nil {
				t.Fatal(err)
			}
		}
		owner := c.WaitOwner(c.web, c.birch.Others()...)
		c.waitClientUses(owner, c.web)
		again := c.openFlows(t, "tcp", echo, 10, fromFixedPorts(1<<29))
		again.mustEcho(t)
		datagrams.mustEcho(t)
		c.birch.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
		undo()
		c.WaitOwner(c.web, owner)
		waitHandOver(c.Nodes...)
		c.waitNoUDPFlows(c.birch)
		c.birch.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
		for _, node := range append(owner.Others(), owner) {
			c.moveTo(node)
			again.mustEcho(t)
		}
	})
}

func (c *cluster) standIn(t *testing.T) {
	c.Story(t, "a node that has stood in for a while keeps no entry that could claim a UDP flow", func(t *testing.T) {
		echo := c.web.Port + 1
		c.keepUDPEntries()
		c.moveTo(c.birch)
		datagrams := c.openFlows(t, "udp", echo, 10, nil)
		datagrams.mustEcho(t)
		// So birch ranks first, and keeps the address when it returns.
		for _, other := range c.birch.Others() {
			other.SetCondition(corev1.NodeReady, corev1.ConditionFalse)
		}
		c.WaitWatched(c.birch.NIC)
		undo := c.birch.Block()
		standIn := c.WaitOwner(c.web, c.birch.Others()...)
		c.waitClientUses(standIn, c.web)
		datagrams.mustEcho(t)
		undo()
		c.WaitOwner(c.web, c.birch)
		c.waitNoUDPFlows(standIn)
		c.WaitOwner(c.web, c.birch)
		for _, other := range c.birch.Others() {
			other.SetCondition(corev1.NodeReady, corev1.ConditionTrue)
		}
		waitHandOver(c.Nodes...)
		c.moveTo(standIn)
		datagrams.mustEcho(t)
		c.mustHaveUDPFlows(t, standIn, 0)
	})
}

// keepUDPEntries deletes those of earlier stories, and has new ones outlast any wait, so that none goes by itself.
func (c *cluster) keepUDPEntries() {
	for _, node := range c.Nodes {
		node.Run("conntrack", "--flush")
		node.Sysctl("net.netfilter.nf_conntrack_udp_timeout", "600")
		node.Sysctl("net.netfilter.nf_conntrack_udp_timeout_stream", "600")
	}
}

func (c *cluster) waitNoUDPFlows(node *lab.Node) {
	c.Wait(node.Name+" to drop its UDP flows", func() error {
		if left := entries(node, c.web, "udp", c.web.Port+1); left > 0 {
			return fmt.Errorf("it has %d", left)
		}
		return nil
	})
}
