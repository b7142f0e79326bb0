package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// requestOf returns the part of a Service's request that counts. Another load balancer's annotation counts only until
// the Service has an address, since it may have stood there unread for years, and only if it fits the pool asked for.
func (a *Allocator) requestOf(s *serviceState) config.Request {
	r := s.asked
	if r.ForeignAnnotation == "" {
		return r
	}
	held := slices.DeleteFunc(slices.Clone(s.Addresses), func(addr netip.Addr) bool {
		return a.isLeftByServiceLB(s, addr)
	})
	differs := r.Invalid != nil ||
		slices.ContainsFunc(held, func(addr netip.Addr) bool { return !fitsRequest(s, r.Addresses, addr) })
	outsidePool := func(addr netip.Addr) bool { return a.byName[r.Pool] == nil || !a.byName[r.Pool].lists(addr) }
	ignored := reason.Why{Reason: config.IgnoredAnnotation, Detail: "annotation " + r.ForeignAnnotation + " is ignored"}
	switch {
	case len(held) > 0 && differs:
		ignored.Detail += ", because the Service already has " + List(held)
		ignored.Fix = "to move the Service, ask with " + config.AddressesAnnotation + "; otherwise remove it"
		r.Warnings = append(slices.Clip(r.Warnings), ignored)
	case r.Pool != "" && (r.Invalid != nil || slices.ContainsFunc(r.Addresses, outsidePool)):
		ignored.Detail += fmt.Sprintf(", because %s wins, and pool %q lacks its address", config.PoolAnnotation, r.Pool)
		ignored.Fix = "remove one"
		r.Warnings = append(slices.Clip(r.Warnings), ignored)
	case subset(held, s.Provisional):
		return r
	}
	r.Addresses, r.Invalid = nil, nil
	return r
}

// isLeftByServiceLB reports whether an address in a Service's status is a Node's that no pool can have given it: it is
// in none, or stands beside another Node's. That is what k3s's ServiceLB writes, and nothing fails over from it.
func (a *Allocator) isLeftByServiceLB(s *serviceState, addr netip.Addr) bool {
	ofNode := func(addr netip.Addr) bool { return a.setting.Reserved[addr].InNodeStatus }
	if !ofNode(addr) || !slices.Contains(s.Addresses, addr) || slices.Contains(s.asked.Addresses, addr) {
		return false
	}
	ofAnotherNode := func(other netip.Addr) bool { return other != addr && other.Is4() == addr.Is4() && ofNode(other) }
	return a.setting.Config.AnnouncingPool(addr) == nil || slices.ContainsFunc(s.Addresses, ofAnotherNode)
}

// leftByServiceLB returns those of the addresses for which isLeftByServiceLB is true.
func (a *Allocator) leftByServiceLB(s *serviceState, addrs []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return !a.isLeftByServiceLB(s, addr) })
}
