package bgp_test

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
)

var ip = netip.MustParseAddr

// words has something in the language of each suite that can say it.
type words map[lab.RouterKind]string

// pairing is one way for a session and a router to be set up. The route that it sends must arrive.
type pairing struct {
	router neighbor
	// options, unless nil, limits it to these suites, each with one more setting.
	options words
	ours    func(*session.Config)
	// prefix is the route's, if that is not of the session's own family.
	prefix string
}

func noCapabilities(c *session.Config) { c.Form = session.PlainOpen }

var pairings = map[string]pairing{
	"plain":           {},
	"iBGP":            {router: neighbor{as: 64600}},
	"a four-byte ASN": {router: neighbor{as: 4200000001}},
	"MD5":             {router: neighbor{password: peerPassword}},
	"multihop":        {router: neighbor{far: true, address: ip("10.77.0.30")}},
	"IPv6":            {router: neighbor{address: ip("fd77::31")}},
	"IPv6 with MD5":   {router: neighbor{address: ip("fd77::32"), password: peerPassword}},
	"IPv6 over IPv4":  {router: neighbor{dualStack: true}, prefix: "fd77:8::/120"},
	"extended next hop": {
		router:  neighbor{address: ip("fd77::33"), dualStack: true, extendedNextHop: true},
		options: words{lab.BIRD: "", lab.FRR: "", lab.GoBGP: ""}, prefix: "10.77.7.0/24",
	},
	"two-byte ASNs": {options: words{lab.BIRD: "enable as4 off", lab.OpenBGPD: "announce as-4byte no"}},
	"ours has four bytes, and the router knows two": {
		router: neighbor{as: 23456}, options: words{lab.BIRD: ""},
		ours: func(c *session.Config) { c.ASN, c.Form = 4200000001, session.PlainOpen },
	},
	"the router has no capabilities": {options: words{
		lab.BIRD: "capabilities off", lab.FRR: "dont-capability-negotiate", lab.OpenBGPD: "announce capabilities no",
	}},
	"we have no capabilities": {
		ours:    noCapabilities,
		options: words{lab.BIRD: "", lab.FRR: "", lab.GoBGP: "", lab.OpenBGPD: "announce capabilities no"},
	},
	"unknown capabilities": {options: words{
		lab.BIRD: "advertise hostname; enable extended messages", lab.FRR: "capability dynamic",
		lab.OpenBGPD: "announce add-path recv yes",
	}},
	"extended optional parameters": {options: words{lab.FRR: "extended-optional-parameters"}},
	"the router's hold time is 0":  {options: words{lab.BIRD: "hold time 0", lab.FRR: "timers 0 0"}},
	"our hold time is 0":           {ours: func(c *session.Config) { c.HoldTime = 0 }},
}

// Each story after the pairings has a neighbor to itself.
var (
	forMany, forRestart   = neighbor{address: ip("10.77.0.61")}, neighbor{address: ip("10.77.0.62"), graceful: true}
	forShutdown, forWrong = neighbor{address: ip("10.77.0.63")}, neighbor{address: ip("10.77.0.64")}
	forRefusal            = neighbor{address: ip("10.77.0.65")}
)

// wireLab runs sessions in this process, from a host with no cluster.
type wireLab struct {
	*lab.Lab
	node   *lab.Host
	router *lab.Router
}

func newWireLab(t *testing.T) *wireLab {
	l := lab.NewNetwork(t)
	w := &wireLab{Lab: l, node: l.AddHost("node")}
	l.LAN.Plug(w.node, 11)
	return w
}

func (w *wireLab) startRouter(kind lab.RouterKind, neighbors ...neighbor) {
	for _, n := range neighbors {
		w.node.IP("address add %s dev eth0", lab.HostPrefix(n.address))
	}
	w.router = w.Gateway.AddRouter(kind)
	w.router.Start(configOf(kind, neighbors))
}

// configFor is our side of a session with a neighbor, with the default timers.
func configFor(n neighbor) session.Config {
	c := session.Config{
		Local: n.address, Router: ip("10.77.0.1"), Port: 179, MultiHop: n.far,
		ASN: cmp.Or(n.as, 64601), PeerASN: 64600, RouterID: ip("10.77.0.11"),
		Families: session.Families{IPv4: n.dualStack || n.address.Is4(), IPv6: n.dualStack || n.address.Is6()},
		HoldTime: 15 * time.Second, KeepaliveTime: time.Second, LeastSilence: 90 * time.Second,
		RestartTime: 15 * time.Second,
	}
	if n.password != "" {
		c.Password = peerPassword
	}
	if n.far {
		c.Router = n.farAddress()
	} else if n.address.Is6() {
		c.Router = ip("fd77::1")
	}
	return c
}

type wireSession struct {
	*session.Session
	*session.Counters
}

