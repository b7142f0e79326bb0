package config

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// unreachable are the blocks in which no Service can be reached from another host.
var unreachable = []struct {
	block netip.Prefix
	what  string
}{
	{netip.MustParsePrefix("0.0.0.0/8"), "reserved"},
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},
	{netip.MustParsePrefix("255.255.255.255/32"), "broadcast"},
	{netip.MustParsePrefix("::/127"), "reserved"},
	{netip.MustParsePrefix("fe80::/10"), "link-local"},
	{netip.MustParsePrefix("ff00::/8"), "multicast"},
}

// poolSet is the pools in force, while their advertisements are being attached.
type poolSet struct {
	all     []parsed[*Pool]
	values  []*Pool
	names   []string
	byName  map[string]parsed[*Pool]
	covered int
}

func (l *loader) loadPools() *poolSet {
	pools := &poolSet{all: parseAll(l, KindPool, parsePool), byName: map[string]parsed[*Pool]{}}
	for _, pool := range pools.all {
		l.resolveSubnets(pool)
		warnOfSecondDHCP(pool)
		pools.byName[pool.Name] = pool
		pools.values, pools.names = append(pools.values, pool.value), append(pools.names, pool.Name)
	}
	return pools
}

func parsePool(o *object, spec *v1beta1.IPAddressPoolSpec) *Pool {
	pool := &Pool{
		Name:              o.Name,
		AutoAssign:        spec.AutoAssign == nil || *spec.AutoAssign,
		AvoidBuggyIPs:     spec.AvoidBuggyIPs,
		SkipConflictCheck: turnedOff(o, v1alpha1.ConflictCheckAnnotation, "conflicts are still checked"),
		AllocationOnly:    turnedOff(o, v1alpha1.AnnounceAnnotation, "the pool is still announced"),
	}
	warnOfMisspeltAnnotations(o)
	if len(spec.Addresses) == 0 {
		o.fail("spec.addresses", InvalidAddress, "the pool has no addresses", addressForms)
	}
	for i, text := range spec.Addresses {
		field := item("spec.addresses", i)
		entry, warning, invalid := ParseEntry(text)
		if invalid != nil {
			o.report(Error, field, *invalid)
			continue
		}
		if warning != nil {
			o.report(Warning, field, *warning)
		}
		for _, r := range entry.Ranges {
			warnOfUnreachable(o, field, text, r)
		}
		pool.Entries, pool.Ranges = append(pool.Entries, entry), append(pool.Ranges, entry.Ranges...)
	}
	if spec.ServiceAllocation != nil {
		pool.Allocation = parseAllocation(o, spec.ServiceAllocation)
	}
	return pool
}

func warnOfUnreachable(o *object, field, text string, r netipx.IPRange) {
	for _, u := range unreachable {
		if r.Overlaps(netipx.RangeOfPrefix(u.block)) {
			o.warn(field, DoubtfulAddress,
				fmt.Sprintf("%s holds %s addresses (%s), which clients cannot use", document.Quote(text), u.what,
					u.block),
				"use free addresses of your own network")
			return
		}
	}
}

func parseAllocation(o *object, spec *v1beta1.ServiceAllocation) *Allocation {
	const field = "spec.serviceAllocation"
	allocation := &Allocation{
		Priority:           int(min(max(spec.Priority, 0), math.MaxInt32)),
		Namespaces:         o.distinct(field+".namespaces", spec.Namespaces),
		NamespaceSelectors: o.selectors(field+".namespaceSelectors", spec.NamespaceSelectors),
		ServiceSelectors:   o.selectors(field+".serviceSelectors", spec.ServiceSelectors),
	}
	if spec.Priority < 0 {
		o.warn(field+".priority", DoubtfulValue,
			fmt.Sprintf("%d is negative, and ranks last, as 0 does", spec.Priority), "use 1 for the pool to try first")
	}
	for i, name := range spec.Namespaces {
		if len(validation.IsDNS1123Label(name)) > 0 {
			o.warn(item(field+".namespaces", i), DoubtfulValue,
				document.Quote(name)+" cannot be a namespace's name, and admits no Service",
				"list exact names, one an entry, or use namespaceSelectors")
		}
	}
	return allocation
}

