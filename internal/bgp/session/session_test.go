package session

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

func notice(body string) []byte { return frame(wire.BGP_MSG_NOTIFICATION, body) }
func update(body string) []byte { return frame(wire.BGP_MSG_UPDATE, body) }
func open(body string) []byte   { return frame(wire.BGP_MSG_OPEN, body) }

var (
	endOfIPv4, endOfIPv6 = update("0000 0000"), update("0000 0006 800f03 000201")
	// as4PathFirst has AS4_PATH before AS_PATH, which makes GoBGP v3's server panic.
	as4PathFirst = update("0000 001b 40010100 c011060201fa56ea00 4002040201 5ba0 4003040a4d0001 180a4d42")
	// extendedOpen has the capabilities for IPv6 and four-byte ASNs in RFC 9072's form.
	extendedOpen = open("04 fc58 00b4 0a4d0001 ff ff 000f 02 000c" + capIPv6 + capASN)
	refreshIPv4  = frame(wire.BGP_MSG_ROUTE_REFRESH, "0001 00 01")
)

func TestOurOpen(t *testing.T) {
	const restartAndNextHop = "0506000100010002 4006 8078 00010180"
	for want, edit := range map[string]func(*Config){
		"04 fc59 000f 0a4d000b 16 0214" + capIPv4 + capIPv6 + "0200 41040000fc59": func(*Config) {},
		"04 fc59 0000 0a4d000b 00": func(c *Config) { c.Form, c.HoldTime = PlainOpen, 0 },
		"04 fc59 000f 0a4d000b ffff 0017 020014" + capIPv4 + capIPv6 + "0200 41040000fc59": func(c *Config) {
			c.Form = ExtendedOpen
		},
		"04 5ba0 000f 0a4d000b 20 021e" + capIPv4 + "0200 4104fa56ea00" + restartAndNextHop: func(c *Config) {
			c.ASN, c.Local, c.Families.IPv6, c.RestartTime = 4200000000, ip("fd77::11"), false, 2*time.Minute
		},
	} {
		c := usual()
		edit(&c)
		withRouter(t, c, func(r *router) { r.expect(open(want)) })
	}
}

func TestOpensThatAreAccepted(t *testing.T) {
	ipv4, ipv6 := Families{IPv4: true}, Families{IPv6: true}
	for name, test := range map[string]struct {
		open []byte
		want Capabilities
	}{
		"no capabilities":      {openWith(90, ""), Capabilities{Families: ipv4}},
		"unknown capabilities": {openWith(90, "ef03010203 4901ff 4b00"+capIPv6), Capabilities{Families: ipv6}},
		"only other families":  {openWith(90, "0104 0019 0046"), Capabilities{}},
		"extended parameters":  {extendedOpen, Capabilities{Families: ipv6, fourByteASNs: true}},
		"a parameter for each capability": {
			open("04 fc58 005a 0a4d0001 10 0206" + capIPv4 + "0206" + capIPv6),
			Capabilities{Families: Families{true, true}},
		},
		"graceful restart and extended next hop": {
			openWith(90, "40020078 0506000100010002"),
			Capabilities{Families: ipv4, GracefulRestart: true, ExtendedNextHop: true},
		},
		"extended next hop for nothing": {openWith(90, "0500"), Capabilities{Families: ipv4}},
	} {
		t.Run(name, func(t *testing.T) {
			withRouter(t, usual(), func(r *router) {
				r.take()
				r.send(test.open)
				r.expectState(OpenConfirm)
				r.expect(keepalive)
				r.send(keepalive)
				if r.expectState(Established); r.Status().Router != test.want {
					r.t.Fatalf("the router has %+v, want %+v", r.Status().Router, test.want)
				}
			})
		})
	}
}

