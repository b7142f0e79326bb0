package ipam

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

type (
	pools    = []*config.Pool
	services = []Service
)

var (
	lan  = newPool("lan", "10.0.0.1-10.0.0.3")
	six  = newPool("six", "fd00::/64")
	both = newPool("z-both", "10.0.1.0/24 fd00:1::/64")
	edge = config.Selectors{labels.SelectorFromSet(labels.Set{"tier": "edge"})}

	nodesAndLinks = map[netip.Addr]placement.Reservation{
		netip.MustParseAddr("10.9.0.1"):  {What: "the gateway"},
		netip.MustParseAddr("10.9.0.2"):  {What: "an address of node birch", Node: "birch", InNodeStatus: true},
		netip.MustParseAddr("10.9.0.12"): {What: "an address of node cedar", Node: "cedar", InNodeStatus: true},
		netip.MustParseAddr("10.9.0.13"): {What: "a second address of node cedar", Node: "cedar"},
	}
)

func edgeService(s *Service)   { s.Labels = map[string]string{"tier": "edge"} }
func edgeNamespace(s *Service) { s.NamespaceLabels = map[string]string{"tier": "edge"} }

func (c *cluster) mustBe(t *testing.T, want string) {
	t.Helper()
	if c.converge(); c.String() != want {
		t.Fatalf("got  %s\nwant %s", c, want)
	}
}

// allocationCase has the Services that are there at start-up, oldest first.
type allocationCase struct {
	pools    pools
	services services
	want     string
}

