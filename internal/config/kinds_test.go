package config_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestEachMistakeIsNamedWithItsValueAndItsFix(t *testing.T) {
	const lan = "addresses: [10.77.0.0/28], "
	for kind, cases := range map[string][]struct{ spec, want string }{
		"IPAddressPool": {
			{"", "error ~ has no addresses"},
			{"adresses: [10.77.0.1]", `error ~ did you mean "addresses"?`},
			{"addresses: 10.77.0.1", "error ~ wants a list"},
			{"addresses: [127.0.0.1]", "warning ~ loopback"},
			{"addresses: [10.77.0.1-9, 10.77.0.5]", "warning ~ addresses[1] ~ in the same pool"},
			{lan + "auto-assign: false", `error ~ did you mean "autoAssign"?`},
			{lan + `autoAssign: "false"`, "error ~ remove the quotes"},
			{lan + "priority: 1", "error ~ did you mean spec.serviceAllocation.priority?"},
			{lan + "serviceAllocation: {priority: -1}", "warning ~ -1 is negative"},
			{lan + "serviceAllocation: {namespaces: [a, a]}", `warning ~ "a" is listed twice`},
			{lan + "serviceAllocation: {namespaces: [team-*]}", `warning ~ "team-*" cannot be a namespace`},
		},
		"L2Advertisement": {
			{"nodeSelector: []", `error ~ did you mean "nodeSelectors"?`},
			{"nodeSelectors: {matchLabels: {a: b}}", "error ~ wants a list"},
			{"nodeSelectors: [{a: b}]", "error ~ the fields here are matchLabels, matchExpressions"},
			{"nodeSelectors: [{matchLabels: {a: true}}]", "error ~ put the value in quotes"},
			{"nodeSelectors: [{matchLabels: {a: }}]", "error ~ has nothing"},
			{"nodeSelectors: [null]", "error ~ has nothing"},
			{"nodeSelectors: [{matchLabels: {a: b, a: c}}]", `error ~ duplicate key "a"`},
			{"nodeSelectors: [{matchLabels: {a b: c}}]", `error ~ "a b" is not a label's key`},
			{"nodeSelectors: [{matchLabels: {a: 'b,c'}}]", `error ~ "b,c" is not a label's value`},
			{"nodeSelectors: [{matchLabels: {a: b}}, {matchLabels: {a: b}}]", "warning ~ listed twice"},
			{"nodeSelectors: [{matchExpressions: [{key: a, operator: in}]}]", `error ~ did you mean "In"?`},
			{"nodeSelectors: [{matchExpressions: [{key: a, operator: In}]}]", "error ~ has no values"},
			{"serviceSelectors: [{matchExpressions: [{key: a, operator: Exists, values: [b]}]}]",
				"error ~ takes no values"},
			{"ipAddressPoolSelectors: [{matchLabels: {a: b}}]", "warning ~ match no pool"},
			{"interfaces: [eth*]", `warning ~ "eth*" ~ patterns match nothing`},
			{"preferredNodeSelectors: [{weight: 101}]", "error ~ 101 is out of range ~ 1 to 100"},
		},
		"BGPAdvertisement": {
			{"aggregationLength: 0", "error ~ 1 to 32"},
			{"aggregationLengthV6: 129", "error ~ 0 to 128"},
			{"aggregationLength: 16", `error ~ a /16 is wider than an entry of pool "base" ~ use 24 or more`},
			{"aggregationLength: 24, serviceSelectors: [{matchLabels: {a: b}}]", "error ~ use 32"},
			{"localPref: -1", "error ~ 0 to 4294967295"},
			{"localPref: 0100", "error ~ octal"},
			{"communities: ['65536:1']", `error ~ "65536:1" has the part "65536"`},
			{"communities: ['1:2:3']", "error ~ large:A:B:C"},
			{"communities: [no-exprot]", `warning ~ did you mean "no-export"?`},
			{"communities: [nopeer, nopeer]", "warning ~ listed twice"},
			{"peers: [bsae]", `warning ~ BGPPeer "bsae" does not exist ~ did you mean "base"?`},
		},
		"BGPPeer": {
			{"peerASN: 1, peerAddress: 10.77.0.1", "error ~ spec.myASN: it is missing"},
			{"myASN: 1, peerAddress: 10.77.0.1", "error ~ spec.peerASN ~ or set dynamicASN"},
			{"myASN: 4294967296, peerASN: 1, peerAddress: 10.77.0.1", "error ~ 4294967296 is out of range"},
			{"myASN: 1.10, peerASN: 1, peerAddress: 10.77.0.1", `error ~ "1.10" ~ whole number`},
			{"myASN: 1, dynamicASN: any, peerAddress: 10.77.0.1", `error ~ "internal" or "external"`},
			{"myASN: 1, peerASN: 2", "error ~ spec.peerAddress: it is missing"},
			{"myASN: 1, peerASN: 2, peerAddress: router.lan", `error ~ "router.lan" is not an IP address`},
			{"myASN: 1, peerASN: 2, peerAddress: 0.0.0.0", "error ~ cannot be dialled"},
			{"myASN: 1, peerASN: 2, peerAddress: 10.77.0.1/24", "warning ~ write 10.77.0.1"},
			{"myASN: 1, peerASN: 2, peerAddress: 'fe80::1'", "warning ~ as in fe80::1%eth0"},
			{"myASN: 1, peerASN: 1, peerAddress: 10.77.0.1, ebgpMultiHop: on", "error ~ iBGP"},
			{"myASN: 1, peerASN: 2, peerAddress: 10.9.0.1",
				`warning ~ BGPPeer "base" has the same nodes dial the same router`},
			{router + ", dynamicASN: external", "error ~ as well as peerASN 64600"},
			{router + ", interface: eth0", "error ~ as well as peerAddress"},
			{router + ", sourceAddress: 'fd77::1'", "error ~ different families"},
			{router + ", routerID: 'fd77::1'", "warning ~ four bytes"},
			{router + ", peerPort: 65536", "error ~ 1 to 65535"},
			{router + ", holdTime: 90", "error ~ put the value in quotes"},
			{router + ", holdTime: 2s", `error ~ "2s" is out of range; use 3s to 65535s`},
			{router + ", holdTime: soon", "error ~ not a duration"},
			{router + ", holdTime: 9s, keepaliveTime: 10s", "error ~ longer than holdTime"},
			{router + ", connectTime: 100ms", "error ~ use 1s to"},
			{router + ", disableMP: true", "warning ~ no effect"},
			{router + ", password: a, passwordSecret: {name: b}", "error ~ as well as password"},
			{router + ", passwordSecret: {namespace: b}", "error ~ no name"},
			{router + ", passwordSecret: {name: b}", `warning ~ Secret "b" does not exist in these files`},
		},
		"BFDProfile": {
			{"receiveInterval: 9", "error ~ 10 to 60000"},
			{"transmitInterval: 50ms", "error ~ with no unit"},
			{"echoInterval: 60001", "error ~ 10 to 60000"},
			{"detectMultiplier: 1", "error ~ 2 to 255"},
			{"minimumTtl: 255", "error ~ 1 to 254"},
			{"minimumTTL: 1", `error ~ did you mean "minimumTtl"?`},
		},
		"Community": {
			{"communities: [{name: a, value: b}]", `error ~ "b" is not a community`},
			{"communities: [{value: '1:2'}]", "warning ~ no name"},
			{"communities: [{name: a, value: '1:2'}, {name: a, value: 1:2}]", "warning ~ is also in"},
		},
	} {
		for _, c := range cases {
			t.Run(kind+" "+c.spec, func(t *testing.T) {
				report := check(pool("base", "10.9.0.0/24"), doc("L2Advertisement", "base", ""),
					doc("BGPPeer", "base", "myASN: 1, peerASN: 2, peerAddress: 10.9.0.1"), doc(kind, "x", c.spec))
				wantProblems(t, report.Problems, c.want)
			})
		}
	}
}