func TestWrongMessagesEndTheSessionWithANotification(t *testing.T) {
	up := slices.Concat(openWith(90, ""), keepalive)
	header := func(text string) []byte { return slices.Concat(up, marker, unhex(text)) }
	for name, test := range map[string]struct {
		bytes       []byte
		reply, says string
	}{
		"not BGP":            {[]byte("SSH-2.0-OpenSSH_9.2p1\r\n"), "0101", "check peerAddress and peerPort"},
		"too short":          {header("0012 04"), "0102 0012", "impossible length 18"},
		"too long":           {header("1001 02"), "0102 1001", "impossible length 4097"},
		"a long KEEPALIVE":   {header("0014 04 00"), "0102 0014", "impossible length"},
		"a short OPEN":       {open("04"), "0102 0014", "impossible length"},
		"an unknown type":    {header("0013 c8"), "0103 c8", "unknown type 200"},
		"version 3":          {open("03 fc58 005a 0a4d0001 00"), "0201 0004", "version 3"},
		"another ASN":        {open("04 0007 005a 0a4d0001 00"), "0202", "is AS 7, but peerASN is 64600"},
		"a four-byte ASN":    {openWith(90, "4104fa56ea00"), "0202", "is AS 4200000000"},
		"AS 0":               {open("04 0000 005a 0a4d0001 00"), "0202", "reserved"},
		"no ID":              {open("04 fc58 005a 00000000 00"), "0203", "ID is 0.0.0.0"},
		"an odd parameter":   {open("04 fc58 005a 0a4d0001 03 010100"), "0204", "parameter 1"},
		"a hold time of 2":   {openWith(2, ""), "0206", "hold time of 2s"},
		"a cut parameter":    {open("04 fc58 005a 0a4d0001 03 020500"), "0200", "malformed"},
		"a cut capability":   {openWith(90, "4104fc58"), "0200", "malformed"},
		"a short capability": {openWith(90, "4102fc58"), "0200", "malformed"},
		"KEEPALIVE first":    {keepalive, "0501 04", "OpenSent"},
		"UPDATE too soon":    {slices.Concat(openWith(90, ""), endOfIPv4), "0502 02", "OpenConfirm"},
		"a second OPEN":      {slices.Concat(up, up), "0503 01", "Established"},
	} {
		t.Run(name, func(t *testing.T) {
			withRouter(t, usual(), func(r *router) {
				r.send(test.bytes)
				r.expectFailure(test.says)
				if got := r.take(); !bytes.Equal(got[len(got)-1], notice(test.reply)) {
					r.t.Fatalf("the router has received %x, want the NOTIFICATION %s last", got, test.reply)
				}
			})
		})
	}
}

func TestNotificationsAreQuotedAndNotAnswered(t *testing.T) {
	for body, want := range map[string]struct {
		says  string
		cause Cause
	}{
		"0202": {"rejected the session: code 2(open) subcode 2(bad peer as); check that it expects AS 64601", Notified},
		"0206": {"it was offered 15s", HoldTimeRefused},
		"0204": {"unsupported optional parameter", Notified},
		"060a": {"BFD went down", Notified},
		"c8c8": {"code 200", Notified},

		"0602 06 6ec3b66f6e21":                {`(administrative shutdown), "nöon!"`, Notified},
		"0604 03 1b0aff":                      {`"\x1b\n\xff"`, Notified},
		"0602 ff 6375":                        {`"cu"`, Notified},
		"0602 ff" + strings.Repeat("61", 255): {`"` + strings.Repeat("a", 255) + `"`, Notified},
	} {
		withRouter(t, usual(), func(r *router) {
			r.take()
			r.send(notice(body))
			if failure := r.failure(want.says); failure.Cause != want.cause || failure.WasEstablished {
				r.t.Fatalf("the failure is %+v", *failure)
			}
			r.expect()
		})
	}
}

func TestARefusedOpenNamesTheFormToTry(t *testing.T) {
	for want, sent := range map[OpenForm][]byte{
		PlainOpen:    notice("0204"),
		ExtendedOpen: slices.Concat(extendedOpen, notice("0200")),
		UsualOpen:    slices.Concat(openWith(90, capASN), notice("0200")),
	} {
		withRouter(t, usual(), func(r *router) {
			r.send(sent)
			if got := r.failure("rejected").TryForm; got != want {
				r.t.Fatalf("after %x the form to try is %d, want %d", sent, got, want)
			}
		})
	}
}

func TestUpdatesOnTheWire(t *testing.T) {
	const origin, hop, prefix, path = "40010100", "4003040a4d000b", "200a640001", "400206 0201 0000fc59"
	const internal = origin + "400200" + hop + "400504000000"
	const hop6 = "10 fd770000000000000000000000000011 00"
	tagged, overIPv6 := hostRoute(1), hostRoute(1)
	tagged.LocalPref, tagged.Communities, tagged.LargeCommunities = 250, []uint32{7}, [][3]uint32{{1, 2, 3}}
	overIPv6.NextHop = ip("fd77::11")
	const tags = "c0080400000007 c0200c000000010000000200000003"
	for name, test := range map[string]struct {
		asn          uint32
		capabilities string
		route        Route
		want         string
	}{
		"eBGP has no localPref":   {64601, capASN, tagged, "002a" + origin + path + hop + tags + prefix},
		"iBGP":                    {64600, capASN, tagged, "002b" + internal + "fa" + tags + prefix},
		"iBGP's usual localPref":  {64600, capASN, hostRoute(1), "0015" + internal + "64" + prefix},
		"a router with two bytes": {64601, "", hostRoute(1), "0012" + origin + "400204 0201 fc59" + hop + prefix},
		"and we with four": {
			4200000000, "", hostRoute(1), "001b" + origin + "400204 0201 5ba0" + hop + "c01106 0201 fa56ea00" + prefix,
		},
		"an IPv6 next hop for IPv4": {64601, capASN, overIPv6, "002a 800e1a 000101" + hop6 + prefix + origin + path},
	} {
		t.Run(name, func(t *testing.T) {
			c := usual()
			c.ASN = test.asn
			withRouter(t, c, func(r *router) {
				r.send(openWith(90, test.capabilities), keepalive)
				r.take()
				r.update(test.route)
				r.expect(update("0000"+test.want), endOfIPv4)
			})
		})
	}
}

