package config_test

import (
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestARenamedPoolStaysAdvertised(t *testing.T) {
	attic := pool("attic", "10.0.0.0/28")
	named := doc("L2Advertisement", "wire", "ipAddressPools: [cellar]")
	routes := doc("BGPAdvertisement", "routes", "ipAddressPools: [cellar]")
	for name, c := range map[string]struct {
		documents []string
		want      string
	}{
		"on layer 2":        {[]string{pool("cellar", "10.0.0.0/28"), named}, " l2:wire"},
		"by BGP":            {[]string{pool("cellar", "10.0.0.0/28"), routes}, " bgp:routes"},
		"with an entry new": {[]string{pool("cellar", "10.0.1.0/28", "10.0.0.0-10.0.0.15"), named}, " l2:wire"},
		"beside an advertisement for all pools": {
			[]string{pool("cellar", "10.0.0.0/28"), named, doc("BGPAdvertisement", "all", "")}, " l2:wire bgp:all",
		},
		"but one that is cut out of a wider pool does not become so": {
			[]string{pool("cellar", "10.0.0.0/24"), named}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			cfg := config.Load(cluster(t, append(c.documents, attic)...)).Config
			wantPools(t, []*config.Pool{cfg.AnnouncingPool(ip("10.0.0.1"))}, "attic 10.0.0.0-10.0.0.15"+c.want)
		})
	}
}

func TestAPoolEditedWithoutItsAdvertisementGetsItBack(t *testing.T) {
	ad, routes := doc("L2Advertisement", "wire", ""), doc("BGPAdvertisement", "routes", "aggregationLength: 24")
	edited := pool("a", "10.0.1.0/24")
	first := config.Load(cluster(t, pool("a", "10.0.0.0/28")))
	bare := after(first.Memory, cluster(t, edited))
	wantPools(t, bare.Config.Retired, "a 10.0.0.0-10.0.0.15")

	back := after(restarted(t, bare.Memory), cluster(t, edited, ad, routes))
	wantPools(t, back.Config.Retired, "a 10.0.0.0-10.0.0.15 l2:wire bgp:routes")
	if length := back.Config.Retired[0].BGP[0].AggregationLength; length != 32 {
		t.Errorf("a pool of /28 sends a /%d", length)
	}
	wantPools(t, after(restarted(t, back.Memory), cluster(t)).Config.Retired,
		"a 10.0.1.0-10.0.1.255 l2:wire bgp:routes; a 10.0.0.0-10.0.0.15 l2:wire bgp:routes")
}
