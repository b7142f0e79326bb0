package config

import (
	"slices"
	"strings"

	"go4.org/netipx"
)

// shareAdvertisements keeps addresses announced while their pool is renamed. Until the old pool is deleted the
// addresses may still belong to it, though the advertisements name the new one. So a pool with no advertisement of a
// protocol gets those of a pool that lists all of its entries. A pool that is cut out of a wider entry gets none.
func shareAdvertisements(pools []*Pool) {
	share(pools, func(p *Pool) *[]L2Advertisement { return &p.L2 })
	share(pools, func(p *Pool) *[]BGPAdvertisement { return &p.BGP })
}

func share[Ad any](pools []*Pool, adsOf func(*Pool) *[]Ad) {
	advertised := map[netipx.IPRange]*Pool{}
	for _, pool := range slices.Backward(pools) {
		if len(*adsOf(pool)) > 0 {
			for _, r := range pool.Ranges {
				advertised[r] = pool
			}
		}
	}
	for _, pool := range pools {
		if len(*adsOf(pool)) > 0 || len(pool.Ranges) == 0 {
			continue
		}
		twin := advertised[pool.Ranges[0]]
		differs := func(r netipx.IPRange) bool { return advertised[r] != twin }
		if twin != nil && !slices.ContainsFunc(pool.Ranges, differs) {
			*adsOf(pool) = slices.Clip(*adsOf(twin))
		}
	}
}

// advertiseRetired gives a pool that was retired while it had no advertisement those of its present version. Otherwise
// its stranded addresses would be announced if the advertisement was applied before the edit, but not if after.
func advertiseRetired(retired, inForce []*Pool) {
	byName := func(pool *Pool, name string) int { return strings.Compare(pool.Name, name) }
	for _, pool := range retired {
		i, found := slices.BinarySearchFunc(inForce, pool.Name, byName)
		if !found || len(pool.L2)+len(pool.BGP) > 0 {
			continue
		}
		present := inForce[i]
		pool.AllocationOnly, pool.L2 = present.AllocationOnly, slices.Clip(present.L2)
		for _, ad := range present.BGP {
			// An aggregate that fits the present entries may be wider than the retired ones.
			ad.AggregationLength, ad.AggregationLengthV6 = hostBitsV4, hostBitsV6
			pool.BGP = append(pool.BGP, ad)
		}
	}
}
