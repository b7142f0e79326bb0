package kernel_test

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// flows are a client's TCP connections or UDP sockets. They are silent between two echoes.
type flows []net.Conn

// open opens six to each of a Service's addresses, which is two for each pod.
func (c *ipvsLab) open(t *testing.T, network string, s *lab.Service) (all flows) {
	t.Helper()
	for _, addr := range slices.Repeat(s.Addresses(), 6) {
		all = append(all, c.dial(t, network, nil, netip.AddrPortFrom(addr, s.Port+1).String()))
	}
	all.mustEcho(t)
	return all
}

func (c *ipvsLab) dial(t *testing.T, network string, from net.Addr, to string) (conn net.Conn) {
	t.Helper()
	err := c.Client.Do(func() (err error) {
		conn, err = (&net.Dialer{LocalAddr: from, Timeout: lab.Patience, KeepAlive: -1}).Dial(network, to)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// echo sends a byte on each, and returns the failures.
func (all flows) echo() (failures []error) {
	deadline, failed := time.Now().Add(lab.Patience), make([]error, len(all))
	for i, conn := range all {
		_, failed[i] = conn.Write([]byte{'?'})
	}
	for i, conn := range all {
		if failed[i] == nil {
			failed[i] = conn.SetReadDeadline(deadline)
		}
		if failed[i] == nil {
			_, failed[i] = conn.Read(make([]byte, 1))
		}
	}
	return slices.DeleteFunc(failed, func(err error) bool { return err == nil })
}

// mustEcho tries one at a time. In a burst, an emulated node would answer later than a datagram waits.
func (all flows) mustEcho(t *testing.T) {
	t.Helper()
	for i := range all {
		if failures := all[i : i+1].echo(); len(failures) > 0 {
			t.Fatalf("flow %d of %d broke: %v", i+1, len(all), failures[0])
		}
	}
}

// startEcho is mustEcho across a fault: the client sends now, and again as TCP does, and mustEnd waits for the replies.
func (all flows) startEcho(t *testing.T) (mustEnd func()) {
	outcome := make(chan []error, 1)
	go func() { outcome <- all.echo() }()
	return func() {
		t.Helper()
		if failures := <-outcome; len(failures) > 0 {
			t.Fatalf("%d of %d connections broke, the first with: %v", len(failures), len(all), failures[0])
		}
	}
}

func (all flows) mustBeReset(t *testing.T) {
	t.Helper()
	failures := all.echo()
	isOther := func(err error) bool { return !errors.Is(err, syscall.ECONNRESET) }
	if len(all) == 0 || len(failures) != len(all) || slices.ContainsFunc(failures, isOther) {
		t.Fatalf("%d connections ended with:\n%v", len(all), errors.Join(failures...))
	}
}

func (all flows) close() {
	for _, conn := range all {
		conn.Close()
	}
}

// carried returns the flows that the node's IPVS has an entry for, but for those that lead to some nodes' pods.
func (m *machine) carried(all flows, without ...*lab.Node) flows {
	entries := map[string]bool{}
	for line := range strings.Lines(strings.ToLower(m.onNode("ipvsadm --list --connection --numeric"))) {
		if f := strings.Fields(line); len(f) == 6 {
			pod, _ := netip.ParseAddrPort(f[5]) // the heading has none
			entries[f[0]+f[3]+f[4]] = !slices.ContainsFunc(without, func(node *lab.Node) bool {
				return slices.Contains(podAddresses(node), pod.Addr())
			})
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(conn net.Conn) bool {
		return !entries[conn.LocalAddr().Network()+conn.LocalAddr().String()+conn.RemoteAddr().String()]
	})
}