func TestEveryFieldOfAPeer(t *testing.T) {
	report := check(doc("BFDProfile", "plain", ""),
		doc("BGPPeer", "x", `myASN: 4200000000, localASN: 7, dynamicASN: external, interface: eth1,
  sourceAddress: 'fe80::2', peerPort: 1179, keepaliveTime: 2s, connectTime: 5s, routerID: 1.2.3.4, password: key,
  bfdProfile: plain, enableGracefulRestart: true, ebgpMultiHop: true, vrf: red, dualStackAddressFamily: true`))
	wantProblems(t, report.Problems)
	want := []config.Peer{{
		Name: "x", MyASN: 4200000000, LocalASN: 7, DynamicASN: config.External, Interface: "eth1",
		SourceAddress: ip("fe80::2"), Port: 1179,
		HoldTime: 6 * time.Second, KeepaliveTime: 2 * time.Second, ConnectTime: 5 * time.Second,
		RouterID: ip("1.2.3.4"), Password: "key",
		GracefulRestart: true, MultiHop: true, VRF: "red", DualStack: true,
		BFD: &config.BFDProfile{Name: "plain", ReceiveInterval: 300 * time.Millisecond,
			TransmitInterval: 300 * time.Millisecond, DetectMultiplier: 3, MinimumTTL: 254},
	}}
	if !reflect.DeepEqual(report.Config.Peers, want) {
		t.Errorf("got %+v", report.Config.Peers)
	}
}

