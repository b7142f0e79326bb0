package bgp_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// neighbor is a router's side of one session, for writing in any suite's language.
type neighbor struct {
	address netip.Addr
	// as is 64601 unless set, and routerAS is 64600.
	as, routerAS uint32
	password     string
	dualStack    bool
	// far is true for a multihop session with the router's loopback address.
	far, bfd bool
	// generous is true if the router sends routes of its own, with a localPref above any of ours.
	generous bool
	// graceful is true if the router keeps routes through a restart, as FRR and OpenBGPD do anyway.
	graceful bool
	// extendedNextHop is true if it takes IPv4 routes with an IPv6 next hop.
	extendedNextHop bool
	// option is one more setting, in the suite's own words.
	option string
}

var (
	farRouter4, farRouter6 = netip.MustParseAddr("10.77.9.1"), netip.MustParseAddr("fd77:9::1")
	// The router's own routes: one to a Service's address, and one to elsewhere.
	contested, elsewhere = netip.MustParsePrefix("10.77.8.66/32"), netip.MustParsePrefix("10.77.66.0/24")
)

func (n neighbor) farAddress() netip.Addr {
	if n.address.Is4() {
		return farRouter4
	}
	return farRouter6
}

func (n neighbor) families() []string {
	switch {
	case n.dualStack:
		return []string{"ipv4", "ipv6"}
	case n.address.Is4():
		return []string{"ipv4"}
	}
	return []string{"ipv6"}
}

func configOf(kind lab.RouterKind, neighbors []neighbor) string {
	var text strings.Builder
	switch kind {
	case lab.GoBGP:
		text.WriteString("[global.config]\nas = 64600\nrouter-id = '10.77.0.1'\n")
		for _, n := range neighbors {
			n.writeGoBGP(&text)
		}
		return text.String()
	case lab.OpenBGPD:
		text.WriteString("AS 64600\nrouter-id 10.77.0.1\nallow from any\n")
		for _, n := range neighbors {
			n.writeOpenBGPD(&text)
		}
		return text.String()
	case lab.BIRD:
		fmt.Fprintf(&text, "router id 10.77.0.1;\nprotocol device {}\nprotocol bfd {}\n"+
			"protocol static { ipv4; route %s blackhole; route %s blackhole; }\n", contested, elsewhere)
		for _, n := range neighbors {
			n.writeBIRD(&text)
		}
		return text.String()
	}
	fmt.Fprintf(&text, `ip prefix-list own permit %[1]s
ip prefix-list own permit %[2]s
route-map generous permit 1
 match ip address prefix-list own
 set local-preference 500
route-map nothing deny 1
router bgp 64600
 bgp router-id 10.77.0.1
 no bgp ebgp-requires-policy
 no bgp default ipv4-unicast
 no bgp network import-check
 address-family ipv4 unicast
  network %[1]s
  network %[2]s
 exit-address-family
`, contested, elsewhere)
	for _, n := range neighbors {
		n.writeFRR(&text)
	}
	return text.String()
}

func (n neighbor) writeBIRD(text *strings.Builder) {
	fmt.Fprintf(text, "protocol bgp '%s' {\npassive; error wait time 1, 2;\nneighbor %[1]s as %d;\n",
		n.address, cmp.Or(n.as, 64601))
	if n.far {
		fmt.Fprintf(text, "multihop; local %s as 64600;\n", n.farAddress())
	} else {
		fmt.Fprintf(text, "direct; local as %d;\n", cmp.Or(n.routerAS, 64600))
	}
	if n.password != "" {
		fmt.Fprintf(text, "password %q;\n", n.password)
	}
	if n.bfd {
		text.WriteString("bfd;\n")
	}
	if n.graceful {
		text.WriteString("graceful restart on;\n")
	}
	if n.option != "" {
		text.WriteString(n.option + ";\n")
	}
	export := "none"
	if n.generous {
		export = "filter { if source != RTS_STATIC then reject; bgp_local_pref = 500; accept; }"
	}
	for _, family := range n.families() {
		nextHop := ""
		if n.extendedNextHop && family == "ipv4" {
			nextHop = "extended next hop;"
		}
		fmt.Fprintf(text, "%s { import all; export %s; %s };\n", family, export, nextHop)
	}
	text.WriteString("}\n")
}

func (n neighbor) writeFRR(text *strings.Builder) {
	line := func(format string, args ...any) {
		fmt.Fprintf(text, " neighbor %s %s\n", n.address, fmt.Sprintf(format, args...))
	}
	line("remote-as %d", cmp.Or(n.as, 64601))
	line("passive")
	if n.routerAS != 0 {
		line("local-as %d no-prepend replace-as", n.routerAS)
	}
	if n.far {
		line("ebgp-multihop")
		line("update-source %s", n.farAddress())
	}
	if n.password != "" {
		line("password %s", n.password)
	}
	if n.bfd {
		line("bfd")
	}
	if n.extendedNextHop {
		line("capability extended-nexthop")
	}
	if n.option != "" {
		line("%s", n.option)
	}
	export := "nothing"
	if n.generous {
		export = "generous"
	}
	for _, family := range n.families() {
		fmt.Fprintf(text, " address-family %s unicast\n", family)
		line("activate")
		line("route-map %s out", export)
		text.WriteString(" exit-address-family\n")
	}
}

func (n neighbor) writeGoBGP(text *strings.Builder) {
	fmt.Fprintf(text, `[[neighbors]]
config = {neighbor-address = '%s', peer-as = %d, auth-password = '%s'}
transport.config.passive-mode = true
ebgp-multihop.config.enabled = %t
graceful-restart.config.enabled = %t
`, n.address, cmp.Or(n.as, 64601), n.password, n.far, n.graceful)
	for _, family := range n.families() {
		fmt.Fprintf(text, "[[neighbors.afi-safis]]\nconfig.afi-safi-name = '%s-unicast'\n"+
			"mp-graceful-restart.config.enabled = %t\n", family, n.graceful)
	}
}

func (n neighbor) writeOpenBGPD(text *strings.Builder) {
	fmt.Fprintf(text, "neighbor %s {\npassive\nremote-as %d\n%s\n", n.address, cmp.Or(n.as, 64601), n.option)
	if n.far {
		text.WriteString("multihop 8\n")
	}
	if n.password != "" {
		fmt.Fprintf(text, "tcp md5sig password %q\n", n.password)
	}
	for _, family := range n.families() {
		fmt.Fprintf(text, "announce %s unicast\n", strings.Replace(family, "ip", "IP", 1))
	}
	text.WriteString("}\n")
}
