package config_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var typedEntries = map[string]string{
	"auto":                       "auto",
	` "Auto" `:                   "auto",
	"subnet+240-250":             "subnet+240-250",
	"Subnet + 240 \u2013 250":    "subnet+240-250",
	"subnet+7":                   "subnet+7",
	"subnet+300-400":             "subnet+300-400",
	"subnet6+00F0-FF":            "subnet6+f0-ff",
	"subnet6+1-ffffffffffffffff": "subnet6+1-ffffffffffffffff",
	"10.0.0.1-9":                 "10.0.0.1-10.0.0.9",
	"a::1":                       "a::1-a::1",
}

func TestEntriesAsPeopleTypeThem(t *testing.T) {
	for text, want := range typedEntries {
		if entry, warning, invalid := config.ParseEntry(text); invalid != nil || warning != nil ||
			entry.String() != want {
			t.Errorf("%q gives %+v, warning %v, invalid %v", text, entry.Text, warning, invalid)
		}
	}
}

func TestANearMissIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"subnet+300-200":            "is reversed: the start, 300, is after the end, 200",
		"subnet6+ff-f0":             "is reversed: the start, ff, is after the end, f0",
		"subnet":                    `does not start with "subnet+"`,
		"subnet240-250":             `does not start with "subnet+"`,
		"subnet4+240-250":           `does not start with "subnet+"`,
		"subent+240-250":            `does not start with "subnet+"`,
		"subnet+":                   "lacks a host number",
		"subnet+240-":               "lacks a host number",
		"subnet+f0-ff":              `"f0", which is not decimal ~ subnet6+f0-ff`,
		"subnet+1-2-3":              `"2-3", which is not decimal`,
		"subnet6+0xf0":              "not plain hexadecimal",
		"subnet6+::f0-::ff":         "written like an address",
		"subnet+.240-.250":          "written like an address",
		"subnet+240,250":            "entry of its own",
		"subnet+0-9":                "the subnet's own address",
		"subnet+1-99999999":         "no subnet is large enough",
		"subnet6+10000000000000000": "no subnet is large enough",
		"subnet+${FIRST}-250":       "unexpanded variable",
		"atuo":                      `write "auto" alone`,
		"auto6":                     `write "auto" alone`,
		"automatic":                 `write "auto" alone`,
	} {
		_, _, invalid := config.ParseEntry(text)
		if invalid == nil || !fits(invalid.Message(), fmt.Sprintf("%q ~ %s", text, cause)) {
			t.Errorf("%q gives %v, want %q", text, invalid, cause)
		}
	}
}

// What is accepted reads back as itself, and what is refused gets a fix.
func FuzzParseEntry(f *testing.F) {
	for text := range typedEntries {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		entry, _, invalid := config.ParseEntry(text)
		if invalid != nil {
			if invalid.Fix == "" || typedEntries[text] != "" {
				t.Errorf("%q is refused with %+v", text, invalid)
			}
			return
		}
		if again, _, invalid := config.ParseEntry(entry.String()); invalid != nil || again.String() != entry.String() {
			t.Errorf("%q gives %v, and that gives %v", text, entry, invalid)
		}
	})
}

// onSubnets is a stored Memory in which pool "lan" has these prefixes. A family's later ones are former.
func onSubnets(t *testing.T, prefixes ...string) config.Memory {
	subnets := map[view.Family]config.Subnet{}
	for _, text := range prefixes {
		prefix := netip.MustParsePrefix(text)
		family := view.FamilyOf(prefix.Addr())
		subnet := subnets[family]
		if subnet.Prefix.IsValid() {
			subnet.Former = append(subnet.Former, prefix)
		} else {
			subnet.Prefix = prefix
		}
		subnets[family] = subnet
	}
	return restarted(t, config.Memory{}.WithSubnets(config.Subnets{"lan": subnets}))
}