var allocations = map[string]allocationCase{
	"entries in listed order, lowest first, oldest Service first": {
		pools{newPool("lan", "10.0.0.9/32 10.0.0.1-10.0.0.2")},
		services{newService("c"), newService("b"), newService("a"), newService("d")},
		"a=10.0.0.2 b=10.0.0.1 c=10.0.0.9 d=PoolExhausted",
	},
	"held, then pinned, then the rest": {
		pools{lan},
		services{
			newService("a"), newService("b", pinned("10.0.0.2")), newService("c", pinned("10.0.0.1")),
			newService("d", holding("", "10.0.0.1")),
		},
		"a=10.0.0.3 b=10.0.0.2 c=AddressHeld d=10.0.0.1",
	},
	"an address that a waiting Service asks for is kept for it": {
		pools{lan, six},
		services{
			newService("a", ipv6Only, holding("six", "fd00::")),
			newService("b", requireDual, pinned("10.0.0.1,fd00::")), newService("c"),
		},
		"a=fd00:: b=AddressHeld c=10.0.0.2",
	},
	"but not if the Service may not have it": {
		pools{newPool("lan", "10.0.0.1/32", allocation(config.Allocation{Namespaces: []string{"default"}}))},
		services{newService("a", inNamespace("other"), pinned("10.0.0.1")), newService("b")},
		"a=NotAdmitted b=10.0.0.1",
	},
	"priority, then 0, then no serviceAllocation; ties by name": {
		pools{
			newPool("a", "10.0.0.5/32"), newPool("b", "10.0.0.4/32", allocation(config.Allocation{})),
			newPool("d", "10.0.0.3/32", allocation(config.Allocation{Priority: 7})),
			newPool("c", "10.0.0.2/32", allocation(config.Allocation{Priority: 7})),
			newPool("e", "10.0.0.1/32", allocation(config.Allocation{Priority: 1})),
		},
		services{newService("a"), newService("b"), newService("c"), newService("d"), newService("e")},
		"a=10.0.0.1 b=10.0.0.2 c=10.0.0.3 d=10.0.0.4 e=10.0.0.5",
	},
	"namespaces by name or by label, and Service labels": {
		pools{
			newPool("lan", "10.0.0.0/24",
				allocation(config.Allocation{Namespaces: []string{"named"}, NamespaceSelectors: edge,
					ServiceSelectors: edge})),
		},
		services{
			newService("a", inNamespace("named"), edgeService), newService("b", edgeNamespace, edgeService),
			newService("c", edgeNamespace), newService("d", edgeService, fromPool("lan")),
		},
		"a=10.0.0.0 b=10.0.0.1 c=NotAdmitted d=NotAdmitted",
	},
	"autoAssign off serves only requests, with no fallback": {
		pools{lan, newPool("kept", "10.0.5.1-10.0.5.2", manual)},
		services{
			newService("a", fromPool("kept")), newService("b", pinned("10.0.5.1")), newService("c", fromPool("kept")),
			newService("d"),
		},
		"a=10.0.5.2 b=10.0.5.1 c=PoolExhausted d=10.0.0.1",
	},
	"avoidBuggyIPs, even on request": {
		pools{newPool("lan", "10.0.0.255-10.0.1.1", avoidBuggy)},
		services{newService("a"), newService("b", pinned("10.0.1.0"))},
		"a=10.0.1.1 b=AddressNotInPool",
	},
	"an address belongs to the narrowest pool": {
		pools{lan, newPool("kept", "10.0.0.1/32", manual)},
		services{newService("a"), newService("b", fromPool("lan"), pinned("10.0.0.1"))},
		"a=10.0.0.2 b=AddressNotInPool",
	},
	"the last addresses of both families": {
		pools{newPool("top", "255.255.255.255/32 ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128")},
		services{
			newService("a", requireDual, sharing("k", "TCP", 1)), newService("b", preferDual, sharing("k", "TCP", 1)),
		},
		"a=255.255.255.255+ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff b=PoolExhausted",
	},
	"reserved addresses are skipped, refused, and kept if in service": {
		pools{newPool("lan", "10.9.0.1-10.9.0.3")},
		services{newService("a"), newService("b", pinned("10.9.0.1")), newService("c", holding("lan", "10.9.0.2"))},
		"a=10.9.0.3 b=ReservedAddress c=10.9.0.2",
	},
	"reserved addresses listed alone": {
		pools{newPool("lan", "10.9.0.1/32 10.9.0.2/32")}, services{newService("a"), newService("b")},
		"a=10.9.0.1 b=10.9.0.2",
	},
	"off layer 2 only the nodes' addresses are reserved": {
		pools{newPool("lan", "10.9.0.1-10.9.0.3", bgpOnly)}, services{newService("a"), newService("b")},
		"a=10.9.0.1 b=10.9.0.3",
	},
	"another load balancer's addresses are left alone": {
		pools{lan},
		services{
			newService("a", unmanaged, holding("", "10.0.0.1")), newService("b"), newService("c", pinned("10.0.0.1")),
		},
		"a=10.0.0.1 b=10.0.0.2 c=AddressHeld",
	},
	"of two that hold one address, the older keeps it": {
		pools{lan}, services{newService("b", holding("lan", "10.0.0.2")), newService("a", holding("lan", "10.0.0.2"))},
		"a=10.0.0.1 b=10.0.0.2",
	},
	"one pool with both families beats two": {
		pools{lan, six, both}, services{newService("a", requireDual), newService("b", preferDual)},
		"a=10.0.1.0+fd00:1:: b=10.0.1.1+fd00:1::1",
	},
	"two pools when no one has both": {pools{lan, six}, services{newService("a", requireDual)}, "a=10.0.0.1+fd00::"},
	"require takes both or none, prefer one": {
		pools{lan}, services{newService("a", requireDual), newService("b", preferDual)},
		"a=WrongFamily b=10.0.0.1!FamilyMissing",
	},
	"prefer takes the pool that is meant for it": {
		pools{both, newPool("mine", "10.0.7.1-10.0.7.2", allocation(config.Allocation{}))},
		services{newService("a", preferDual), newService("b", requireDual)},
		"a=10.0.7.1+fd00:1:: b=10.0.1.0+fd00:1::1",
	},
	"a second family comes from the first one's pool, and is appended": {
		pools{lan, both}, services{newService("a", preferDual, holding("z-both", "fd00:1::9"))}, "a=fd00:1::9+10.0.1.0",
	},
	"a request must be within the families": {
		pools{both},
		services{
			newService("a", preferDual, pinned("10.0.1.1")), newService("b", pinned("fd00:1::1")),
			newService("c", preferDual, pinned("fd00:1::2, 10.0.1.2")),
		},
		"a=10.0.1.1+fd00:1:: b=WrongFamily c=10.0.1.2+fd00:1::2",
	},
	"cluster IPs come first": {
		pools{both},
		services{newService("a", func(s *Service) { s.Spec.Families = nil }), newService("b", requireDual, ipv6Only)},
		"a=TooFewClusterIPs b=TooFewClusterIPs",
	},
	"the first address that is free or shareable": {
		pools{lan},
		services{
			newService("a"), newService("b", sharing("k", "TCP", 53)), newService("c", sharing("k", "UDP", 53)),
			newService("d", sharing("k", "TCP", 53)), newService("e", sharing("other", "TCP", 1)),
		},
		"a=10.0.0.1 b=10.0.0.2 c=10.0.0.2 d=10.0.0.3 e=PoolExhausted",
	},
	"sharing under the Local policy": {
		pools{newPool("lan", "10.0.0.1/32")},
		services{
			newService("a", sharing("k", "TCP", 1), local),
			newService("b", sharing("k", "TCP", 2), local, inNamespace("other"), selecting("a")),
			newService("c", sharing("k", "TCP", 3), pinned("10.0.0.1"), holding("lan", "10.0.0.1")),
			newService("d", sharing("k", "TCP", 4), pinned("10.0.0.1"), local, inNamespace("other"),
				holding("lan", "10.0.0.1")),
		},
		"a=PoolExhausted b=PoolExhausted c=10.0.0.1 d=SharingPolicyDiffers",
	},
	"Local Services need one selector or one namespace": {
		pools{lan},
		services{
			newService("a", sharing("k", "TCP", 1), local),
			newService("b", sharing("k", "TCP", 2), local, inNamespace("other"), selecting("a")),
			newService("c", sharing("k", "TCP", 3), local, inNamespace("third")),
			newService("d", sharing("k", "TCP", 4), local, inNamespace("third")),
		},
		"a=10.0.0.1 b=10.0.0.1 c=10.0.0.2 d=10.0.0.2",
	},
}

