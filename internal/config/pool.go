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
	c.indexOnce.Do(c.buildIndexes)
	return c.inForce.find(addr).pool
}

// AnnouncingPool returns the pool whose advertisements apply to a held address: the one that it belongs to or, if it
// is stranded, the one that it last belonged to. It returns nil for an address that no pool is known to have held.
func (c *Config) AnnouncingPool(addr netip.Addr) *Pool {
	if pool := c.PoolOf(addr); pool != nil {
		return pool
	}
	return c.retired.find(addr).pool
}

// Spans returns the parts of a pool's entries that belong to it rather than to a narrower entry of another pool. They
// do not overlap, and are in the order of the entries. The caller must not change them.
func (c *Config) Spans(pool *Pool) []netipx.IPRange {
	c.indexOnce.Do(c.buildIndexes)
	return c.spans[pool]
}

func (c *Config) buildIndexes() {
	c.inForce = newIndex(narrowestFirst(entriesOf(c.Pools)))
	c.retired = newIndex(entriesOf(c.Retired))

	// Within one pool the order listed decides, not the width, so the pieces are dealt out again among its entries.
	owned := map[*Pool][]netipx.IPRange{}
	for _, piece := range c.inForce {
		owned[piece.pool] = append(owned[piece.pool], piece.span)
	}
	c.spans = map[*Pool][]netipx.IPRange{}
	for pool, mine := range owned {
		listed := newIndex(entriesOf([]*Pool{pool})).within(mine)
		slices.SortStableFunc(listed, func(a, b poolEntry) int { return a.entry - b.entry })
		for _, piece := range listed {
			c.spans[pool] = append(c.spans[pool], piece.span)
		}
	}
}

// ListsAlone reports whether the pool has an entry of just this address, which shows that the user means it even if
// it is a node's or the gateway's.
func (p *Pool) ListsAlone(addr netip.Addr) bool {
	return slices.Contains(p.Ranges, netipx.IPRangeFrom(addr, addr))
}

// Size counts the distinct addresses that the pool lists, less those that avoidBuggyIPs leaves out.
func (p *Pool) Size() *big.Int {
	size := new(big.Int)
	for _, r := range joinRanges(p.Ranges) {
		size.Add(size, RangeSize(r))
		if p.AvoidBuggyIPs && r.From().Is4() {
			size.Sub(size, big.NewInt(CountBuggy(r)))
		}
	}
	return size
}

// CountBuggy counts the addresses of an IPv4 range that avoidBuggyIPs leaves out: those that end in .0 or .255.
func CountBuggy(r netipx.IPRange) int64 {
	from := new(big.Int).SetBytes(r.From().AsSlice()).Int64()
	end := from + RangeSize(r).Int64()
	below := func(n int64) int64 { return (n+255)/256 + n/256 }
	return below(end) - below(from)
}

// RangeSize counts the addresses in a range.
func RangeSize(r netipx.IPRange) *big.Int {
	size := new(big.Int).SetBytes(r.To().AsSlice())
	size.Sub(size, new(big.Int).SetBytes(r.From().AsSlice()))
	return size.Add(size, big.NewInt(1))
}
