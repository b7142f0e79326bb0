package config

import (
	"fmt"
	"slices"

	"go4.org/netipx"
)

// poolShape is the shortest aggregation length that a pool allows in each family, or -1 for a family that it lacks.
type poolShape struct{ v4, v6 int }

// shapeOf measures each of a pool's blocks by the largest CIDR within it. MetalLB measures each entry so, and a block
// is never smaller than its entries, so every aggregate that MetalLB accepts is accepted.
func shapeOf(pool *Pool) poolShape {
	shape := poolShape{-1, -1}
	for _, block := range blocksOf(pool) {
		shortest := block.From().BitLen()
		for _, prefix := range block.Prefixes() {
			shortest = min(shortest, prefix.Bits())
		}
		if block.From().Is4() {
			shape.v4 = max(shape.v4, shortest)
		} else {
			shape.v6 = max(shape.v6, shortest)
		}
	}
	if slices.ContainsFunc(pool.Entries, isDHCP) {
		shape.v4 = hostBitsV4 // Leases are scattered among other hosts' addresses.
	}
	return shape
}

// blocksOf returns the address space that a pool's aggregates may cover. Entries that touch are joined, and a range
// gets back the network and broadcast addresses that it leaves out, as 192.0.2.1-192.0.2.254 does.
func blocksOf(pool *Pool) []netipx.IPRange {
	ranges := joinRanges(pool.Ranges)
	for i, r := range ranges {
		from, to := r.From(), r.To()
		if from == to {
			continue
		}
		// The CIDR of two addresses around an end takes in the one address that may be missing there.
		first, _ := from.Prefix(from.BitLen() - 1)
		last, _ := to.Prefix(to.BitLen() - 1)
		ranges[i] = netipx.IPRangeFrom(first.Addr(), netipx.PrefixLastIP(last))
	}
	return joinRanges(ranges)
}

// joinRanges sorts ranges, and joins those that overlap or touch.
func joinRanges(ranges []netipx.IPRange) []netipx.IPRange {
	var builder netipx.IPSetBuilder
	for _, r := range ranges {
		builder.AddRange(r)
	}
	set, _ := builder.IPSet() // It fails only on ranges that are not valid, and a pool has none.
	return set.Ranges()
}

// fitAggregation falls back on host routes for a pool that is smaller than the aggregate. The mistake may be in the
// pool, so it must not silence the advertisement's other pools, and no route may claim more than the pool has.
func fitAggregation(o *object, ad BGPAdvertisement, pool string, shape poolShape) BGPAdvertisement {
	fit := func(field string, length *int, shortest, host int) {
		if *length < shortest {
			o.fail(field, InvalidAggregation,
				fmt.Sprintf("a /%d is wider than an entry of pool %q, which gets /%d routes instead",
					*length, pool, host),
				fmt.Sprintf("use %d or more, or leave that pool out", shortest))
			*length = host
		}
	}
	fit("spec.aggregationLength", &ad.AggregationLength, shape.v4, hostBitsV4)
	fit("spec.aggregationLengthV6", &ad.AggregationLengthV6, shape.v6, hostBitsV6)
	return ad
}