func (w *wireLab) dial(ctx context.Context, c session.Config) (conn net.Conn, err error) {
	err = w.node.Do(func() (err error) {
		conn, err = session.DialTCP(ctx, c)
		return err
	})
	return conn, err
}

// connectUntil starts one session after another, until one is in a state that passes the check.
func (w *wireLab) connectUntil(t *testing.T, c session.Config, check func(session.Status) bool) (s wireSession) {
	t.Helper()
	start := func() {
		s.Counters = &session.Counters{}
		s.Session = session.Start(c, w.dial, s.Counters, func() {})
		t.Cleanup(s.Drop)
	}
	start()
	w.Wait("the session from "+c.Local.String(), func() error {
		status := s.Status()
		if check(status) {
			return nil
		}
		if status.State == session.Idle {
			c.Form = cmp.Or(status.Failure.TryForm, c.Form)
			start()
		}
		return fmt.Errorf("it is %s: %w", status.State, status.Failure)
	})
	return s
}

func (w *wireLab) connect(t *testing.T, c session.Config, routes ...session.Route) wireSession {
	t.Helper()
	s := w.connectUntil(t, c, func(status session.Status) bool { return status.State == session.Established })
	s.Update(routes)
	return s
}

func says(text string) func(session.Status) bool {
	return func(status session.Status) bool {
		return status.Failure != nil && strings.Contains(status.Failure.Message, text)
	}
}

func (w *wireLab) waitFailure(s wireSession, text string) {
	w.Wait("the session to end, saying "+text, func() error {
		if status := s.Status(); !says(text)(status) {
			return fmt.Errorf("it is %s: %w", status.State, status.Failure)
		}
		return nil
	})
}

func (w *wireLab) waitHops(route session.Route, hops ...netip.Addr) {
	w.Wait("the route to "+route.Prefix.String(), func() error { return w.router.HasNextHops(route.Prefix, hops...) })
}

// nthRoute is a host route through a neighbor, of which each has a range to itself.
func nthRoute(n neighbor, i int) session.Route {
	own := n.address.As16()[15]
	addr := netip.AddrFrom4([4]byte{10, 100 + own, byte(i >> 8), byte(i)})
	if n.address.Is6() {
		addr = netip.AddrFrom16([16]byte{0: 0xfd, 1: own, 14: byte(i >> 8), 15: byte(i)})
	}
	return session.Route{Prefix: lab.HostPrefix(addr), Attributes: session.Attributes{NextHop: n.address}}
}

func TestSessionsWithFourRouters(t *testing.T) {
	t.Parallel()
	for _, kind := range []lab.RouterKind{lab.BIRD, lab.FRR, lab.GoBGP, lab.OpenBGPD} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			w := newWireLab(t)
			layDetour(w.Lab, w.node)
			refusing := forRefusal
			refusing.option = words{lab.BIRD: "min hold time 30", lab.OpenBGPD: "holdtime min 30"}[kind]
			chosen, neighbors := pairingsFor(kind)
			w.startRouter(kind, append(neighbors, forMany, forRestart, forShutdown, forWrong, refusing)...)
			for name, p := range chosen {
				t.Run(name, func(t *testing.T) { w.Use(t); w.carriesARoute(t, p) })
			}
			w.Story(t, "10,000 routes take few UPDATEs, also at a route refresh", w.manyRoutes)
			w.Story(t, "routes outlast a graceful restart, but not a Cease", w.gracefulRestart)
			w.Story(t, "the router's reasons are passed on", w.reasons)
			if kind != lab.GoBGP {
				w.Story(t, "a hold time is refused", w.refusedHoldTime)
			}
		})
	}
}

func pairingsFor(kind lab.RouterKind) (chosen map[string]pairing, neighbors []neighbor) {
	chosen = map[string]pairing{}
	for name, p := range pairings {
		if option, can := p.options[kind]; can || p.options == nil {
			p.router.option = option
			p.router.address = cmp.Or(p.router.address, netip.AddrFrom4([4]byte{10, 77, 0, byte(70 + len(chosen))}))
			chosen[name], neighbors = p, append(neighbors, p.router)
		}
	}
	return chosen, neighbors
}

func (w *wireLab) carriesARoute(t *testing.T, p pairing) {
	c, route := configFor(p.router), nthRoute(p.router, 1)
	if p.ours != nil {
		p.ours(&c)
	}
	if p.prefix != "" {
		route.Prefix, route.NextHop = netip.MustParsePrefix(p.prefix), w.node.IPv6
	}
	route.LocalPref, route.Communities = 250, []uint32{64601<<16 | 7}
	want := lab.Route{NextHop: route.NextHop, ASPath: fmt.Sprint(c.ASN), Communities: "64601:7", LocalPref: 100}
	if c.ASN == c.PeerASN {
		want.ASPath, want.LocalPref = "", 250
	}
	s := w.connect(t, c, route)
	w.router.WaitRoute(route.Prefix, want)
	s.Update([]session.Route{{Prefix: route.Prefix}})
	w.waitHops(route)
	if status := s.Status(); status.State != session.Established {
		t.Fatalf("the session has ended: %v", status.Failure)
	}
}