// warnOfOverlaps sweeps the entries in order of address, and compares each with the one that reaches furthest.
func (s *poolSet) warnOfOverlaps() {
	entries := entriesOf(s.values)
	slices.SortStableFunc(entries, func(a, b poolEntry) int { return a.span.From().Compare(b.span.From()) })
	var furthest poolEntry
	for _, c := range entries {
		switch {
		case !furthest.span.Contains(c.span.From()):
		case furthest.pool == c.pool:
			s.warnOfOverlap(c, furthest)
		default:
			s.warnOfOverlap(c, furthest)
			s.warnOfOverlap(furthest, c)
		}
		if furthest.span.To().Less(c.span.To()) {
			furthest = c
		}
	}
}

func (s *poolSet) warnOfOverlap(c, other poolEntry) {
	// Finding the field takes a walk through the pool's entries, so it is done only for a warning that is kept.
	pool := s.byName[c.pool.Name]
	if pool.full(Warning) {
		return
	}
	if c.pool == other.pool {
		pool.warn(c.field(), Overlap, fmt.Sprintf("%s overlaps %s in the same pool; each address counts once",
			spanText(c.span), spanText(other.span)), "remove the repeat")
		return
	}
	order := RangeSize(c.span).Cmp(RangeSize(other.span))
	owner, because := other.pool.Name, "whose entry is the narrower"
	if order < 0 || order == 0 && c.pool.Name < owner {
		owner = c.pool.Name
	}
	if order == 0 {
		because = "the first by name"
	}
	pool.warn(c.field(), Overlap,
		fmt.Sprintf("%s overlaps %s of pool %q, and what they share belongs to %q, %s", spanText(c.span),
			spanText(other.span), other.pool.Name, owner, because),
		"unless you mean that, list each address in one pool")
}

// field returns the path of the item of spec.addresses that a range of a pool comes from.
func (k entryKey) field() string {
	ranges := 0
	return item("spec.addresses", slices.IndexFunc(k.pool.Entries, func(e Entry) bool {
		ranges += len(e.Ranges)
		return ranges > k.entry
	}))
}

func spanText(r netipx.IPRange) string {
	if r.From() == r.To() {
		return r.From().String()
	}
	return r.String()
}

func (s *poolSet) warnOfAnnouncing() {
	for _, pool := range s.all {
		switch {
		case pool.value.AllocationOnly:
		case len(pool.value.L2) == 0 && len(pool.value.BGP) == 0:
			pool.warn("", NotAdvertised,
				fmt.Sprintf("no advertisement covers pool %q, so its addresses are not announced", pool.Name),
				"create an L2Advertisement or a BGPAdvertisement for it; one with no spec covers every pool")
		case len(pool.value.L2) > 0 && !pool.stale:
			warnOfLAN(pool)
		}
	}
}

// warnOfLAN points out ranges that look wrong on a /24, which most LANs are. Only speakers know the real subnet.
func warnOfLAN(pool parsed[*Pool]) {
	for i, entry := range pool.value.Entries {
		if entry.Kind != RangeEntry {
			continue
		}
		text, r := entry.Text, entry.Ranges[0]
		if !r.From().Is4() || r.From() == r.To() || !strings.Contains(tidy(text), "-") {
			continue
		}
		from, to, field := r.From().As4(), r.To().As4(), item("spec.addresses", i)
		switch {
		case [3]byte(from[:]) != [3]byte(to[:]):
		case from[3] <= 1 && to[3] >= 254:
			pool.warn(field, DoubtfulAddress,
				document.Quote(text)+" is a whole /24; if that is the nodes' LAN, the gateway, the nodes and hosts "+
					"that answer are skipped, but a host that is off is not",
				"list only addresses that nothing else uses")
		case to[3] == math.MaxUint8 && !pool.value.AvoidBuggyIPs:
			pool.warn(field, DoubtfulAddress,
				fmt.Sprintf("%s ends at %s; if that is the LAN's broadcast address, as on a /24, it is not given out",
					document.Quote(text), r.To()),
				"end the range at "+r.To().Prev().String())
		}
	}
}
