package bgp

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
)

var ip = netip.MustParseAddr

// addressesOn describes the addresses of one interface. A trailing ! marks a temporary or secondary one.
func addressesOn(index int, list string) []nodeAddress {
	var own []nodeAddress
	for _, text := range strings.Fields(list) {
		text, temporary := strings.CutSuffix(text, "!")
		prefix := netip.MustParsePrefix(text)
		a := netlink.Addr{IPNet: netipx.PrefixIPNet(prefix)}
		if temporary {
			a.Flags = unix.IFA_F_TEMPORARY
		}
		own = append(own, nodeAddress{prefix.Addr(), index, rankOf(a)})
	}
	return own
}

func TestNextHops(t *testing.T) {
	const lo, eth = 1, 2
	both := session.Families{IPv4: true, IPv6: true}
	plain := session.Capabilities{Families: both}
	extended := session.Capabilities{Families: both, ExtendedNextHop: true}
	tests := map[string]struct {
		local, onLo, onEth string
		routed, unnumbered bool
		offer              session.Capabilities
		want, says         string
	}{
		"the steadiest IPv6 address": {
			local: "10.77.0.11", onEth: "10.77.0.11/24 fe80::1/64 fd77::2/64! fd77::3/128 fd77::11/64",
			offer: plain, want: "10.77.0.11 fd77::11",
		},
		"link-local for a neighbour": {
			local: "10.77.0.11", onEth: "10.77.0.11/24 fe80::1/64", offer: plain, want: "10.77.0.11 fe80::1",
		},
		"link-local is no use from afar": {
			local: "10.77.0.11", onEth: "10.77.0.11/24 fe80::1/64", routed: true,
			offer: plain, want: "10.77.0.11 invalid IP", says: "an IPv6 address",
		},
		"a loopback source keeps to its interface": {
			local: "10.9.9.9", onLo: "10.9.9.9/32 ::1/128 fd99::9/128", onEth: "fd77::11/64",
			offer: plain, want: "10.9.9.9 fd99::9",
		},
		"the interface's IPv4 address, not a floating one": {
			local: "fd77::11", onEth: "fd77::11/64 10.77.0.9/32 10.77.0.11/24",
			offer: extended, want: "10.77.0.11 fd77::11",
		},
		"an IPv6 next hop for IPv4": {
			local: "fd77::11", onEth: "fd77::11/64", offer: extended, want: "fd77::11 fd77::11",
		},
		"but not unless offered": {
			local: "fd77::11", onEth: "fd77::11/64",
			offer: plain, want: "invalid IP fd77::11", says: "extended next hop",
		},
		"unnumbered avoids a borrowed address": {
			local: "fe80::1", onEth: "fe80::1/64 10.9.9.9/32", unnumbered: true,
			offer: extended, want: "fe80::1 fe80::1",
		},
		"unless there is no other": {
			local: "fe80::1", onEth: "fe80::1/64 10.9.9.9/32", unnumbered: true,
			offer: plain, want: "10.9.9.9 fe80::1",
		},
	}
	for name, test := range tests {
		p, to := params{families: both}, path{local: ip(test.local), linkIndex: eth}
		if test.unnumbered {
			p.unnumberedLink = "eth"
		}
		if test.routed {
			to.gateway = ip("10.77.0.1")
		}
		to.pickAddresses(append(addressesOn(lo, test.onLo), addressesOn(eth, test.onEth)...))
		hops := p.nextHops(to, test.offer)
		carried, unmet := p.negotiated(hops, test.offer)
		got, says := fmt.Sprint(hops.ipv4, hops.ipv6), fmt.Sprint(unmet)
		if got != test.want || !strings.Contains(says, test.says) || (carried == both) != (test.says == "") {
			t.Errorf("%s: got %q, carrying %+v and saying %q; want %q, saying %q",
				name, got, carried, says, test.want, test.says)
		}
	}
}

func TestSettingsThatAreNotMetAreReported(t *testing.T) {
	_, unmet := params{gracefulRestart: true, families: bothFamilies}.negotiated(nextHops{}, session.Capabilities{})
	if len(unmet) != 3 || !strings.Contains(unmet[1].Detail, "no IPv6") || unmet[2].Fix != "turn that on there" {
		t.Errorf("it says %+v", unmet)
	}
}

func TestRouterID(t *testing.T) {
	for want, got := range map[string]netip.Addr{
		"10.9.9.9":   params{routerID: ip("10.9.9.9")}.id(path{ipv4: ip("10.77.0.11")}, "birch"),
		"10.77.0.11": params{}.id(path{ipv4: ip("10.77.0.11")}, "birch"),
		// CRC-32's published check value is cbf43926.
		"38.57.244.203": params{}.id(path{}, "123456789"),
	} {
		if got != ip(want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBFDIsMultihopWhereFRRsIs(t *testing.T) {
	near, far := path{router: ip("10.77.0.1")}, path{router: ip("10.77.9.1"), gateway: ip("10.77.0.1")}
	for name, test := range map[string]struct {
		peer config.Peer
		to   path
		want bool
	}{
		"eBGP":                   {config.Peer{MyASN: 1, PeerASN: 2}, near, false},
		"eBGP with ebgpMultiHop": {config.Peer{MyASN: 1, PeerASN: 2, MultiHop: true}, near, true},
		"iBGP to a neighbour":    {config.Peer{MyASN: 1, PeerASN: 1}, near, false},
		"iBGP through a gateway": {config.Peer{MyASN: 1, DynamicASN: config.Internal}, far, true},
	} {
		if got := paramsOf(test.peer).bfdPath(test.to).MultiHop; got != test.want {
			t.Errorf("%s: multihop is %v", name, got)
		}
	}
}

func TestUnnumberedKeepsToOneRouterUntilItFallsSilent(t *testing.T) {
	var l raListener
	start := time.Unix(1e9, 0)
	for _, step := range []struct {
		after      time.Duration
		from, want string
	}{
		{0, "fe80::a", "fe80::a"},
		{time.Second, "fe80::b", "fe80::a"},
		{9 * time.Second, "fe80::a", "fe80::a"},
		{12 * time.Second, "fe80::b", "fe80::a"},
		{20 * time.Second, "fe80::b", "fe80::b"},
	} {
		if l.noteSender(ip(step.from), start.Add(step.after)); l.currentRouter() != ip(step.want) {
			t.Errorf("after %v the router is %s, want %s", step.after, l.currentRouter(), step.want)
		}
	}
}