func TestTimers(t *testing.T) {
	for fields, want := range map[string]string{
		"peerPort: 0":                      "15s 1s",
		"holdTime: 3.9s":                   "3s 1s",
		"holdTime: 10 s":                   "10s 3s",
		"holdTime: 0s":                     "0s 0s",
		"holdTime: 0s, keepaliveTime: 0s":  "15s 1s",
		"connectTime: 2s":                  "15s 1s",
		"holdTime: 0s, keepaliveTime: 10s": "30s 10s",
		"keepaliveTime: 65535s":            "18h12m15s 18h12m15s",
	} {
		p := check(doc("BGPPeer", "x", router+", "+fields)).Config.Peers[0]
		if got := fmt.Sprint(p.HoldTime, p.KeepaliveTime); got != want || p.Port != 179 {
			t.Errorf("%s gives %s and port %d, want %s", fields, got, p.Port, want)
		}
	}
}

func TestWhichPoolsAnAdvertisementCovers(t *testing.T) {
	const public = "ipAddressPoolSelectors: [{matchLabels: {use: public}}]"
	report := check(pool("a", "10.0.0.1"), withMetadata(pool("b", "10.0.0.2"), "labels: {use: public}"),
		pool("c", "10.0.0.3"),
		doc("L2Advertisement", "all", ""), doc("L2Advertisement", "both", "ipAddressPools: [a, b], "+public),
		doc("BGPAdvertisement", "picked", public),
		doc("L2Advertisement", "dangling", "ipAddressPools: [d]"),
		doc("L2Advertisement", "broken", "ipAddressPoolSelectors: [{matchLabels: {'': x}}]"),
		doc("L2Advertisement", "misspelt", "ipAddressPool: [a]"),
		"apiVersion: metallb.io/v1beta1\nkind: L2Advertisement\nmetadata:\n  name: indented\n  spec:\n    "+
			"ipAddressPools: [a]\n",
		doc("L2Advertisement", "outdented", "")+"ipAddressPools: [a]\n")
	wantPools(t, report.Config.Pools,
		"a 10.0.0.1-10.0.0.1 l2:all l2:both; b 10.0.0.2-10.0.0.2 l2:all l2:both bgp:picked; c 10.0.0.3-10.0.0.3 l2:all")
}

func TestAllocationAndTheConflictCheck(t *testing.T) {
	const spec = `addresses: [10.0.0.1], autoAssign: no, avoidBuggyIPs: yes, serviceAllocation: {priority: 5,
  namespaces: [shop],
  namespaceSelectors: [{matchLabels: {kubernetes.io/hostname: a}}],
  serviceSelectors: [{matchLabels: {kubernetes.io/hostname: b}}]}`
	p := check(withMetadata(doc("IPAddressPool", "a", spec),
		`annotations: {fairlead.io/conflict-check: "false"}`)).Config.Pools[0]
	a := p.Allocation
	if p.AutoAssign || !p.AvoidBuggyIPs || !p.SkipConflictCheck || a.Priority != 5 ||
		!slices.Equal(a.Namespaces, []string{"shop"}) ||
		!a.NamespaceSelectors.Matches(host("a")) || a.ServiceSelectors.Matches(host("a")) ||
		!a.ServiceSelectors.Matches(host("b")) {
		t.Errorf("got %+v with %+v", p, a)
	}
	report := check(withMetadata(pool("a", "10.0.0.1"),
		`annotations: {fairlead.io/conflict-check: never, fairlead.io/conflictCheck: "false"}`),
		doc("L2Advertisement", "a", ""))
	wantProblems(t, report.Problems, `"never", so conflicts are still checked`,
		`did you mean "fairlead.io/conflict-check"?`)
	if report.Config.Pools[0].SkipConflictCheck {
		t.Error("the check is off")
	}
}

