package bgp_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
)

// These mostly wait, so they run side by side, each on a network of its own.
func TestDefaultTimersOnTheWire(t *testing.T) {
	t.Parallel()
	n := neighbor{address: ip("10.77.0.21")}
	route := nthRoute(n, 1)
	start := func(t *testing.T, option string) (*wireLab, wireSession) {
		t.Parallel()
		w, n := newWireLab(t), n
		n.option = option
		w.startRouter(lab.BIRD, n)
		s := w.connect(t, configFor(n), route)
		w.waitHops(route, n.address)
		return w, s
	}
	holds := func(w *wireLab, s wireSession, period time.Duration) {
		w.Holds(period, "the session to stay up", func() error {
			if status := s.Status(); status.State != session.Established {
				return status.Failure
			}
			return nil
		})
	}
	t.Run("both ends give up a dead path", func(t *testing.T) {
		w, s := start(t, "")
		w.node.Nft("table inet dead { chain in { type filter hook input priority 0; policy drop; }\n" +
			"chain out { type filter hook postrouting priority 0; policy drop; }\n}")
		// By a hold time of 90 s, neither would within a minute.
		w.WaitUpTo(40*time.Second, "the route to go", func() error { return w.router.HasNextHops(route.Prefix) })
		w.waitFailure(s, "took none of our messages")
	})
	for _, kind := range []lab.RouterKind{lab.BIRD, lab.FRR} {
		t.Run(string(kind)+" keeps no route of a dead node for a graceful restart", func(t *testing.T) {
			t.Parallel()
			w, c := newWireLab(t), configFor(n)
			c.HoldTime, c.RestartTime = 9*time.Second, 2*time.Minute
			w.startRouter(kind, n)
			w.connect(t, c, route)
			w.waitHops(route, n.address)
			w.node.PullCable()
			w.WaitUpTo(time.Minute, "the route to go", func() error { return w.router.HasNextHops(route.Prefix) })
		})
	}
	t.Run("a router that is slow with its keepalives keeps its routes", func(t *testing.T) {
		t.Parallel()
		w := newWireLab(t)
		s, conn := w.connectToScript(t, configFor(n))
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		holds(w, s, 18*time.Second)
	})
	t.Run("a router with a hold time of 0 keeps its routes", func(t *testing.T) {
		w, s := start(t, "hold time 0")
		holds(w, s, 18*time.Second)
		w.waitHops(route, n.address)
	})
	t.Run("a pause of the LAN is ridden out", func(t *testing.T) {
		w, s := start(t, "")
		pause := 8 * time.Second
		if _, err := os.Stat("/proc/sys/net/ipv4/tcp_rto_max_ms"); err != nil {
			pause = 5 * time.Second
		}
		w.LAN.DropFor(pause, "meta l4proto tcp")
		holds(w, s, 16*time.Second-pause)
	})
	t.Run("a router that stops reading is reset", func(t *testing.T) {
		t.Parallel()
		w := newWireLab(t)
		w.Gateway.Sysctl("net.ipv4.tcp_rmem", "4096 4096 4096")
		s, _ := w.connectToScript(t, configFor(n))
		var routes []session.Route
		for i := range 10_000 {
			routes = append(routes, nthRoute(n, i))
		}
		s.Update(routes)
		w.waitFailure(s, "took none of our messages")
	})
}

// connectToScript establishes a session with a router that does no more than the test does with its connection.
func (w *wireLab) connectToScript(t *testing.T, c session.Config) (wireSession, net.Conn) {
	w.node.IP("address add %s dev eth0", lab.HostPrefix(c.Local))
	router := w.Gateway.AddScriptedRouter()
	s := w.connectUntil(t, c, func(s session.Status) bool { return s.State == session.OpenSent })
	conn := router.Establish(router.Accept())
	w.Wait("the session", func() error {
		if status := s.Status(); status.State != session.Established {
			return fmt.Errorf("it is %s: %w", status.State, status.Failure)
		}
		return nil
	})
	return s, conn
}
