package config_test

import (
	"fmt"
	"strings"
	"testing"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
)

var typedRanges = []struct{ text, want, warning string }{
	{"10.77.0.240/28", "10.77.0.240-10.77.0.255", ""},
	{" 10.77.0.240 / 28\n", "10.77.0.240-10.77.0.255", ""},
	{"10.77.0.240", "10.77.0.240-10.77.0.240", ""},
	{"10.77.0.240-250", "10.77.0.240-10.77.0.250", ""},
	{"10.77.0.240 - .250", "10.77.0.240-10.77.0.250", ""},
	{"10.77. 0.240-10.77.1.5", "10.77.0.240-10.77.1.5", ""},
	{`"10.77.0.1-10.77.0.9"`, "10.77.0.1-10.77.0.9", ""},
	{`'10.77.0.1' - '10.77.0.9'`, "10.77.0.1-10.77.0.9", ""},
	{"\u201c10.77.0.1\u201310.77.0.9\u201d", "10.77.0.1-10.77.0.9", ""},
	{"10.77.0.1\u00a0\u2014\u00a09\u200b", "10.77.0.1-10.77.0.9", ""},
	{"10.77.0.1\u22129", "10.77.0.1-10.77.0.9", ""},
	{"10.77.0.1/24-10.77.0.9/24", "10.77.0.1-10.77.0.9", "mask on a range ~ write 10.77.0.1-10.77.0.9"},
	{"10.77.0.1-9/32", "10.77.0.1-10.77.0.9", "mask on a range"},
	{"10.77.0.240/24", "10.77.0.0-10.77.0.255", "host bits ~ all of 10.77.0.0/24"},
	{"FD77:0000:0:0:0:0:0:0100/124", "fd77::100-fd77::10f", ""},
	{"[fd77::1]-[fd77::0.0.0.9]", "fd77::1-fd77::9", ""},
	{"fd77::100-1FF", "fd77::100-fd77::1ff", ""},
	{"fd77::-10", "fd77::-fd77::10", ""},
	{"::ffff:10.77.0.0/120", "10.77.0.0-10.77.0.255", ""},
	{"::ffff:a4d:1-10.77.0.9", "10.77.0.1-10.77.0.9", ""},
}

func TestRangesAsPeopleTypeThem(t *testing.T) {
	for _, c := range typedRanges {
		r, warning, invalid := config.ParseRange(c.text)
		if invalid != nil || r.String() != c.want || (warning == nil) != (c.warning == "") ||
			warning != nil && !fits(warning.Message(), c.warning) {
			t.Errorf("%q gives %v, warning %v, invalid %v", c.text, r, warning, invalid)
		}
	}
}

func TestAnUnclearRangeIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		"":                          "is empty",
		"10.77.0.250-240":           "is reversed",
		"10.77.0.240-260":           `octet "260"`,
		"10.77.0.010":               "leading zero",
		"10.77.0.1-010":             "leading zero",
		"10.77.0.240-1.250":         "2 octets",
		"10.77.0/24":                "3 octets",
		"10.77..1":                  `octet ""`,
		"10.77.0.2 40":              "has a space",
		"10.77.0.1 to 10.77.0.9":    "with a dash",
		"10.77.0.1,10.77.0.9":       "entry of its own",
		"10.77.0.1-5-9":             "more than one dash",
		"10.77.0.1-":                "lacks one end",
		"10.77.0.1-fd77::9":         "mixes IPv4 and IPv6",
		"10.77.0.0/33":              "0 to 32",
		"10.77.0.0/":                "prefix length",
		"10.77.0.1/99-10.77.0.9":    "0 to 32",
		"fd77::/129":                "0 to 128",
		"10.77.0.0/255.255.255.240": "write /28",
		"10.77.0.*":                 "wildcard",
		"10.77.0.1:80":              "has a port",
		"fd77::1::2":                `"::" more than once`,
		"fd77::g":                   "not valid IPv6",
		"fe80::1%eth0":              "interface's name",
		"::ffff:10.0.0.0/8":         "write it as IPv4",
		"172818433":                 "not an IP address",
		"lb.example.com":            "not an IP address",
		"$RANGE":                    "unexpanded variable",
		"{{ metal_lb_ip_range }}":   "unexpanded variable",
		"<first-ip>-<last-ip>":      "unexpanded variable",
		"10.77.${SUBNET}.0/24":      "unexpanded variable",
	} {
		_, _, invalid := config.ParseRange(text)
		if invalid == nil || !fits(invalid.Message(), fmt.Sprintf("%q ~ %s", text, cause)) || invalid.Fix == "" {
			t.Errorf("%q gives %v, want %q", text, invalid, cause)
		}
	}
}

// What is accepted is a proper range, which reads back as itself. What is refused gets a fix, and is not a plain range.
func FuzzParseRange(f *testing.F) {
	for _, c := range typedRanges {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, _, invalid := config.ParseRange(text)
		if invalid != nil {
			plain, err := netipx.ParseIPRange(text)
			if invalid.Fix == "" || err == nil && plain.String() == text && !strings.Contains(text, "::ffff:") {
				t.Errorf("%q is refused with %+v", text, invalid)
			}
			return
		}
		again, warning, invalid := config.ParseRange(r.String())
		if !r.IsValid() || r.From().Is4In6() || again != r || warning != nil || invalid != nil {
			t.Errorf("%q gives %v, and that gives %v, %v, %v", text, r, again, warning, invalid)
		}
	})
}