// A router that has kept a restarting speaker's routes drops, at End-of-RIB, those that it has not heard again.
func TestEndOfRIBWaitsForTheTableAndComesOnce(t *testing.T) {
	withRouter(t, usual(), func(r *router) {
		r.take()
		r.send(openWith(90, capsAsMost), keepalive)
		r.expect(keepalive)
		r.update()
		r.expect(endOfIPv4, endOfIPv6)
		r.update(hostRoute(1))
		r.take()
		r.update(hostRoute(1), Route{Prefix: hostRoute(2).Prefix})
		r.expect()
	})
}

func TestManyRoutesTakeFewUpdates(t *testing.T) {
	withEstablished(t, usual(), func(r *router) {
		var routes, withdrawals []Route
		for i := range 10_000 {
			routes = append(routes, hostRoute(i), hostRoute6(i))
			withdrawals = append(withdrawals, Route{Prefix: hostRoute(i).Prefix}, Route{Prefix: hostRoute6(i).Prefix})
		}
		got, want := table{}, table{}
		for _, change := range [][]Route{routes, withdrawals} {
			r.update(change...)
			// The prefixes alone fill 13 messages for IPv4, and 42 for IPv6.
			if updates := got.apply(r.t, r.take()); updates > 56 || !got.equal(want.set(change...)) {
				r.t.Fatalf("%d UPDATEs leave %d routes, want %d", updates, len(got), len(want))
			}
		}
	})
}

func TestTheLongestRouteThatPassesTheCheckFits(t *testing.T) {
	c := usual()
	c.ASN = 4200000000
	withRouter(t, c, func(r *router) {
		route := hostRoute6(1)
		for route.LargeCommunities = make([][3]uint32, 30); route.Check() == nil; {
			route.Communities = append(route.Communities, 7)
		}
		route.Communities = route.Communities[1:]
		r.send(openWith(90, capIPv6), keepalive)
		r.update(route)
		if r.expectState(Established); len(r.take()) != 4 {
			r.t.Fatalf("the route was not sent")
		}
	})
}

func TestAnAggregateIsSentBeforeWhatItReplacesIsWithdrawn(t *testing.T) {
	withEstablished(t, usual(), func(r *router) {
		r.update(hostRoute(1))
		got, aggregate := table{}, Route{netip.MustParsePrefix("10.100.0.0/24"), hostRoute(1).Attributes}
		r.update(Route{Prefix: hostRoute(1).Prefix}, aggregate)
		if got.apply(r.t, r.take()[:2]); len(got) != 2 {
			r.t.Fatalf("in between, the router has %v", got)
		}
	})
}

func TestRouteRefresh(t *testing.T) {
	withEstablished(t, usual(), func(r *router) {
		r.update(hostRoute(1))
		ipv4 := r.take()
		r.update(hostRoute6(1))
		r.take()
		r.send(frame(wire.BGP_MSG_ROUTE_REFRESH, "0019 00 46"))
		r.expect()
		r.send(refreshIPv4)
		r.expect(ipv4...)
		r.send(bytes.Repeat(refreshIPv4, 100))
		r.expect()
		r.wait(3 * refreshGap)
		r.expect(ipv4...)
	})
}

func TestARouteRefreshIsAnsweredWhateverItsReservedByte(t *testing.T) {
	withEstablished(t, usual(), func(r *router) {
		r.update(hostRoute(1))
		ipv4 := r.take()
		r.send(frame(wire.BGP_MSG_ROUTE_REFRESH, "0001 ff 01"))
		r.expect(ipv4...)
	})
}

func TestRoutersUpdatesOnlyShowThatItIsThere(t *testing.T) {
	withEstablished(t, usual(), func(r *router) {
		for range 3 {
			r.wait(14 * time.Second)
			r.send(as4PathFirst, update("ffffffff"), update(strings.Repeat("ff", 4096-19)))
		}
		if r.expectState(Established); r.counters.Received.Updates.Load() != 9 {
			r.t.Fatalf("%d UPDATEs were counted", r.counters.Received.Updates.Load())
		}
	})
}

