package placement

import (
	"fmt"
	"net/netip"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// DarkOnLAN is the reason for addresses of the nodes' own subnet that go out by BGP alone.
const DarkOnLAN reason.Reason = "DarkOnLAN"

// AddressOnLAN warns of an address that goes out by BGP alone, if the hosts beside the nodes would not ask a router for
// it. Otherwise it returns nil.
func (c *Cluster) AddressOnLAN(addr netip.Addr) *reason.Why {
	pool := c.Config.AnnouncingPool(addr)
	if pool == nil {
		return nil
	}
	return c.darkOnLAN(pool, addr.String(), netipx.IPRangeFrom(addr, addr))
}

// PoolOnLAN is AddressOnLAN for a pool that has only BGPAdvertisements, whether or not it is in use.
func (c *Cluster) PoolOnLAN(pool *config.Pool) *reason.Why {
	if len(pool.BGP) == 0 || len(pool.L2) > 0 || pool.AllocationOnly {
		return nil
	}
	for _, r := range pool.Ranges {
		if why := c.darkOnLAN(pool, r.String(), r); why != nil {
			return why
		}
	}
	return nil
}

func (c *Cluster) darkOnLAN(pool *config.Pool, what string, addresses netipx.IPRange) *reason.Why {
	for _, subnet := range c.subnets {
		if netipx.RangeOfPrefix(subnet).Overlaps(addresses) {
			return &reason.Why{
				Reason: DarkOnLAN,
				Detail: fmt.Sprintf("%s goes out by BGP alone, but is on the nodes' subnet %s, "+
					"whose hosts ask by ARP or NDP and get no answer", what, subnet),
				Fix: fmt.Sprintf("cover it with an L2Advertisement too, or give pool %q addresses outside that subnet",
					pool.Name),
			}
		}
	}
	return nil
}
