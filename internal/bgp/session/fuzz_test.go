package session

import (
	"bytes"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"
	"unicode"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
	"pgregory.net/rapid"
)

var samples = [][]byte{
	keepalive, as4PathFirst, endOfIPv6, refreshIPv4, notice("0602 026869"), extendedOpen, openWith(0, ""),
	openWith(90, capsAsMost+"40020078 0506000100010002"),
}

// checkFailure checks that a failure can be shown to a user, and its NOTIFICATION sent.
func checkFailure(t failer, failure *Failure, routerNotified bool) {
	t.Helper()
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if text := failure.Message; text == "" || len(text) > 1500 || slices.ContainsFunc([]rune(text), unprintable) {
		t.Fatalf("the failure says %q", text)
	}
	if (failure.reply == nil) != routerNotified || failure.reply != nil && len(failure.reply.data) > 2 {
		t.Fatalf("the reply for %q is %v", failure.Message, failure.reply)
	}
}

// FuzzStream gives the reader and the machine any bytes.
func FuzzStream(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample)
		f.Add(slices.Concat(extendedOpen, keepalive, sample, keepalive))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		messages, m := newReader(bytes.NewReader(stream)), machine{config: usual(), state: OpenSent}
		for {
			msg, err := messages.next()
			var failure *Failure
			if err == nil {
				failure = m.receive(msg)
			} else if !errors.As(err, &failure) {
				return
			}
			if failure != nil {
				checkFailure(t, failure, msg.kind == wire.BGP_MSG_NOTIFICATION)
				return
			}
		}
	})
}

// FuzzOpen reaches deeper into an OPEN than a stream does, in which every change of length breaks the header.
func FuzzOpen(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample[wire.BGP_HEADER_LENGTH:])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if len(body) < leastBody[wire.BGP_MSG_OPEN] {
			return
		}
		m := machine{config: usual(), state: OpenSent}
		if failure := m.receive(message{wire.BGP_MSG_OPEN, body}); failure != nil {
			checkFailure(t, failure, false)
		} else if m.state != OpenConfirm || m.holdTime > 0 && m.keepaliveTime() < time.Second {
			t.Fatalf("the machine is %+v", m)
		}
	})
}

func anyRoute(t *rapid.T) Route {
	route := rapid.SampledFrom([]func(int) Route{hostRoute, hostRoute6}).Draw(t, "family")(
		rapid.IntRange(0, 5).Draw(t, "address"))
	route.Prefix = netip.PrefixFrom(route.Prefix.Addr(), route.Prefix.Bits()-rapid.IntRange(0, 9).Draw(t, "shorter"))
	route.Prefix = route.Prefix.Masked()
	route.Communities = rapid.SliceOfN(rapid.Uint32Range(1, 2), 0, 2).Draw(t, "communities")
	if rapid.Bool().Draw(t, "withdrawn") {
		route.Attributes = Attributes{}
	}
	return route
}

// Whatever the router and the caller do, in any order, the session either ends with a reason or leaves the router
// with just the caller's routes. synctest checks that no goroutine is left.
func TestAnySequenceEndsWithAReasonOrTheRightRoutes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r, want := connect(t, usual()), table{}
			defer r.hangUp()
			if rapid.IntRange(0, 4).Draw(t, "handshake") > 0 {
				r.send(openWith(rapid.SampledFrom([]int{0, 3, 90}).Draw(t, "hold"), capsAsMost), keepalive)
			}
			for range rapid.IntRange(0, 30).Draw(t, "steps") {
				step(t, r, want)
			}
			r.resumeReading()
			r.update()
			r.wait(closeTime)
			status, got, sent := r.Status(), table{}, r.take()
			got.apply(t, sent)
			notified := slices.IndexFunc(sent,
				func(m []byte) bool { return m[typeOffset] == wire.BGP_MSG_NOTIFICATION })
			switch {
			case sent[0][typeOffset] != wire.BGP_MSG_OPEN, notified >= 0 && notified != len(sent)-1:
				t.Fatalf("the messages are out of order: %x", sent)
			case status.State == Idle:
				checkFailure(t, status.Failure, status.Failure.reply == nil)
			case status.State != Established:
				want = table{}
				fallthrough
			default:
				if notified >= 0 || !got.equal(want) {
					t.Fatalf("in the state %s the router has %v, want %v", status.State, got, want)
				}
			}
		})
	})
}

func step(t *rapid.T, r *router, want table) {
	switch kind := rapid.IntRange(0, 40).Draw(t, "step"); {
	case kind < 20:
		routes := rapid.SliceOfN(rapid.Custom(anyRoute), 0, 4).Draw(t, "routes")
		want.set(routes...)
		r.update(routes...)
	case kind < 26:
		r.send(rapid.SampledFrom(samples[:4]).Draw(t, "harmless"))
	case kind < 30:
		r.wait(time.Duration(rapid.IntRange(0, 6000).Draw(t, "milliseconds")) * time.Millisecond)
	case kind < 34:
		r.stopReading()
	case kind < 38:
		r.resumeReading()
	default:
		msg := slices.Clone(rapid.SampledFrom(samples).Draw(t, "message"))
		msg[rapid.IntRange(markerLength-1, len(msg)-1).Draw(t, "at")] ^= rapid.Byte().Draw(t, "bits")
		r.send(msg)
	}
}
