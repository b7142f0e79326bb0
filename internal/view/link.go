package view

import (
	"net/netip"
	"slices"
)

// SourceFor returns an address of the link from which a packet to a target can be forwarded and answered, or none.
func (l Link) SourceFor(target netip.Addr) netip.Addr {
	usable := func(p netip.Prefix) bool { return p.Addr().IsGlobalUnicast() && p.Addr().Is4() == target.Is4() }
	i := slices.IndexFunc(l.Addresses, func(p netip.Prefix) bool { return usable(p) && p.Contains(target) })
	if i < 0 {
		i = slices.IndexFunc(l.Addresses, usable)
	}
	if i < 0 || !target.IsValid() {
		return netip.Addr{}
	}
	return l.Addresses[i].Addr()
}
