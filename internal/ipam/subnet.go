package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// PrefixChanged is the reason for which a Service exchanges an address for the same host number in a new subnet.
const PrefixChanged reason.Reason = "PrefixChanged"

// follow gives a Service the successor of an address whose subnet has changed, and reports whether it could. It is
// part of keep, so that no other Service chooses the successor first. A Service that asks for the old address keeps it.
func (a *Allocator) follow(s *serviceState, addr netip.Addr, next *Assignment) bool {
	to := a.setting.Config.Successor(addr)
	if !to.IsValid() || s.request.Invalid != nil || slices.Contains(s.request.Addresses, addr) {
		return false
	}
	if a.needsLease(a.poolOf(to), to) {
		next.Released = append(next.Released,
			*because(PrefixChanged, "the nodes' subnet has changed, so %s gives way to a DHCP lease", addr))
		return true
	}
	if a.poolRefusal(s, to) != nil || !a.mayChoose(a.poolOf(to), to, s) || a.sharingRefusal(s, to) != nil {
		return false
	}
	a.claim(s, []netip.Addr{to})
	next.Addresses, next.Provisional = append(next.Addresses, to), append(next.Provisional, to)
	if joined, later := next.Joined[addr]; later {
		next.join(to, joined)
	}
	if slices.Contains(s.Addresses, addr) {
		next.Released = append(next.Released, reason.Why{
			Reason: PrefixChanged,
			Detail: fmt.Sprintf("the nodes' subnet has changed, so %s becomes %s", addr, to),
		})
	}
	return true
}

// unresolved returns why a pool's auto or subnet entries have no addresses of a family, or nil. A nil pool has none.
func (p *pool) unresolved(family view.Family) *reason.Why {
	if p == nil {
		return nil
	}
	why, found := p.Unresolved[family]
	if !found {
		return nil
	}
	return &reason.Why{Reason: PoolBroken, Detail: fmt.Sprintf("pool %q: %s", p.Name, why.Detail), Fix: why.Fix}
}