func TestAllocation(t *testing.T) { testAllocations(t, allocations) }

func testAllocations(t *testing.T, cases map[string]allocationCase) {
	for name, tt := range cases {
		t.Run(name, func(t *testing.T) {
			c := newCluster()
			c.setting.Reserved = nodesAndLinks
			c.setPools(tt.pools...)
			c.apply(tt.services...)
			c.mustBe(t, tt.want)
			c.restart()
			c.mustBe(t, tt.want)
		})
	}
}

func TestRefusalsGiveCauseAndFix(t *testing.T) {
	broken := config.MissingPool{
		Name: "cellar", Why: reason.Why{Reason: config.InvalidAddress, Detail: "cellar has octet 259"},
	}
	stray := config.MissingPool{
		Name: "loft", Why: reason.Why{Reason: config.OtherNamespace, Detail: "loft is in namespace web"},
	}
	holder := newService("holder", local, sharing("secret", "TCP", 80), pinned("10.0.0.1"))
	one := newPool("one", "10.0.0.1/32")
	closed := newPool("closed", "10.0.5.0/24", allocation(config.Allocation{NamespaceSelectors: edge}))
	tests := []struct {
		pools   pools
		missing []config.MissingPool
		asks    []option
		reason  reason.Reason
		words   []string
	}{
		{nil, nil, nil, NoPool, []string{"create an IPAddressPool"}},
		{nil, nil, []option{pinned("10.0.0.1")}, NoPool, []string{"create an IPAddressPool"}},
		{pools{six}, []config.MissingPool{stray, broken}, nil, PoolBroken, []string{"octet 259", "namespace web"}},
		{
			nil, []config.MissingPool{stray}, []option{pinned("10.0.0.7")}, PoolInOtherNamespace,
			[]string{"namespace web"},
		},
		{
			pools{lan}, []config.MissingPool{stray, broken}, []option{fromPool("cellar")}, PoolBroken,
			[]string{"octet 259"},
		},
		{pools{lan}, nil, []option{fromPool("Lan")}, PoolNotFound, []string{`did you mean "lan"`}},
		{
			pools{one, newPool("kept", "10.0.5.0/24", manual)}, nil, nil, PoolExhausted,
			[]string{`"one" is exhausted`, "metallb.io/address-pool: kept"},
		},
		{
			pools{newPool("lan", "10.9.0.1-10.9.0.2")}, nil, nil, PoolExhausted,
			[]string{"10.9.0.1 is the gateway", "node birch"},
		},
		{
			pools{lan, newPool("loft", "10.0.0.1-10.0.0.3")}, nil, []option{fromPool("loft")}, PoolExhausted,
			[]string{"overlap"},
		},
		{
			pools{newPool("one", "10.0.0.1/32", manual), six}, nil, nil, AutoAssignOff,
			[]string{"no free IPv4 address either"},
		},
		{
			pools{newPool("one", "10.0.0.1/32", manual), closed}, nil, nil, NotAdmitted,
			[]string{`"closed" does not admit namespace "default"`},
		},
		{pools{lan}, nil, []option{ipv6Only}, WrongFamily, []string{"needs an IPv6 address"}},
		{pools{lan}, nil, []option{pinned("10.0.0.7")}, AddressNotInPool, []string{"10.0.0.7"}},
		{
			pools{lan}, nil, []option{pinned("10.0.0.1")}, SharingKeyDiffers,
			[]string{"default/holder", "this Service has no sharing key"},
		},
		{
			pools{lan}, nil, []option{pinned("10.0.0.1"), sharing("guess", "TCP", 1)}, SharingKeyDiffers,
			[]string{"another sharing key"},
		},
		{
			pools{lan}, nil, []option{pinned("10.0.0.1"), sharing("secret", "TCP", 80)}, SharingPortClash,
			[]string{"TCP/80"},
		},
		{
			pools{lan}, nil, []option{pinned("10.0.0.1"), sharing("secret", "TCP", 1)}, SharingPolicyDiffers,
			[]string{"externalTrafficPolicy"},
		},
		{
			pools{lan}, nil, []option{pinned("10.0.0.1"), sharing("secret", "TCP", 1), local, inNamespace("other")},
			SharingSelectorDiffers, []string{"another namespace"},
		},
	}
	for _, tt := range tests {
		t.Run(string(tt.reason), func(t *testing.T) {
			c := newCluster()
			c.setting.Missing, c.setting.Reserved = tt.missing, nodesAndLinks
			c.setPools(tt.pools...)
			c.apply(holder, newService("web", tt.asks...))
			c.converge()
			why := c.of("web").Refusal
			if why == nil || why.Reason != tt.reason || why.Fix == "" || strings.Contains(why.Message(), "secret") {
				t.Fatalf("the refusal is %+v", why)
			}
			for _, word := range tt.words {
				if !strings.Contains(why.Message(), word) {
					t.Errorf("%q lacks %q", why.Message(), word)
				}
			}
		})
	}
}