func TestWhatEntriesStandForInASubnet(t *testing.T) {
	for _, c := range []struct{ entries, subnets, ranges, verdict string }{
		{"auto", "172.18.0.0/16", "172.18.255.239-172.18.255.254",
			"true Valid ~ resolved: auto (172.18.255.239-172.18.255.254)"},
		{"auto", "10.0.0.0/27 fd77::/112", "10.0.0.15-10.0.0.30 fd77::fff0-fd77::ffff", "true Valid"},
		{"auto", "10.0.0.0/28", "", `false SubnetTooSmall ~ 10.0.0.0/28 is too small for "auto" ~ subnet+1-14`},
		{"auto", "10.0.0.0/24 fd77::/124", "10.0.0.239-10.0.0.254", "true SubnetTooSmall ~ subnet6+1-f"},
		{"subnet+240-250 10.9.0.1 subnet6+f0-ff", "10.0.0.0/24 fd77::/64",
			"10.0.0.240-10.0.0.250 10.9.0.1-10.9.0.1 fd77::f0-fd77::ff", "true Valid"},
		{"subnet+300-301", "10.0.2.0/23", "10.0.3.44-10.0.3.45", "true Valid"},
		{"subnet+9", "10.0.0.128/25", "10.0.0.137-10.0.0.137", "true Valid"},
		{"subnet+250-256 10.9.0.1", "10.0.0.0/24", "10.9.0.1-10.9.0.1", "false SubnetTooSmall ~ subnet+1-254"},
		{"auto", "", "", "false SubnetPending ~ not known yet"},
		{"auto 10.0.0.250", "10.0.0.0/24 fd77::/112",
			"10.0.0.239-10.0.0.254 fd77::fff0-fd77::ffff 10.0.0.250-10.0.0.250", "true Overlap spec.addresses[1]"},
	} {
		in := cluster(t, wire, pool("lan", strings.Fields(c.entries)...))
		result := after(onSubnets(t, strings.Fields(c.subnets)...), in)
		wantPools(t, result.Config.Pools, strings.Join(strings.Fields("lan "+c.ranges+" l2:wire"), " "))
		v := statusOf(t, result, "IPAddressPool/lan")
		if got := fmt.Sprintln(v.Ready, v.Why.Reason, v.Why.Message()); !fits(got, c.verdict) {
			t.Errorf("%s in %s: %s", c.entries, c.subnets, got)
		}
		// A speaker or the CLI starts from nothing, and adds what the controller stored.
		elsewhere := after(config.Memory{}.Merge(restarted(t, result.Memory)), in)
		wantPools(t, elsewhere.Config.Pools, sketch(result.Config.Pools))
	}
}

func TestASubnetInDoubtIsAWarningAndNoneIsAnError(t *testing.T) {
	several := reason.Why{Reason: config.AmbiguousSubnet, Detail: "there are several", Fix: "choose"}
	for prefix, want := range map[netip.Prefix]string{
		netip.MustParsePrefix("10.0.0.0/24"): `warning ~ "auto" stays in 10.0.0.0/24, although there are several`,
		{}:                                   `error ~ "auto" has no addresses: there are several; choose`,
	} {
		memory := config.Memory{}.WithSubnets(config.Subnets{"lan": {view.IPv4: {Prefix: prefix, Problem: several}}})
		wantProblems(t, after(restarted(t, memory), cluster(t, wire, pool("lan", "auto"))).Problems, want)
	}
}

func TestSuccessorsAfterAPrefixChange(t *testing.T) {
	memory := onSubnets(t, "10.0.0.0/24", "172.18.0.0/16", "2001:db8:b::/64", "2001:db8:a::/64")
	in := cluster(t, wire, pool("lan", "auto", "subnet6+f0-ff"), pool("fixed", "2001:db8:a::ff"))
	result := after(memory, in)
	for addr, want := range map[string]string{
		"2001:db8:a::f3": "2001:db8:b::f3", "172.18.255.240": "10.0.0.240",
		"2001:db8:a::1": "invalid IP", "2001:db8:a::ff": "invalid IP", "2001:db8:b::f3": "invalid IP",
	} {
		if got := result.Config.Successor(ip(addr)); got.String() != want {
			t.Errorf("%s is followed by %s, want %s", addr, got, want)
		}
	}
	pruned := after(result.Memory.Prune(slices.Values([]netip.Addr{ip("2001:db8:a::f3")})), in).Config
	if !pruned.Successor(ip("2001:db8:a::f3")).IsValid() || pruned.Successor(ip("172.18.255.240")).IsValid() {
		t.Error("exactly the former prefix that holds an address should be remembered")
	}
	if left := after(result.Memory, cluster(t, wire)).Memory.Subnets(); len(left) > 0 {
		t.Errorf("a deleted pool leaves %v", left)
	}
}

func TestSubnetEntriesAreAcceptedWithoutACluster(t *testing.T) {
	const service = "apiVersion: v1\nkind: Service\nspec: {type: LoadBalancer, loadBalancerIP: 10.0.0.240}\n"
	wantProblems(t, check(wire, pool("lan", "auto", "subnet+240-250", "subnet6+f0-ff"), service).Problems)
}