func TestAFullTableAllocatesNothing(t *testing.T) {
	const routes = 300_000
	stream := bytes.Repeat(as4PathFirst, routes)
	allocations := testing.AllocsPerRun(1, func() {
		s, messages := &Session{machine: machine{state: Established}}, newReader(bytes.NewReader(stream))
		for range routes {
			msg, err := messages.next()
			if _, failure := s.receive(msg); err != nil || failure != nil {
				t.Fatal(err, failure)
			}
		}
	})
	if allocations > 10 {
		t.Fatalf("reading it took %v allocations", allocations)
	}
}

func TestTimers(t *testing.T) {
	const s = time.Second
	for name, test := range map[string]struct {
		hold, least    time.Duration
		routersSeconds int
		// silence is how long the session outlasts a silent router, which gets this many keepalives meanwhile.
		silence    time.Duration
		keepalives int
	}{
		"ours is shorter":         {hold: 15 * s, routersSeconds: 180, silence: 15 * s, keepalives: 3},
		"the router's is shorter": {hold: 15 * s, routersSeconds: 3, silence: 3 * s, keepalives: 3},
		"a slow router":           {hold: 15 * s, least: 90 * s, routersSeconds: 180, silence: 90 * s, keepalives: 18},
		"the router asks for 0":   {hold: 15 * s, least: 90 * s, keepalives: 1},
		"we ask for 0":            {routersSeconds: 180, keepalives: 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := usual()
			c.HoldTime, c.LeastSilence = test.hold, test.least
			withRouter(t, c, func(r *router) {
				r.take()
				r.send(openWith(test.routersSeconds, ""), keepalive)
				if r.wait(test.silence - time.Millisecond); test.silence == 0 {
					r.wait(24 * time.Hour)
				}
				r.expectState(Established)
				r.expect(slices.Repeat([][]byte{keepalive}, test.keepalives)...)
				if r.wait(time.Millisecond); test.silence > 0 {
					r.expectFailure("silent")
					if got := r.take(); !bytes.Equal(got[len(got)-1], notice("0400")) {
						r.t.Fatalf("the router has received %x", got)
					}
				}
			})
		})
	}
}

// RFC 4271, section 4.4, allows one KEEPALIVE a second.
func TestALateKeepaliveIsNotFollowedAtOnceByTheNext(t *testing.T) {
	c := usual()
	c.KeepaliveTime = time.Second
	withEstablished(t, c, func(r *router) {
		r.stopReading()
		r.wait(3500 * time.Millisecond)
		r.take()
		r.resumeReading()
		r.wait(time.Second - time.Millisecond)
		r.expect(keepalive)
		r.wait(time.Millisecond)
		r.expect(keepalive)
	})
}

func TestAHandshakeThatHangsIsGivenUp(t *testing.T) {
	for _, sent := range [][]byte{nil, keepalive[:10], openWith(0, "")} {
		withRouter(t, usual(), func(r *router) {
			r.send(sent)
			r.wait(handshakeTime)
			r.expectFailure("silent")
		})
	}
}

func TestARouterThatStopsReading(t *testing.T) {
	for hold, limit := range map[time.Duration]time.Duration{15 * time.Second: 15 * time.Second, 0: 90 * time.Second} {
		c := usual()
		c.HoldTime = hold
		withEstablished(t, c, func(r *router) {
			r.stopReading()
			for i := range 1000 {
				r.update(hostRoute(i+1), Route{Prefix: hostRoute(i).Prefix})
			}
			if held := len(r.outbox.routes) + len(r.outbox.unsent); held > 3 {
				r.t.Fatalf("the outbox holds %d entries for one route", held)
			}
			for range limit / time.Second {
				r.expectState(Established)
				r.send(keepalive)
				r.wait(time.Second)
			}
			r.expectFailure("took none of our messages")
		})
	}
}

func TestClosing(t *testing.T) {
	withEstablished(t, usual(), func(r *router) {
		r.Close(Reconfigured)
		r.wait(0)
		r.expect(notice("0606"))
	})
	withEstablished(t, usual(), func(r *router) {
		r.Drop()
		r.wait(0)
		r.expect()
	})
	withEstablished(t, usual(), func(r *router) {
		r.stopReading()
		r.wait(12 * time.Second)
		began := time.Now()
		if r.Close(Shutdown); time.Since(began) > closeTime {
			r.t.Fatalf("a router that does not read held up the close for %v", time.Since(began))
		}
	})
}