// ask gives the router a command in which $ stands for a neighbor's address.
func (w *wireLab) ask(command words, n neighbor) string {
	return w.router.Ask(strings.ReplaceAll(command[w.router.Kind], "$", n.address.String()))
}

var countOfRoutes = regexp.MustCompile(`(\d+) imported|(\d+) accepted prefixes|Accepted: +(\d+)|Prefixes +\d+ +(\d+)`)

func (w *wireLab) waitCount(n neighbor, want int) {
	w.Wait(fmt.Sprintf("%d routes", want), func() error {
		text := w.ask(words{
			lab.BIRD: "show protocols all '$'", lab.FRR: "show bgp neighbors $",
			lab.GoBGP: "neighbor $", lab.OpenBGPD: "show neighbor $",
		}, n)
		if !slices.Contains(countOfRoutes.FindStringSubmatch(text), strconv.Itoa(want)) {
			return fmt.Errorf("the router says:\n%s", text)
		}
		return nil
	})
}

func (w *wireLab) manyRoutes(t *testing.T) {
	// 10,000 prefixes of five bytes fill 13 messages.
	const count, updates = 10_000, 13
	var routes, withdrawals []session.Route
	for i := range count {
		routes = append(routes, nthRoute(forMany, i))
		withdrawals = append(withdrawals, session.Route{Prefix: routes[i].Prefix})
	}
	s := w.connect(t, configFor(forMany), routes...)
	waitSent := func(want uint64) {
		w.Wait(fmt.Sprintf("%d UPDATEs and End-of-RIB", want), func() error {
			if sent := s.Sent.Updates.Load(); sent != want+1 {
				return fmt.Errorf("%d were sent", sent)
			}
			return nil
		})
	}
	w.waitCount(forMany, count)
	waitSent(updates)
	// GoBGP has no command that sends a ROUTE-REFRESH.
	if w.router.Kind != lab.GoBGP {
		w.ask(words{
			lab.BIRD: "reload in '$'", lab.FRR: "clear bgp $ soft in", lab.OpenBGPD: "neighbor $ refresh",
		}, forMany)
		waitSent(2 * updates)
	}
	s.Update(withdrawals)
	w.waitCount(forMany, 0)
}

func (w *wireLab) gracefulRestart(t *testing.T) {
	kept, gone := nthRoute(forRestart, 1), nthRoute(forRestart, 2)
	c := configFor(forRestart)
	c.RestartTime = 2 * time.Minute
	s := w.connect(t, c, kept, gone)
	w.waitHops(kept, kept.NextHop)
	w.waitHops(gone, gone.NextHop)
	s.Drop()
	stay := func() error { return w.router.HasNextHops(gone.Prefix, gone.NextHop) }
	w.Holds(time.Second/2, "the routes to stay", stay)
	s = w.connectUntil(t, c, func(s session.Status) bool { return s.State == session.Established })
	w.Holds(time.Second/2, "the routes to stay until End-of-RIB", stay)
	s.Update([]session.Route{kept})
	w.waitHops(gone)
	w.waitHops(kept, kept.NextHop)
	s.Close(session.Shutdown)
	w.WaitUpTo(c.RestartTime/4, "the route to go", func() error { return w.router.HasNextHops(kept.Prefix) })
}

func (w *wireLab) reasons(t *testing.T) {
	s := w.connect(t, configFor(forShutdown), nthRoute(forShutdown, 1))
	w.waitCount(forShutdown, 1)
	w.ask(words{
		lab.BIRD:  `disable '$' "ticket-7"`,
		lab.FRR:   "configure\nrouter bgp\nneighbor $ shutdown message ticket-7",
		lab.GoBGP: "neighbor $ shutdown --reason ticket-7", lab.OpenBGPD: "neighbor $ down ticket-7",
	}, forShutdown)
	w.waitFailure(s, `(administrative shutdown), "ticket-7"`)

	wrong := configFor(forWrong)
	wrong.ASN = 64999
	w.connectUntil(t, wrong, says("rejected the session: code 2(open) subcode 2(bad peer as)"))
}

func (w *wireLab) refusedHoldTime(t *testing.T) {
	if w.router.Kind == lab.FRR {
		w.router.Ask("configure\nrouter bgp\nbgp minimum-holdtime 30")
	}
	c := configFor(forRefusal)
	w.connectUntil(t, c, func(s session.Status) bool {
		return s.Failure != nil && s.Failure.Cause == session.HoldTimeRefused
	})
	c.HoldTime = 90 * time.Second
	w.connect(t, c, nthRoute(forRefusal, 1))
	w.waitCount(forRefusal, 1)
}