func TestCommunitiesByValueAliasAndWellKnownName(t *testing.T) {
	aliases := doc("Community", "c", `communities: [{name: no-peer, value: '1:1'},
  {name: big, value: 'large:4200000000:2:3'}, {name: stay, value: no-export}]`)
	const communities = "communities: [NO_EXPORT, stay, graceful-shutdown, no-peer, big, 'large:1:2:3', '0:7']"
	ad := check(pool("a", "10.0.0.1"), aliases, doc("BGPAdvertisement", "x", communities)).Config.Pools[0].BGP[0]
	got := fmt.Sprintf("%x %d", ad.Communities, ad.LargeCommunities)
	if got != "[7 10001 ffff0000 ffffff01] [[1 2 3] [4200000000 2 3]]" {
		t.Errorf("got %s", got)
	}
}

func TestNoRouteIsSentWithoutItsCommunities(t *testing.T) {
	lan, ad := pool("a", "10.0.0.1"), doc("BGPAdvertisement", "x", "communities: [stay]")
	alias := func(name, value string) string {
		return doc("Community", name, "communities: [{name: stay, value: '"+value+"'}]")
	}
	early := config.Load(cluster(t, lan, ad))
	if v := statusOf(t, early, "BGPAdvertisement/x"); v.Ready || len(early.Config.Pools[0].BGP) > 0 {
		t.Errorf("in force before its alias: %+v", v)
	}
	good := after(early.Memory, cluster(t, lan, ad, alias("m", "1:2")))
	for story, in := range map[string]config.Input{"deleted": cluster(t, lan, ad),
		"disputed": cluster(t, lan, ad, alias("a", "9:9"), alias("m", "1:2"))} {
		later := after(restarted(t, good.Memory), in)
		got := later.Config.Pools[0].BGP[0].Communities
		if !slices.Equal(got, []uint32{1<<16 | 2}) || statusOf(t, later, "BGPAdvertisement/x").Ready {
			t.Errorf("with the alias %s: %v, %v", story, got, lines(later.Problems))
		}
	}
}

func TestAPoolSmallerThanTheAggregateGetsHostRoutes(t *testing.T) {
	report := check(pool("big", "10.0.0.0/24", "10.0.1.0-10.0.2.5"), pool("small", "10.0.3.0/28", "fd77::/64"),
		doc("BGPAdvertisement", "x", "aggregationLength: 24, aggregationLengthV6: 64"))
	big, small := report.Config.Pools[0].BGP[0], report.Config.Pools[1].BGP[0]
	if big.AggregationLength != 24 || small.AggregationLength != 32 || small.AggregationLengthV6 != 64 ||
		!report.Failed() {
		t.Errorf("got %+v and %+v", big, small)
	}
}

func TestLocalPrefConflicts(t *testing.T) {
	const first = "localPref: 100, peers: [p], nodeSelectors: [{matchLabels: {rack: a}}]"
	for second, clash := range map[string]bool{
		"localPref: 200": true,
		"localPref: 200, peers: [q, p], nodeSelectors: [{matchLabels: {rack: a}}]": true,
		"localPref: 200, aggregationLengthV6: 64":                                  true,
		"localPref: 100":                                            false,
		"localPref: 200, aggregationLength: 24":                     false,
		"localPref: 200, peers: [q]":                                false,
		"localPref: 200, nodeSelectors: [{matchLabels: {rack: b}}]": false,
	} {
		report := check(pool("lan", "10.0.0.0/24"), doc("BGPAdvertisement", "a", first),
			doc("BGPAdvertisement", "b", second))
		got := strings.Count(fmt.Sprint(lines(report.Problems)), "conflicts with")
		if clash != (got == 2) || len(report.Config.Pools[0].BGP) != 2 {
			t.Errorf("%s gives %v", second, lines(report.Problems))
		}
	}
}

func TestCoveringTooManyPoolsFailsOnlyTheExcess(t *testing.T) {
	var documents []string
	for i := range 320 {
		documents = append(documents, pool(fmt.Sprint("p", i), fmt.Sprintf("fd77::%x", i+1)),
			doc("L2Advertisement", fmt.Sprint("a", i), ""))
	}
	report := check(documents...)
	wantProblems(t, report.Problems, slices.Repeat([]string{"error ~ more than 100000 times"}, 8)...)
}
