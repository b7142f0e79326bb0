package session

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

var ip = netip.MustParseAddr

// Capabilities, in hex.
const (
	capIPv4    = "0104 0001 0001"
	capIPv6    = "0104 0002 0001"
	capASN     = "4104 0000fc58"
	capsAsMost = capIPv4 + capIPv6 + "0200" + capASN
)

var keepalive = frame(wire.BGP_MSG_KEEPALIVE, "")

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

// frame puts a header before a body in hex.
func frame(kind uint8, body string) []byte {
	b := unhex(body)
	return slices.Concat(marker, binary.BigEndian.AppendUint16(nil, uint16(19+len(b))), []byte{kind}, b)
}

// openWith is an OPEN from AS 64600, with the ID 10.77.0.1.
func openWith(holdSeconds int, capabilities string) []byte {
	parameters := "00"
	if n := len(unhex(capabilities)); n > 0 {
		parameters = fmt.Sprintf("%02x 02%02x %s", n+2, n, capabilities)
	}
	return frame(wire.BGP_MSG_OPEN, fmt.Sprintf("04 fc58 %04x 0a4d0001 %s", holdSeconds, parameters))
}

func usual() Config {
	return Config{
		Local: ip("10.77.0.11"), Router: ip("10.77.0.1"), ASN: 64601, PeerASN: 64600, RouterID: ip("10.77.0.11"),
		Families: Families{true, true}, HoldTime: 15 * time.Second, KeepaliveTime: 5 * time.Second,
	}
}

func hostRoute(i int) Route {
	addr := netip.AddrFrom4([4]byte{10, 100 + byte(i>>16), byte(i >> 8), byte(i)})
	return Route{netip.PrefixFrom(addr, 32), Attributes{NextHop: ip("10.77.0.11")}}
}

func hostRoute6(i int) Route {
	addr := netip.AddrFrom16([16]byte{0: 0xfd, 14: byte(i >> 8), 15: byte(i)})
	return Route{netip.PrefixFrom(addr, 128), Attributes{NextHop: ip("fd77::11")}}
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// router is the far end of a session, on synctest's clock, over a pipe that holds no byte that has not been read.
type router struct {
	*Session
	t    failer
	conn net.Conn
	// reading has a token unless the router has stopped reading.
	reading chan struct{}

	mu       sync.Mutex
	received [][]byte
}

// connect must be called in a bubble, and followed by hangUp.
func connect(t failer, c Config) *router {
	ours, theirs := net.Pipe()
	r := &router{t: t, conn: theirs, reading: make(chan struct{}, 1)}
	r.Session = Start(c, func(context.Context, Config) (net.Conn, error) { return ours, nil }, &Counters{}, func() {})
	r.resumeReading()
	go r.read()
	synctest.Wait()
	return r
}

func withRouter(t *testing.T, c Config, test func(*router)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := connect(t, c)
		defer r.hangUp()
		test(r)
	})
}

func withEstablished(t *testing.T, c Config, test func(*router)) {
	t.Helper()
	withRouter(t, c, func(r *router) {
		r.send(openWith(180, capsAsMost), keepalive)
		r.update()
		r.expectState(Established)
		r.take()
		test(r)
	})
}

func (r *router) hangUp() {
	r.Drop()
	r.resumeReading()
	time.Sleep(closeTime)
}

func (r *router) read() {
	for {
		r.reading <- <-r.reading
		msg := make([]byte, 19)
		if _, err := io.ReadFull(r.conn, msg); err != nil {
			return
		}
		msg = append(msg, make([]byte, binary.BigEndian.Uint16(msg[16:])-19)...)
		if _, err := io.ReadFull(r.conn, msg[19:]); err != nil {
			return
		}
		r.mu.Lock()
		r.received = append(r.received, msg)
		r.mu.Unlock()
	}
}

// stopReading takes effect after one more message.
func (r *router) stopReading() {
	select {
	case <-r.reading:
	default:
	}
}

func (r *router) resumeReading() {
	select {
	case r.reading <- struct{}{}:
	default:
	}
	synctest.Wait()
}

func (r *router) send(messages ...[]byte) {
	// A session that has ended takes no more.
	_, _ = r.conn.Write(slices.Concat(messages...))
	synctest.Wait()
}

func (r *router) update(routes ...Route) {
	r.Update(routes)
	synctest.Wait()
}

func (r *router) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// take returns the messages since the last call.
func (r *router) take() [][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	received := r.received
	r.received = nil
	return received
}

func (r *router) expect(want ...[]byte) {
	r.t.Helper()
	if got := r.take(); fmt.Sprintf("%x", got) != fmt.Sprintf("%x", want) {
		r.t.Fatalf("the router has received\n%x, want\n%x", got, want)
	}
}

func (r *router) expectState(want State) {
	r.t.Helper()
	if status := r.Status(); status.State != want {
		r.t.Fatalf("the session is %s (%v), want %s", status.State, status.Failure, want)
	}
}

func (r *router) expectFailure(says string) {
	r.t.Helper()
	_ = r.failure(says)
}

func (r *router) failure(says string) *Failure {
	r.t.Helper()
	r.expectState(Idle)
	failure := r.Status().Failure
	if !strings.Contains(failure.Message, says) {
		r.t.Fatalf("the failure is %q, want %q", failure.Message, says)
	}
	return failure
}

// table is what a router makes of UPDATEs, by GoBGP's own decoder.
type table map[netip.Prefix]Attributes

func (tb table) apply(t failer, messages [][]byte) (updates int) {
	t.Helper()
	for _, encoded := range messages {
		msg, err := wire.ParseBGPMessage(encoded)
		if err != nil || len(encoded) > wire.BGP_MAX_MESSAGE_LENGTH {
			t.Fatalf("%x is not a BGP message: %v", encoded, err)
		}
		if update, ok := msg.Body.(*wire.BGPUpdate); ok {
			tb.applyUpdate(update)
			updates++
		}
	}
	return updates
}

func (tb table) applyUpdate(update *wire.BGPUpdate) {
	var a Attributes
	announced, withdrawn := prefixes(update.NLRI), prefixes(update.WithdrawnRoutes)
	for _, attribute := range update.PathAttributes {
		switch v := attribute.(type) {
		case *wire.PathAttributeNextHop:
			a.NextHop = ip(v.Value.String())
		case *wire.PathAttributeMpReachNLRI:
			a.NextHop, announced = ip(v.Nexthop.String()), prefixes(v.Value)
		case *wire.PathAttributeMpUnreachNLRI:
			withdrawn = prefixes(v.Value)
		case *wire.PathAttributeCommunities:
			a.Communities = v.Value
		}
	}
	for _, prefix := range withdrawn {
		delete(tb, prefix)
	}
	for _, prefix := range announced {
		tb[prefix] = a
	}
}

func (tb table) set(routes ...Route) table {
	for _, route := range routes {
		if tb[route.Prefix] = route.Attributes; route.withdrawn() {
			delete(tb, route.Prefix)
		}
	}
	return tb
}

func (tb table) equal(other table) bool { return maps.EqualFunc(tb, other, Attributes.Equal) }

func prefixes[P fmt.Stringer](encoded []P) (list []netip.Prefix) {
	for _, p := range encoded {
		list = append(list, netip.MustParsePrefix(p.String()))
	}
	return list
}
