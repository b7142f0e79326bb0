package bgp

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// table holds the routes that one peer should have, and remembers which have changed. Many addresses may need one
// aggregate, so prefixes are reference-counted: the cost of a change does not depend on how many others there are.
type table struct {
	// wake is sent whenever a prefix becomes dirty.
	wake wake.Signal

	mu       sync.Mutex
	prefixes map[netip.Prefix][]refCount
	dirty    map[netip.Prefix]struct{}
}

// refCount is the number of addresses that need a prefix because of one advertisement.
type refCount struct {
	ad        *config.BGPAdvertisement
	addresses int
}

func newTable(changed wake.Signal) *table {
	return &table{wake: changed, prefixes: map[netip.Prefix][]refCount{}}
}

func (t *table) add(prefix netip.Prefix, ad *config.BGPAdvertisement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.prefixes[prefix]
	if i := indexOf(counts, ad); i >= 0 {
		counts[i].addresses++
		return
	}
	t.prefixes[prefix] = append(counts, refCount{ad, 1})
	t.markDirty(prefix)
}

// remove undoes one add.
func (t *table) remove(prefix netip.Prefix, ad *config.BGPAdvertisement) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.prefixes[prefix]
	i := indexOf(counts, ad)
	if counts[i].addresses--; counts[i].addresses > 0 {
		return
	}
	if len(counts) == 1 {
		delete(t.prefixes, prefix)
	} else {
		t.prefixes[prefix] = slices.Delete(counts, i, i+1)
	}
	t.markDirty(prefix)
}

func indexOf(counts []refCount, ad *config.BGPAdvertisement) int {
	return slices.IndexFunc(counts, func(c refCount) bool { return c.ad == ad })
}

// markDirty needs t.mu held.
func (t *table) markDirty(prefix netip.Prefix) {
	if t.dirty == nil {
		t.dirty = map[netip.Prefix]struct{}{}
	}
	t.dirty[prefix] = struct{}{}
	t.wake.Send()
}

func (t *table) markAllDirty() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for prefix := range t.prefixes {
		t.markDirty(prefix)
	}
}

func (t *table) size() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.prefixes)
}

// takeDirty returns the prefixes that may have changed since the last call.
func (t *table) takeDirty() map[netip.Prefix]struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	dirty := t.dirty
	t.dirty = nil
	return dirty
}

// route merges the attributes of a prefix's advertisements: all their communities, and the highest localPref.
func (t *table) route(prefix netip.Prefix) (merged session.Attributes, found bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := t.prefixes[prefix]
	for _, c := range counts {
		merged.LocalPref = max(merged.LocalPref, c.ad.LocalPref)
		merged.Communities = append(merged.Communities, c.ad.Communities...)
		merged.LargeCommunities = append(merged.LargeCommunities, c.ad.LargeCommunities...)
	}
	slices.Sort(merged.Communities)
	merged.Communities = slices.Compact(merged.Communities)
	slices.SortFunc(merged.LargeCommunities, func(a, b [3]uint32) int { return slices.Compare(a[:], b[:]) })
	merged.LargeCommunities = slices.Compact(merged.LargeCommunities)
	return merged, len(counts) > 0
}