func TestPoolEditsStrandOrRenumber(t *testing.T) {
	const stranded = "auto=10.0.0.0!Stranded named=10.0.0.1!Stranded pinned=10.0.0.255!Stranded"
	tests := map[string]struct {
		pools            pools
		kept, renumbered string
	}{
		"deleted": {nil, stranded, "auto=NoPool named=PoolNotFound pinned=NoPool"},
		"moved": {
			pools{newPool("lan", "10.0.5.0/24")}, stranded, "auto=10.0.5.0 named=10.0.5.1 pinned=AddressNotInPool",
		},
		"closed": {
			pools{newPool("lan", "10.0.0.0/24", allocation(config.Allocation{NamespaceSelectors: edge}))},
			stranded, "auto=NotAdmitted named=NotAdmitted pinned=NotAdmitted",
		},
		"renamed": {
			pools{newPool("loft", "10.0.0.0/24", manual)},
			"auto=10.0.0.0 named=10.0.0.1!Stranded pinned=10.0.0.255",
			"auto=10.0.0.0 named=PoolNotFound pinned=10.0.0.255",
		},
		"avoidBuggyIPs": {
			pools{newPool("lan", "10.0.0.0/24", avoidBuggy)},
			"auto=10.0.0.0!Stranded named=10.0.0.1 pinned=10.0.0.255!Stranded",
			"auto=10.0.0.2 named=10.0.0.1 pinned=AddressNotInPool",
		},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCluster(newPool("lan", "10.0.0.0/24"))
			c.apply(newService("auto"), newService("named", fromPool("lan")),
				newService("pinned", pinned("10.0.0.255")))
			c.announce()
			c.setPools(tt.pools...)
			c.mustBe(t, tt.kept)
			c.setting.RenumberStranded = true
			c.restart()
			c.mustBe(t, tt.renumbered)
		})
	}
}

func TestBrokenPoolIsNoCauseToRenumber(t *testing.T) {
	c := newCluster()
	c.setting.RenumberStranded, c.setting.Missing = true, []config.MissingPool{{Name: "cellar"}}
	c.setPools(lan)
	c.apply(newService("a", holding("cellar", "10.0.5.1")))
	c.mustBe(t, "a=10.0.5.1!Stranded")
	c.restart()
	c.mustBe(t, "a=10.0.5.1!Stranded")
}

