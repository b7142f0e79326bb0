package bfd

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestPacketsFromTooFarAwayAreRefused(t *testing.T) {
	hello := packet{state: Down, multiplier: 255, mine: 1, desiredTx: slowInterval, requiredRx: slowInterval}.marshal()
	authenticated := append([]byte{hello[0], hello[1] | flagAuth}, hello[2:]...)
	tests := map[string]struct {
		multiHop bool
		datagram []byte
		ttl      int
		want     State
		says     string
	}{
		"one hop":               {false, hello, 255, Init, "has not answered ours"},
		"one hop, routed":       {false, hello, 254, Down, "TTL 254, and single-hop BFD needs 255"},
		"multihop":              {true, hello, 250, Init, "port 4784"},
		"multihop, too far":     {true, hello, 249, Down, "TTL 249, below the profile's minimumTtl of 250"},
		"with authentication":   {false, authenticated, 255, Down, "authenticated"},
		"something else on top": {false, []byte("hello"), 255, Down, "truncated"},
	}
	for name, test := range tests {
		profile := fast
		profile.MinimumTTL = 250
		// The socket was never opened, so every answer is lost.
		path := Path{Router: netip.MustParseAddr("10.77.0.1"), MultiHop: test.multiHop}
		s := newSession(path, profile, &net.UDPConn{}, func() {})
		s.release = func() {}
		s.deliver(test.datagram, test.ttl)
		if got := s.Status(); got.State != test.want || !strings.Contains(got.Why, test.says) {
			t.Errorf("%s: got %+v, want %v, saying %q", name, got, test.want, test.says)
		}
		s.Close()
	}
}
