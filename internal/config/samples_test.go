package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
)

const (
	attic     = "attic 10.77.0.200-10.77.0.209"
	atticL2   = attic + " l2:wire"
	atticBGP  = attic + " bgp:routes"
	unspoken  = `warning ~ IPAddressPool/attic: no advertisement covers pool "attic" ~ create an L2Advertisement`
	toConvert = "error ~ MetalLB 0.12 ~ fairlead convert"
)

// samples has what the first line of each file comes to without a cluster.
var samples = map[string]struct {
	pools    string
	problems []string
	holds    func(*config.Config) bool
}{
	"advertisement-names-missing-pool": {pools: attic, problems: []string{unspoken,
		`warning ~ :18: L2Advertisement/wire ~ "atic" does not exist ~ did you mean "attic"?`}},
	"aggregate-local-beside-cluster": {pools: "routed 10.77.8.0-10.77.8.255 bgp:uplink"},
	"aggregate-over-range": {"routed 10.77.8.1-10.77.8.254 bgp:uplink", nil, func(c *config.Config) bool {
		return c.Pools[0].BGP[0].AggregationLength == 24
	}},
	"allocation-only-no-speakers": {"routed 10.77.8.1-10.77.8.9", nil, func(c *config.Config) bool {
		return c.Pools[0].AllocationOnly
	}},
	"bad-pool-beside-good-pool": {pools: atticL2,
		problems: []string{`error ~ :18: IPAddressPool/cellar ~ "10.77.0.251-10.77.0.259" has the octet "259"`}},
	"bfd-echo-with-multihop": {atticBGP, []string{"warning ~ BFDProfile/quick ~ echo mode is ignored"},
		func(c *config.Config) bool {
			return c.Peers[0].MultiHop && *c.Peers[0].BFD == config.BFDProfile{
				Name: "quick", ReceiveInterval: 400 * time.Millisecond, TransmitInterval: 400 * time.Millisecond,
				DetectMultiplier: 5, MinimumTTL: 252, EchoMode: true,
			}
		}},
	"bgp-secret-trailing-newline": {atticBGP, []string{"warning ~ BGPPeer/uplink ~ ends in a newline"},
		func(c *config.Config) bool {
			return c.Peers[0].Password == "fixture-only\n"
		}},
	"bgpadvertisement-wrong-case-field": {pools: attic,
		problems: []string{unspoken, `error ~ :27: BGPAdvertisement/routes ~ "localpref"; did you mean "localPref"?`}},
	"bgppeer-exported-zero-values": {atticBGP, nil, func(c *config.Config) bool {
		return c.Peers[0].HoldTime == 90*time.Second && c.Peers[0].KeepaliveTime == 30*time.Second &&
			c.Peers[0].Password == ""
	}},
	"bgppeer-holdtime-no-unit": {atticBGP, []string{`warning ~ BGPPeer/uplink ~ "90" has no unit ~ write 90s`},
		func(c *config.Config) bool {
			return len(c.Peers) == 2 && c.Peers[1].HoldTime == 90*time.Second
		}},
	"bgppeer-link-local-with-zone": {holds: func(c *config.Config) bool {
		return c.Peers[0].Address == ip("fe80::2%eth0")
	}},
	"bgppeer-missing-bfd-profile": {atticBGP,
		[]string{`warning ~ BFDProfile "quick" does not exist ~ runs without BFD`}, func(c *config.Config) bool {
			return c.Peers[0].BFD == nil
		}},
	"bgppeer-quoted-asn": {pools: atticBGP, problems: []string{
		`error ~ :17: ~ spec.myASN ~ "64601"; remove the quotes`, `error ~ :18: ~ spec.peerASN ~ remove the quotes`,
		"warning ~ no BGPPeer is in force",
	}},
	"bgppeer-same-router-per-node": {atticBGP, nil, func(c *config.Config) bool {
		return c.Peers[0].SourceAddress == ip("10.77.0.11") && c.Peers[0].NodeSelectors.Matches(host("birch")) &&
			!c.Peers[1].NodeSelectors.Matches(host("birch"))
	}},
	"bgppeer-selector-without-values": {atticBGP, nil, func(c *config.Config) bool {
		s := c.Peers[0].NodeSelectors
		return s.Matches(host("birch")) && !s.Matches(map[string]string{"node-role.kubernetes.io/control-plane": ""})
	}},
	"bgppeer-v1beta1": {atticBGP, nil, func(c *config.Config) bool {
		p := c.Peers[0]
		return p.HoldTime == 15*time.Second && p.KeepaliveTime == 5*time.Second && p.RouterID == ip("10.77.0.11") &&
			p.Port == 179
	}},
	"cidr-host-bits": {pools: "attic 10.77.0.0-10.77.0.255 l2:wire",
		problems: []string{`warning ~ "10.77.0.240/24" ~ means all of 10.77.0.0/24`}},
	"community-alias": {atticBGP, nil, func(c *config.Config) bool {
		return slices.Equal(c.Pools[0].BGP[0].Communities, []uint32{64601<<16 | 700, 65535<<16 | 65282})
	}},
	"deleted-service-pinned-heir":       {pools: atticL2},
	"dual-stack-pins-ipv4-in-spec":      {pools: attic + " fd77::100-fd77::10f l2:wire"},
	"external-ip-of-cluster-ip-service": {pools: atticL2},
	"dual-stack-in-two-pools":           {pools: atticL2 + "; attic6 fd77::100-fd77::10f l2:wire"},
	"l2-hostname-selectors-are-or": {atticL2, nil, func(c *config.Config) bool {
		s := c.Pools[0].L2[0].NodeSelectors
		return s.Matches(host("birch")) && s.Matches(host("cedar")) && !s.Matches(host("elm"))
	}},
	"legacy-addresspool-v1alpha1": {problems: []string{toConvert}},
	"legacy-configmap-bgp":        {problems: []string{toConvert}},
	"legacy-configmap-layer2":     {problems: []string{toConvert}},
	"list-of-slash32": {"attic 10.77.0.200-10.77.0.200 10.77.0.201-10.77.0.201 10.77.0.207-10.77.0.207 l2:wire", nil,
		func(c *config.Config) bool {
			return c.Pools[0].Size().Int64() == 3
		}},
	"missing-document-separator": {problems: []string{`error ~ :11: duplicate key "apiVersion" ~ missing ---`}},
	"no-namespace": {pools: atticL2, problems: []string{
		`warning ~ IPAddressPool/attic ~ puts it in "default" ~ add namespace: metallb-system`,
		"warning ~ L2Advertisement/wire ~ no namespace",
	}},
	"only-pool-not-auto-assign": {pools: atticL2,
		problems: []string{"warning ~ Service/shop ~ autoAssign is false ~ metallb.io/address-pool: attic"}},
	"other-namespace": {problems: []string{
		`warning ~ IPAddressPool/attic ~ namespace "networking" ~ --namespace networking`,
		"warning ~ L2Advertisement/wire ~ --namespace networking",
	}},
	"overlapping-pools-during-rename": {pools: atticL2 + "; loft 10.77.0.200-10.77.0.209 l2:wire", problems: []string{
		`warning ~ IPAddressPool/attic ~ of pool "loft" ~ belongs to "attic"`,
		`warning ~ IPAddressPool/loft ~ of pool "attic" ~ belongs to "attic"`,
	}},
	// Only a cluster knows that this is a node's address.
	"pool-is-node-address": {"attic 10.77.0.11-10.77.0.11 l2:wire", nil, func(c *config.Config) bool {
		return c.Pools[0].ListsAlone(ip("10.77.0.11"))
	}},
	"pool-is-whole-lan": {pools: "attic 10.77.0.1-10.77.0.254 l2:wire",
		problems: []string{"warning ~ is a whole /24 ~ gateway"}},
	"pool-without-advertisement": {pools: attic, problems: []string{unspoken}},
	"range-ends-at-broadcast": {pools: "attic 10.77.0.250-10.77.0.255 l2:wire",
		problems: []string{"warning ~ broadcast ~ end the range at 10.77.0.254"}},
	"range-plain-empty-advertisement": {pools: atticL2},
	"range-reversed": {problems: []string{
		`error ~ :9: IPAddressPool/attic ~ "10.77.0.209-10.77.0.200" ~ is after the end`,
	}},
	"range-short-form":         {pools: "attic 10.77.0.240-10.77.0.250 l2:wire"},
	"range-spaces-around-dash": {pools: atticL2},
	"reserved-inside-larger-pool": {
		atticL2 + "; kept 10.77.0.205-10.77.0.205 l2:wire",
		[]string{`warning ~ IPAddressPool/attic ~ belongs to "kept"`,
			`warning ~ IPAddressPool/kept ~ belongs to "kept"`},
		func(c *config.Config) bool {
			return !c.PoolOf(ip("10.77.0.205")).AutoAssign && len(c.Spans(c.Pools[0])) == 2
		},
	},
	"service-annotation-and-spec-agree": {pools: atticL2},
	"service-cilium-address":            {pools: atticL2},
	"service-cilium-sharing-key":        {pools: atticL2},
	"service-kube-vip-address":          {pools: atticL2},
	"service-openelb-address":           {pools: atticL2},
	"service-old-annotation-prefix":     {pools: atticL2},
	"service-shared-local-different-pods": {pools: atticL2,
		problems: []string{"warning ~ Service/post ~ Service/shop ~ a ready pod of each"}},
	"service-singular-annotation": {pools: atticL2,
		problems: []string{`warning ~ :23: Service/shop ~ did you mean "metallb.universe.tf/loadBalancerIPs"?`}},
	"shared-key-follows-pinned":       {pools: atticL2},
	"status-holds-all-node-addresses": {pools: atticL2},
	"single-ip-no-mask":               {pools: "attic 10.77.0.200-10.77.0.200 l2:wire"},
	"unexpanded-variable": {problems: []string{
		`error ~ "${ATTIC_RANGE}" looks like an unexpanded variable`,
	}},
}

