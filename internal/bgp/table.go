package bgp

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// table holds the routes that one peer should have, and remembers which have changed. Many addresses may claim one
// aggregate, so it counts claims: the cost of a change does not depend on how many others there are.
type table struct {
	wake signal

	mu     sync.Mutex
	shares map[netip.Prefix][]share
	dirty  map[netip.Prefix]struct{}
}

// share counts the addresses that claim a prefix under one advertisement.
type share struct {
	ad     *config.BGPAdvertisement
	claims int
}

func newTable(wake signal) *table {
	return &table{wake: wake, shares: map[netip.Prefix][]share{}}
}

func (t *table) add(prefix netip.Prefix, ad *config.BGPAdvertisement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shares := t.shares[prefix]
	if i := indexOf(shares, ad); i >= 0 {
		shares[i].claims++
		return
	}
	t.shares[prefix] = append(shares, share{ad, 1})
	t.touch(prefix)
}

// remove undoes one add.
func (t *table) remove(prefix netip.Prefix, ad *config.BGPAdvertisement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shares := t.shares[prefix]
	i := indexOf(shares, ad)
	if shares[i].claims--; shares[i].claims > 0 {
		return
	}
	if len(shares) == 1 {
		delete(t.shares, prefix)
	} else {
		t.shares[prefix] = slices.Delete(shares, i, i+1)
	}
	t.touch(prefix)
}

func indexOf(shares []share, ad *config.BGPAdvertisement) int {
	return slices.IndexFunc(shares, func(s share) bool { return s.ad == ad })
}

func (t *table) touch(prefix netip.Prefix) {
	if t.dirty == nil {
		t.dirty = map[netip.Prefix]struct{}{}
	}
	t.dirty[prefix] = struct{}{}
	t.wake.raise()
}

// touchAll has every route looked at again.
func (t *table) touchAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for prefix := range t.shares {
		t.touch(prefix)
	}
}

func (t *table) size() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.shares)
}

// drain returns the prefixes that may have changed since the last call.
func (t *table) drain() map[netip.Prefix]struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	dirty := t.dirty
	t.dirty = nil
	return dirty
}

// route merges the advertisements that claim a prefix: all their communities, and the highest localPref.
func (t *table) route(prefix netip.Prefix) (merged gobgp.Attributes, claimed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shares := t.shares[prefix]
	for _, s := range shares {
		merged.LocalPref = max(merged.LocalPref, s.ad.LocalPref)
		merged.Communities = append(merged.Communities, s.ad.Communities...)
		merged.LargeCommunities = append(merged.LargeCommunities, s.ad.LargeCommunities...)
	}
	slices.Sort(merged.Communities)
	slices.SortFunc(merged.LargeCommunities, func(a, b [3]uint32) int { return slices.Compare(a[:], b[:]) })
	merged.Communities, merged.LargeCommunities = slices.Compact(merged.Communities), slices.Compact(merged.LargeCommunities)
	return merged, len(shares) > 0
}
