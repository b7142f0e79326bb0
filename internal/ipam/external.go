package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// findExternal returns the first address in a Service's own spec.externalIPs that it could have by asking, or the zero
// Addr. Whoever lists an address of a pool there expects it to be announced.
func (a *Allocator) findExternal(s *serviceState, family view.Family) netip.Addr {
	for _, addr := range s.Spec.ExternalIPs {
		p := a.poolOf(addr)
		if p != nil && view.FamilyOf(addr) == family && a.poolRefusal(s, addr) == nil && !a.inConflict(p, addr) &&
			!a.awaitedByOther(addr, s) && !p.leasedForOther(addr, s) && !a.needsLease(p, addr) &&
			a.sharingRefusal(s, addr) == nil {
			return addr
		}
	}
	return netip.Addr{}
}

// externalIPWarnings tells of the first pool address in a Service's spec.externalIPs that it does not hold. A node's
// own address needs no announcing.
func (a *Allocator) externalIPWarnings(s *serviceState) []reason.Why {
	for _, addr := range s.Spec.ExternalIPs {
		p := a.poolOf(addr)
		if s.Unmanaged || p == nil || slices.Contains(s.decided.Addresses, addr) || a.withheld(p, addr) != nil {
			continue
		}
		return []reason.Why{{
			Reason: ExternalIPNotHeld,
			Detail: fmt.Sprintf("spec.externalIPs lists %s of pool %q, which the Service does not hold, "+
				"so nothing announces it for this Service", addr, p.Name),
			Fix: fmt.Sprintf("ask for it with %s, or take it off that list", config.AddressesAnnotation),
		}}
	}
	return nil
}
