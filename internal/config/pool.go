package config

import (
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// PoolOf returns the pool in force that an address belongs to, or nil. Where pools overlap, it is the one whose entry
// is the narrowest, then the first by name.
func (c *Config) PoolOf(addr netip.Addr) *Pool {
	var owner *Pool
	var narrowest netipx.IPRange
	for _, pool := range c.Pools {
		for _, r := range pool.Ranges {
			if r.Contains(addr) && (owner == nil || RangeSize(r).Cmp(RangeSize(narrowest)) < 0) {
				owner, narrowest = pool, r
			}
		}
	}
	return owner
}

// AnnouncingPool returns the pool whose advertisements apply to a held address: the one that it belongs to or, if it
// is stranded, the one that it last belonged to. It returns nil for an address that no pool is known to have held.
func (c *Config) AnnouncingPool(addr netip.Addr) *Pool {
	if pool := c.PoolOf(addr); pool != nil {
		return pool
	}
	for _, pool := range c.Retired {
		if slices.ContainsFunc(pool.Ranges, func(r netipx.IPRange) bool { return r.Contains(addr) }) {
			return pool
		}
	}
	return nil
}

// ListsAlone reports whether the pool has an entry of just this address, which shows that the user means it even if
// it is a node's or the gateway's.
func (p *Pool) ListsAlone(addr netip.Addr) bool {
	return slices.Contains(p.Ranges, netipx.IPRangeFrom(addr, addr))
}

// RangeSize counts the addresses in a range.
func RangeSize(r netipx.IPRange) *big.Int {
	size := new(big.Int).SetBytes(r.To().AsSlice())
	size.Sub(size, new(big.Int).SetBytes(r.From().AsSlice()))
	return size.Add(size, big.NewInt(1))
}
