package config

import (
	"math/big"
	"net/netip"
	"slices"
	"sort"

	"go4.org/netipx"
)

// poolEntry is an entry of a pool or, in an index, a part of one.
type poolEntry struct {
	span netipx.IPRange
	entryKey
}

type entryKey struct {
	pool  *Pool
	entry int
}

func entriesOf(pools []*Pool) []poolEntry {
	var entries []poolEntry
	for _, pool := range pools {
		for i, r := range pool.Ranges {
			entries = append(entries, poolEntry{r, entryKey{pool, i}})
		}
	}
	return entries
}

func narrowestFirst(entries []poolEntry) []poolEntry {
	sizes := make(map[netipx.IPRange]*big.Int, len(entries))
	for _, c := range entries {
		sizes[c.span] = RangeSize(c.span)
	}
	slices.SortStableFunc(entries, func(a, b poolEntry) int { return sizes[a.span].Cmp(sizes[b.span]) })
	return entries
}

// index is a sorted list of entries that do not overlap.
type index []poolEntry

// newIndex gives each address to the first entry that holds it. It cuts the address space wherever an entry starts or
// ends, and hands out each piece once, so that thousands of nested entries cost no more than sorting them.
func newIndex(entries []poolEntry) index {
	var cuts []netip.Addr
	for _, c := range entries {
		cuts = append(cuts, c.span.From())
		if after := c.span.To().Next(); after.IsValid() {
			cuts = append(cuts, after)
		}
	}
	slices.SortFunc(cuts, netip.Addr.Compare)
	cuts = slices.Compact(cuts)

	pieces := make([]poolEntry, len(cuts))
	// skip leads from a piece towards the next one that is free.
	skip := make([]int, len(cuts)+1)
	for i := range skip {
		skip[i] = i
	}
	nextFree := func(i int) int {
		for skip[i] != i {
			skip[i] = skip[skip[i]]
			i = skip[i]
		}
		return i
	}
	for _, c := range entries {
		first, _ := slices.BinarySearchFunc(cuts, c.span.From(), netip.Addr.Compare)
		for i := nextFree(first); i < len(cuts) && c.span.Contains(cuts[i]); i = nextFree(i) {
			last := c.span.To()
			if i+1 < len(cuts) && c.span.Contains(cuts[i+1]) {
				last = cuts[i+1].Prev()
			}
			pieces[i], skip[i] = poolEntry{netipx.IPRangeFrom(cuts[i], last), c.entryKey}, i+1
		}
	}
	return joined(pieces)
}

// joined drops the pieces that no entry holds, and joins neighbours that the same entry does.
func joined(pieces []poolEntry) index {
	var x index
	for i, piece := range pieces {
		switch {
		case piece.pool == nil:
		case i > 0 && pieces[i-1].entryKey == piece.entryKey:
			last := &x[len(x)-1]
			last.span = netipx.IPRangeFrom(last.span.From(), piece.span.To())
		default:
			x = append(x, piece)
		}
	}
	return x
}

// find returns the zero entry for an address that no entry holds.
func (x index) find(addr netip.Addr) poolEntry {
	i := sort.Search(len(x), func(i int) bool { return !x[i].span.To().Less(addr) })
	if i < len(x) && x[i].span.Contains(addr) {
		return x[i]
	}
	return poolEntry{}
}

// within returns the parts of the index that lie in some ranges, which must be sorted and must not overlap.
func (x index) within(ranges []netipx.IPRange) index {
	var parts index
	for len(x) > 0 && len(ranges) > 0 {
		from := slices.MaxFunc([]netip.Addr{x[0].span.From(), ranges[0].From()}, netip.Addr.Compare)
		to := slices.MinFunc([]netip.Addr{x[0].span.To(), ranges[0].To()}, netip.Addr.Compare)
		if !to.Less(from) {
			parts = append(parts, poolEntry{netipx.IPRangeFrom(from, to), x[0].entryKey})
		}
		if x[0].span.To() == to {
			x = x[1:]
		} else {
			ranges = ranges[1:]
		}
	}
	return parts
}