func TestEditsToAService(t *testing.T) {
	tests := map[string]struct {
		edit []option
		want string
	}{
		"another address":           {[]option{pinned("10.0.0.3")}, "a=10.0.0.3"},
		"an address it cannot have": {[]option{pinned("10.0.9.9")}, "a=10.0.0.1!RequestIgnored"},
		"another pool":              {[]option{fromPool("z-both")}, "a=10.0.1.0"},
		"its own pool":              {[]option{fromPool("lan")}, "a=10.0.0.1"},
		"a malformed request":       {[]option{pinned("10.0.0.300")}, "a=10.0.0.1!RequestIgnored"},
		"a misspelt annotation": {
			[]option{annotated("metallb.io/loadBalancerIP", "10.0.0.3")}, "a=10.0.0.1!IgnoredAnnotation",
		},
		"a second family":            {[]option{requireDual}, "a=10.0.0.1+fd00:1::"},
		"a second family, not asked": {[]option{requireDual, pinned("10.0.0.1")}, "a=10.0.0.1+fd00:1::"},
		"a sharing key":              {[]option{sharing("k", "TCP", 1)}, "a=10.0.0.1"},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			c := newCluster(lan, both)
			c.apply(newService("a"))
			c.announce()
			c.apply(newService("a", tt.edit...))
			c.mustBe(t, tt.want)
		})
	}
}

func TestAddressIsNotReusedBeforeItsReleaseIsWritten(t *testing.T) {
	c := newCluster(lan)
	c.apply(newService("a"))
	c.converge()
	c.apply(newService("a", pinned("10.0.0.3")), newService("b", pinned("10.0.0.1")))
	c.decide()
	if got := c.of("b"); got.Refusal == nil {
		t.Fatalf("b got %v while a's status has it", got.Addresses)
	}
	c.mustBe(t, "a=10.0.0.3 b=10.0.0.1")
}

func TestSharerThatTakesBackItsLeavingIsCheckedAgain(t *testing.T) {
	c := newCluster(lan)
	c.apply(newService("a", sharing("k", "TCP", 1)), newService("b", sharing("k", "TCP", 2)))
	c.mustBe(t, "a=10.0.0.1 b=10.0.0.1")
	c.apply(newService("b", pinned("10.0.0.3")))
	c.decide()
	c.apply(newService("b"))
	c.mustBe(t, "a=10.0.0.1 b=10.0.0.2")
}

func TestAConflictMovesOnlyWhatWasChosenAndNeverAnnounced(t *testing.T) {
	c := newCluster(lan)
	c.apply(newService("served"))
	c.announce()
	c.apply(newService("new"), newService("pinned", pinned("10.0.0.3")))
	c.converge()
	for _, addr := range []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"} {
		c.MarkConflict(netip.MustParseAddr(addr), view.MAC{2, 0, 0, 0, 0, 9})
	}
	c.mustBe(t, "new=PoolExhausted pinned=10.0.0.3 served=10.0.0.1")
	message := c.of("new").Refusal.Message()
	if !strings.Contains(message, "10.0.0.2 is in use by the host with MAC 02:00:00:00:00:09") {
		t.Fatal(message)
	}
	c.ClearConflict(netip.MustParseAddr("10.0.0.2"))
	c.mustBe(t, "new=10.0.0.2 pinned=10.0.0.3 served=10.0.0.1")
}

func TestUsage(t *testing.T) {
	c := newCluster()
	c.setting.Reserved = nodesAndLinks
	c.setPools(newPool("wide", "10.9.0.0/23 fd00::/64", avoidBuggy), newPool("inner", "10.9.1.250-10.9.1.255", manual))
	c.apply(newService("a", requireDual, sharing("k", "TCP", 1)), newService("b", sharing("k", "TCP", 2)),
		newService("c", fromPool("inner")), newService("d", unmanaged, externalIPs("10.9.0.1", "10.9.0.50")))
	c.converge()
	got := fmt.Sprint(c.Usage("wide", view.IPv4), c.Usage("wide", view.IPv6), c.Usage("inner", view.IPv4),
		c.Usage("gone", view.IPv4))
	// Of 512, the inner pool has 6, 3 more are buggy, 4 reserved and 1 in use as an external IP.
	if want := fmt.Sprint(Usage{1, 497}, Usage{1, math.MaxInt64 - 1}, Usage{1, 5}, Usage{}); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func manyServices(count int, options ...option) *cluster {
	c := newCluster(newPool("big", "10.0.0.0/8 fd00::/32", avoidBuggy))
	for i := range count {
		c.apply(newService(fmt.Sprint(i), options...))
	}
	c.converge()
	return c
}

func TestTenThousandServices(t *testing.T) {
	// One key and one port make every held address look shareable, and none be.
	c := manyServices(10_000, requireDual, sharing("k", "TCP", 80))
	if got := List(c.stored["9999"].Addresses); got != "10.0.39.94 and fd00::270f" {
		t.Fatalf("the last Service has %s", got)
	}
}

func BenchmarkTenThousandServices(b *testing.B) {
	for b.Loop() {
		manyServices(10_000, requireDual)
	}
}
