package config

import (
	"math/big"
	"net/netip"
	"slices"
	"sort"

	"go4.org/netipx"
)

// claim is an entry of a pool or, in an index, a part of one.
type claim struct {
	span netipx.IPRange
	claimKey
}

type claimKey struct {
	pool  *Pool
	entry int
}

func claimsOf(pools []*Pool) []claim {
	var claims []claim
	for _, pool := range pools {
		for i, r := range pool.Ranges {
			claims = append(claims, claim{r, claimKey{pool, i}})
		}
	}
	return claims
}

func narrowestFirst(claims []claim) []claim {
	sizes := make(map[netipx.IPRange]*big.Int, len(claims))
	for _, c := range claims {
		sizes[c.span] = RangeSize(c.span)
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return sizes[a.span].Cmp(sizes[b.span]) })
	return claims
}

// index is a sorted list of claims that do not overlap.
type index []claim

// newIndex gives each address to the first claim that holds it. It cuts the address space wherever a claim starts or
// ends, and hands out each piece once, so that thousands of nested claims cost no more than sorting them.
func newIndex(claims []claim) index {
	var cuts []netip.Addr
	for _, c := range claims {
		cuts = append(cuts, c.span.From())
		if after := c.span.To().Next(); after.IsValid() {
			cuts = append(cuts, after)
		}
	}
	slices.SortFunc(cuts, netip.Addr.Compare)
	cuts = slices.Compact(cuts)

	pieces := make([]claim, len(cuts))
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
	for _, c := range claims {
		first, _ := slices.BinarySearchFunc(cuts, c.span.From(), netip.Addr.Compare)
		for i := nextFree(first); i < len(cuts) && c.span.Contains(cuts[i]); i = nextFree(i) {
			last := c.span.To()
			if i+1 < len(cuts) && c.span.Contains(cuts[i+1]) {
				last = cuts[i+1].Prev()
			}
			pieces[i], skip[i] = claim{netipx.IPRangeFrom(cuts[i], last), c.claimKey}, i+1
		}
	}
	return joined(pieces)
}

// joined drops the pieces that no claim holds, and joins neighbours that the same claim does.
func joined(pieces []claim) index {
	var x index
	for i, piece := range pieces {
		switch {
		case piece.pool == nil:
		case i > 0 && pieces[i-1].claimKey == piece.claimKey:
			last := &x[len(x)-1]
			last.span = netipx.IPRangeFrom(last.span.From(), piece.span.To())
		default:
			x = append(x, piece)
		}
	}
	return x
}

// find returns the zero claim for an address that no claim holds.
func (x index) find(addr netip.Addr) claim {
	i := sort.Search(len(x), func(i int) bool { return !x[i].span.To().Less(addr) })
	if i < len(x) && x[i].span.Contains(addr) {
		return x[i]
	}
	return claim{}
}

// within returns the parts of the index that lie in some ranges, which must be sorted and must not overlap.
func (x index) within(ranges []netipx.IPRange) index {
	var parts index
	for len(x) > 0 && len(ranges) > 0 {
		from := slices.MaxFunc([]netip.Addr{x[0].span.From(), ranges[0].From()}, netip.Addr.Compare)
		to := slices.MinFunc([]netip.Addr{x[0].span.To(), ranges[0].To()}, netip.Addr.Compare)
		if !to.Less(from) {
			parts = append(parts, claim{netipx.IPRangeFrom(from, to), x[0].claimKey})
		}
		if x[0].span.To() == to {
			x = x[1:]
		} else {
			ranges = ranges[1:]
		}
	}
	return parts
}