func host(name string) map[string]string { return map[string]string{"kubernetes.io/hostname": name} }

func sampleFiles(tb testing.TB) map[string][]byte {
	paths, err := filepath.Glob("testdata/configs/*.yaml")
	if err != nil || len(paths) != len(samples) {
		tb.Fatalf("%d files for %d expectations: %v", len(paths), len(samples), err)
	}
	files := map[string][]byte{}
	for _, path := range paths {
		if files[strings.TrimSuffix(filepath.Base(path), ".yaml")], err = os.ReadFile(path); err != nil {
			tb.Fatal(err)
		}
	}
	return files
}

func TestEverySampleGetsTheResultOnItsFirstLine(t *testing.T) {
	for name, data := range sampleFiles(t) {
		t.Run(name, func(t *testing.T) {
			want, known := samples[name]
			if !known {
				t.Fatal("no expectation")
			}
			report := config.Check(home, []config.File{{Name: name, Data: data}})
			wantPools(t, report.Config.Pools, want.pools)
			wantProblems(t, report.Problems, want.problems...)
			refused := strings.HasPrefix(string(data), "# REJECT") || strings.HasPrefix(string(data), "# CONVERT")
			if report.Failed() != refused {
				t.Errorf("failed is %v", report.Failed())
			}
			if want.holds != nil && !want.holds(report.Config) {
				t.Errorf("wrong meaning: pools %+v, peers %+v", report.Config.Pools[0], report.Config.Peers)
			}
		})
	}
}

func TestTheNamespaceSettingSelectsAnotherNamespace(t *testing.T) {
	report := config.Check("networking", []config.File{{Data: sampleFiles(t)["other-namespace"]}})
	wantPools(t, report.Config.Pools, atticL2)
	wantProblems(t, report.Problems)
}

// Any text is judged without a panic, in words fit for a terminal, and what comes of it can be stored.
func FuzzCheck(f *testing.F) {
	for _, data := range sampleFiles(f) {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		report := config.Check(home, []config.File{{Name: "in.yaml", Data: data}})
		first := config.Load(inConfigMap(string(data)))
		for _, line := range lines(slices.Concat(report.Problems, first.Problems)) {
			if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' }) {
				t.Errorf("control character in %q", line)
			}
		}
		broken := after(restarted(t, first.Memory), inConfigMap("]"))
		wantPools(t, broken.Config.Pools, sketch(first.Config.Pools))
	})
}
