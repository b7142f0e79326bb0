package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestWidestAggregateThatAPoolAllows(t *testing.T) {
	for entries, widest := range map[string]int{
		"10.0.0.0/24":                               24,
		"10.0.0.1-10.0.0.254":                       24,
		"10.0.0.1-10.0.0.255":                       24,
		"10.0.0.17-10.0.0.30":                       28,
		"10.0.0.1-10.0.1.254":                       23,
		"10.0.0.0/25 10.0.0.128/25":                 24,
		"10.0.0.101-10.0.0.254 10.0.0.1-10.0.0.100": 24,
		"10.0.0.1-10.0.0.254 10.0.1.1-10.0.1.254":   23,
		"10.0.0.2-10.0.0.254":                       25,
		"10.0.0.10-10.0.0.250":                      26,
		"10.0.0.0/24 10.0.5.0/28":                   28,
		"10.0.0.1 10.0.0.3":                         32,
		"fd77:8::1-fd77:8::ffff":                    112,
	} {
		field := "aggregationLength"
		if strings.Contains(entries, ":") {
			field += "V6"
		}
		for length, refused := range map[int]bool{widest: false, widest - 1: true} {
			report := check(pool("routed", strings.Fields(entries)...),
				doc("BGPAdvertisement", "x", fmt.Sprintf("%s: %d", field, length)))
			if report.Failed() != refused {
				t.Errorf("a /%d over %s gives %v", length, entries, lines(report.Problems))
			}
		}
	}
}

func TestLinkLocalPeers(t *testing.T) {
	load := func(spec string) config.Report { return check(doc("BGPPeer", "x", "myASN: 1, peerASN: 2, "+spec)) }
	for _, spec := range []string{
		"peerAddress: 'fe80::2%eth0'",
		"peerAddress: ' FE80::2%eth0 '",
		"peerAddress: 'fe80::2', interface: eth0",
		"peerAddress: 'fe80::2%eth0', interface: eth0, sourceAddress: 'fe80::11%eth0'",
		"peerAddress: 'fe80::2', sourceAddress: 'fe80::11%eth0'",
	} {
		report := load(spec)
		wantProblems(t, report.Problems)
		if peers := report.Config.Peers; len(peers) != 1 || peers[0].Address != ip("fe80::2%eth0") ||
			peers[0].Interface != "" || peers[0].SourceAddress.Zone() != "" {
			t.Errorf("%s gives %+v", spec, peers)
		}
	}
	for spec, want := range map[string]string{
		"peerAddress: 'fe80::2%eth0', interface: eth1":                `error ~ spec.interface ~ "eth1" ~ "eth0"`,
		"peerAddress: 'fe80::2%eth0', sourceAddress: 'fe80::11%eth1'": `error ~ spec.sourceAddress ~ "eth1" ~ "eth0"`,
		"peerAddress: 'fe80::2%eth*'":                                 "warning ~ does not look like an interface",
		"peerAddress: 'fe80::2%'":                                     "error ~ spec.peerAddress",
		"peerAddress: 'fd77::2%eth0'":                                 "error ~ remove that part",
	} {
		wantProblems(t, load(spec).Problems, want)
	}
}
