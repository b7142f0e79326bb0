package host

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

func TestSingleAddressTakesTheSubnetOfAnOnLinkRoute(t *testing.T) {
	for name, test := range map[string]struct{ addresses, route, via, want string }{
		"DHCPv6":                    {"fd77::11/128 fe80::11/64", "fd77::/64", "", "fd77::11/64 fe80::11/64"},
		"IPv4":                      {"10.77.0.11/32", "10.77.0.0/24", "", "10.77.0.11/24"},
		"a route through a gateway": {"fd77::11/128", "fd77::/64", "fe80::1", "fd77::11/128"},
		"another subnet":            {"fd77::11/128", "fd78::/64", "", "fd77::11/128"},
		"a virtual address":         {"10.77.0.9/32 10.77.0.11/24", "10.77.0.0/24", "", "10.77.0.9/32 10.77.0.11/24"},
	} {
		var i Interface
		for text := range strings.FieldsSeq(test.addresses) {
			i.Addresses = append(i.Addresses, netip.MustParsePrefix(text))
		}
		addRoutes(map[int]*Interface{1: &i}, []netlink.Route{{
			LinkIndex: 1, Protocol: unix.RTPROT_KERNEL,
			Dst: netipx.PrefixIPNet(netip.MustParsePrefix(test.route)), Gw: net.ParseIP(test.via),
		}})
		if got := fmt.Sprint(i.Addresses); got != "["+test.want+"]" {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestBestDefaultRouteHasTheLowestMetric(t *testing.T) {
	var first, second Interface
	addRoutes(map[int]*Interface{1: &first, 2: &second}, []netlink.Route{
		{Family: unix.AF_INET, LinkIndex: 1, Priority: 2000},
		{Family: unix.AF_INET, LinkIndex: 2, Priority: 100},
		{Family: unix.AF_INET6, LinkIndex: 1},
	})
	if first.BestDefault || !second.BestDefault || !first.Default {
		t.Errorf("got %+v and %+v", first, second)
	}
}

func TestWatchEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	updates, ended := make(chan []Interface), make(chan error, 1)
	go func() { ended <- Watch(ctx, slog.New(slog.DiscardHandler), updates) }()
	<-updates
	// By then it waits for an event, unless the machine is so busy that the test proves nothing.
	time.Sleep(scanPause)
	cancel()
	select {
	case err := <-ended:
		if err != nil {
			t.Fatal(err)
		}
	case <-time.After(rescanInterval - time.Second):
		t.Fatal("it waits for its next scan")
	}
}
