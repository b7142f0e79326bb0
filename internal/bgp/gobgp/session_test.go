package gobgp

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"testing"

	api "github.com/osrg/gobgp/v3/api"
)

func routesIn(t *testing.T, s *Session) (count uint64) {
	t.Helper()
	for _, family := range []*api.Family{ipv4Unicast, ipv6Unicast} {
		table, err := s.server.GetTable(context.Background(), &api.GetTableRequest{Family: family})
		if err != nil {
			t.Fatal(err)
		}
		count += table.GetNumPath()
	}
	return count
}

func TestServersAreReusedEmpty(t *testing.T) {
	var pool Pool
	log := slog.New(slog.DiscardHandler)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	first := pool.Get(log)
	must(first.Reset(us))
	attributes := Attributes{
		NextHop: netip.MustParseAddr("fe80::1"), LocalPref: 7,
		Communities: []uint32{1}, LargeCommunities: [][3]uint32{{1, 2, 3}},
	}
	for _, prefix := range []string{"10.77.8.1/32", "10.77.8.1/32", "10.77.8.0/24", "fd77:8::/120"} {
		must(first.Announce(netip.MustParsePrefix(prefix), attributes))
	}
	must(first.Withdraw(netip.MustParsePrefix("10.77.8.0/24"), attributes))
	attributes.Communities = make([]uint32, 1000)
	err := first.Announce(netip.MustParsePrefix("10.77.8.2/32"), attributes)
	if err == nil || !strings.Contains(err.Error(), "1001 communities") {
		t.Fatalf("with too many communities, the error is %v", err)
	}
	if got := routesIn(t, first); got != 2 {
		t.Fatalf("the table has %d routes, want 2", got)
	}

	must(pool.Put(first))
	second := pool.Get(log)
	must(second.Reset(Identity{ASN: 4200000000, RouterID: netip.MustParseAddr("10.9.9.9")}))
	if got := routesIn(t, second); second != first || got != 0 {
		t.Fatalf("reused: %v, with %d routes", second == first, got)
	}
}
