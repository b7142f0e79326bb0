package placement_test

import (
	"net/netip"
	"strings"
	"testing"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestPoolThatGoesOutByBGPAloneInTheNodesSubnet(t *testing.T) {
	link := view.Link{Name: "eth0", Addresses: []netip.Prefix{
		netip.MustParsePrefix("10.77.0.11/24"), netip.MustParsePrefix("fd77::11/64"),
		netip.MustParsePrefix("10.9.9.9/32"),
	}}
	nodes := map[string]*view.Node{
		"birch": {Name: "birch", Speaker: &view.Speaker{Links: []view.Link{link}}, Lease: view.LeaseHeld},
	}
	for addresses, subnet := range map[string]string{
		"10.77.0.200-10.77.0.209": "10.77.0.0/24",
		"10.77.0.250-10.77.1.9":   "10.77.0.0/24",
		"fd77::200-fd77::209":     "fd77::/64",
		"10.77.8.1-10.77.8.9":     "",
		"10.9.9.1-10.9.9.99":      "",
	} {
		r := netipx.MustParseIPRange(addresses)
		pool := &config.Pool{Name: "attic", Ranges: []netipx.IPRange{r}, BGP: []config.BGPAdvertisement{{}}}
		c := placement.NewCluster(&config.Config{Pools: []*config.Pool{pool}}, nodes)
		ofPool, ofAddress := c.PoolOnLAN(pool), c.AddressOnLAN(r.From())
		if (ofPool != nil) != (subnet != "") || (ofAddress != nil) != (subnet != "") ||
			ofPool != nil && !strings.Contains(ofPool.Detail, subnet) {
			t.Errorf("%s gives %v and %v, want the subnet %q", addresses, ofPool, ofAddress, subnet)
		}
		if pool.L2 = []config.L2Advertisement{{}}; c.PoolOnLAN(pool) != nil {
			t.Errorf("%s is warned of, though it is on layer 2 too", addresses)
		}
	}
}