func TestWhatAServiceAsksFor(t *testing.T) {
	const ips, oldIPs = "metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs"
	type notes = map[string]string
	for _, c := range []struct {
		annotations            notes
		spec                   string
		want, invalid, warning string
	}{
		{want: "[]"},
		{spec: " 10.77.0.5/32", want: "[10.77.0.5]"},
		{annotations: notes{ips: "FD77::0005 , '10.77.0.5',"}, want: "[10.77.0.5 fd77::5]"},
		{annotations: notes{ips: `["10.77.0.5", "fd77::5"]`}, spec: "fd77:0::5", want: "[10.77.0.5 fd77::5]"},
		{annotations: notes{ips: "[fd77::5],10.77.0.5"}, want: "[10.77.0.5 fd77::5]"},
		{annotations: notes{oldIPs: "10.77.0.5-5"}, want: "[10.77.0.5]"},
		{annotations: notes{ips: "10.77.0.5/24"}, want: "[10.77.0.5]", warning: ips + " ~ mask, which is ignored"},
		{annotations: notes{ips: "10.77.0.5", oldIPs: "10.77.0.6"}, want: "[10.77.0.5]",
			warning: oldIPs + ` "10.77.0.6" is ignored`},
		{annotations: notes{ips: "", oldIPs: "10.77.0.6"}, want: "[]", warning: "is ignored"},
		{annotations: notes{ips: "10.77.0.5"}, spec: "10.77.0.6", want: "[]",
			invalid: `"10.77.0.6" ~ "10.77.0.5" disagree`},
		{annotations: notes{ips: "10.77.0.5"}, spec: "nonsense", want: "[]",
			invalid: `spec.loadBalancerIP: "nonsense" is not an IP address`},
		{annotations: notes{oldIPs: "10.77.0.5,10.77.0.6"}, want: "[]",
			invalid: oldIPs + " ~ two addresses of one family"},
		{annotations: notes{ips: "10.77.0.5 fd77::5"}, want: "[]", invalid: "with a comma between"},
		{annotations: notes{ips: "10.77.0.0/24"}, want: "[]", invalid: "is 256 addresses"},
		{annotations: notes{ips: "${IP}"}, spec: "10.77.0.5", want: "[]", invalid: "unexpanded variable"},
		{annotations: notes{"metallb.io/loadBalancerIP": "10.77.0.5"}, want: "[]", warning: `did you mean "` + ips},
		{annotations: notes{"metallb.universe.io/loadbalancerips": "10.77.0.5"}, want: "[]",
			warning: `did you mean "` + ips},
		{annotations: notes{"metalb.io/address_pool": "lan"}, want: "[]",
			warning: `did you mean "metallb.io/address-pool"`},
		{annotations: notes{"metallb.io/colour": "red"}, want: "[]", warning: "those that Fairlead reads"},
		{annotations: notes{"metal.equinix.com/address-pool": "a", "metallb.universe.tf/ip-allocated-from-pool": "a"},
			want: "[]"},
	} {
		r := config.ParseRequest(c.annotations, c.spec)
		var invalid, warnings string
		if r.Invalid != nil {
			invalid = r.Invalid.Message()
		}
		for _, w := range r.Warnings {
			warnings += w.Message()
		}
		if fmt.Sprint(r.Addresses) != c.want || (invalid == "") != (c.invalid == "") ||
			(warnings == "") != (c.warning == "") ||
			!fits(invalid, c.invalid) || !fits(warnings, c.warning) {
			t.Errorf("%v with %q gives %+v, invalid %q", c.annotations, c.spec, r, invalid)
		}
	}
	r := config.ParseRequest(notes{"metallb.universe.tf/address-pool": " 'lan' ", "metallb.io/allow-shared-ip": "a b "},
		"")
	if r.Pool != "lan" || r.SharingKey != "a b " {
		t.Errorf("got %+v", r)
	}
}

func FuzzParseRequest(f *testing.F) {
	f.Add("metallb.io/loadBalancerIPs", "10.77.0.5, fd77::5", "10.77.0.5")
	f.Add("metalb.io/loadBalancerIP", "[10.77.0.5/24]", "")
	f.Fuzz(func(t *testing.T, key, value, spec string) {
		r := config.ParseRequest(map[string]string{key: value}, spec)
		n := len(r.Addresses)
		if n > 2 || n == 2 && (!r.Addresses[0].Is4() || r.Addresses[1].Is4()) || n > 0 && r.Invalid != nil {
			t.Errorf("got %+v", r)
		}
		if r.Invalid != nil && strings.ContainsAny(r.Invalid.Message(), "\n\x1b") {
			t.Errorf("raw text in %q", r.Invalid.Message())
		}
	})
}
