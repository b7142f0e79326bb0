package ipam

import (
	"net/netip"
	"slices"
	"sort"

	"go4.org/netipx"
)

// addrSet is a set of addresses as sorted runs, no two of which touch. It finds the first address that it lacks
// without walking those that it has, which netipx.IPSet, being immutable, could only do by being rebuilt.
type addrSet []netipx.IPRange

// search returns the position of the first run that ends at or after an address, and whether it holds the address.
func (s addrSet) search(addr netip.Addr) (int, bool) {
	i := sort.Search(len(s), func(i int) bool { return !s[i].To().Less(addr) })
	return i, i < len(s) && s[i].Contains(addr)
}

func (s addrSet) with(addr netip.Addr) addrSet {
	i, present := s.search(addr)
	if present {
		return s
	}
	first, last, from, to := i, i, addr, addr
	if i > 0 && s[i-1].To().Next() == addr {
		first, from = i-1, s[i-1].From()
	}
	if i < len(s) && s[i].From().Prev() == addr {
		last, to = i+1, s[i].To()
	}
	return slices.Replace(s, first, last, netipx.IPRangeFrom(from, to))
}

func (s addrSet) without(addr netip.Addr) addrSet {
	i, present := s.search(addr)
	if !present {
		return s
	}
	var rest []netipx.IPRange
	if s[i].From() != addr {
		rest = append(rest, netipx.IPRangeFrom(s[i].From(), addr.Prev()))
	}
	if s[i].To() != addr {
		rest = append(rest, netipx.IPRangeFrom(addr.Next(), s[i].To()))
	}
	return slices.Replace(s, i, i+1, rest...)
}

// nextAbsent returns the first address from this one on that is not in the set, or the zero Addr if its family has
// none.
func (s addrSet) nextAbsent(addr netip.Addr) netip.Addr {
	if i, present := s.search(addr); present {
		return s[i].To().Next()
	}
	return addr
}

// nextPresent returns the first address from this one on that is in the set, or the zero Addr.
func (s addrSet) nextPresent(addr netip.Addr) netip.Addr {
	switch i, present := s.search(addr); {
	case present:
		return addr
	case i < len(s):
		return s[i].From()
	}
	return netip.Addr{}
}

// within yields the set's addresses that lie in a range.
func (s addrSet) within(span netipx.IPRange, yield func(netip.Addr)) {
	for addr := s.nextPresent(span.From()); span.Contains(addr); addr = s.nextPresent(addr.Next()) {
		yield(addr)
		if addr == span.To() {
			return
		}
	}
}
