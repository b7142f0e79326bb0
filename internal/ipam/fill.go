package ipam

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// fill completes a Service's Assignment with an address for each family that it lacks, or whose address is outgoing.
func (a *Allocator) fill(s *serviceState) {
	a.renumber(s)
	a.keepFamiliesTogether(s)
	next := &s.decided
	added, awaited, refusal := a.acquire(s)
	slices.SortFunc(added, netip.Addr.Compare)
	if unchecked := a.toCheck(s, added); subset(unchecked, s.checked) {
		next.Next, s.checked = nil, nil
	} else {
		next.Next, added, awaited = unchecked, nil, added
	}
	if a.setAwaited(s, awaited) {
		a.retry = true
	}
	a.giveUp(s, added)
	for _, addr := range added {
		a.take(s, addr)
	}
	next.Addresses = append(next.Addresses, added...)
	if len(added) > 0 && len(next.Released) > 0 {
		slices.SortFunc(next.Addresses, netip.Addr.Compare)
	}
	next.Pool = a.poolName(s)
	maps.DeleteFunc(next.Joined, func(addr netip.Addr, _ time.Time) bool {
		return !slices.Contains(next.Addresses, addr)
	})
	a.track(s, refusal)
	if refusal != nil {
		s.refuse(refusal)
	}
	for _, addr := range next.Addresses {
		if c, clashes := s.clashes[addr]; clashes {
			next.Warnings = append(next.Warnings, c.warning())
		}
	}
	next.Warnings = append(next.Warnings, a.externalIPWarnings(s)...)
}

// track files a Service under what it waits for, and forgets what no longer bears on it.
func (a *Allocator) track(s *serviceState, refusal *reason.Why) {
	delete(a.waiting, s)
	if refusal != nil || len(s.decided.Next) > 0 || s.decided.AwaitsLease() ||
		len(a.leftByServiceLB(s, s.decided.Addresses)) > 0 {
		a.waiting[s] = struct{}{}
	}
	delete(a.blocked, s)
	// A Service that needs more than what it awaits could come out of a swap with nothing.
	if len(s.outgoing) > 0 && len(s.awaited) > 0 && len(s.decided.Next) == 0 &&
		(s.Spec.PreferDualStack || len(lackingFamilies(s, slices.Concat(s.staying(), s.awaited))) == 0) {
		a.blocked[s] = struct{}{}
	}
	s.swapping = s.swapping && len(s.awaited) > 0
	a.forgetClashes(s)
}

// refuse puts into a Service's Assignment why it has not got all that it should have.
func (s *serviceState) refuse(refusal *reason.Why) {
	next := &s.decided
	missing := reason.Why{Reason: FamilyMissing, Detail: "no second address: " + refusal.Detail, Fix: refusal.Fix}
	kept := reason.Why{
		Reason: RequestIgnored, Detail: "keeping " + List(next.Addresses) + ": " + refusal.Detail, Fix: refusal.Fix,
	}
	if len(s.outgoing) > 0 {
		kept.Detail = fmt.Sprintf("keeping %s until the request for %s can be met: %s",
			List(s.outgoing), s.requestText(), refusal.Detail)
	}
	switch {
	case len(next.Addresses) == 0:
		next.Refusal = refusal
	case s.Spec.RequireDualStack && len(next.Addresses) == 1:
		next.Incomplete = &missing
	case refusal == s.request.Invalid || len(s.outgoing) > 0 || len(lackingFamilies(s, next.Addresses)) == 0:
		next.Warnings = append(next.Warnings, kept)
	default:
		next.Warnings = append(next.Warnings, missing)
	}
}

func lackingFamilies(s *serviceState, held []netip.Addr) []view.Family {
	return slices.DeleteFunc(slices.Clone(s.Spec.Families), func(f view.Family) bool { return holds(held, f) })
}

// acquire returns the addresses to add to a Service's: those that it asks for, and one by choice of any other family.
// The awaited ones are kept for it meanwhile.
func (a *Allocator) acquire(s *serviceState) (added, awaited []netip.Addr, refusal *reason.Why) {
	switch {
	case s.Unmanaged:
		return nil, nil, nil
	case len(s.Spec.Families) == 0 || s.Spec.RequireDualStack && len(s.Spec.Families) < 2:
		return nil, nil, tooFewClusterIPs(s)
	case s.request.Invalid != nil:
		return nil, nil, s.request.Invalid
	}
	granted, awaited, refusal := a.grant(s)
	if refusal != nil {
		return nil, awaited, refusal
	}
	held := slices.Concat(s.staying(), granted)
	chosen, refusal := a.choose(s, held, lackingFamilies(s, held))
	if refusal != nil && !s.Spec.PreferDualStack {
		return nil, granted, refusal
	}
	return append(granted, chosen...), nil, refusal
}

// grant gives a Service all of the addresses that it asks for and lacks, or none. If only other holders are in the
// way, it returns the addresses as awaited, so that they do not go to a Service that could have any.
func (a *Allocator) grant(s *serviceState) (granted, awaited []netip.Addr, refusal *reason.Why) {
	if why := familiesDiffer(s); why != nil {
		return nil, nil, why
	}
	// An address that it holds is outgoing only beside a request for another pool, which poolRefusal then words.
	lacking := slices.DeleteFunc(slices.Concat(s.request.Addresses, a.suspended(s)), func(addr netip.Addr) bool {
		return slices.Contains(s.staying(), addr)
	})
	for _, addr := range lacking {
		if why := a.poolRefusal(s, addr); why != nil {
			return nil, nil, why
		}
		if a.inConflict(a.poolOf(addr), addr) && !a.inService(addr) && holds(s.outgoing, view.FamilyOf(addr)) {
			return nil, nil, a.inUseByHost(addr)
		}
	}
	for _, addr := range lacking {
		if why := cmp.Or(a.sharingRefusal(s, addr), a.swapRefusal(s, addr)); why != nil {
			return nil, lacking, why
		}
	}
	return lacking, nil, nil
}

// poolRefusal returns why the pools do not let a Service have an address that it asks for, or nil.
func (a *Allocator) poolRefusal(s *serviceState, addr netip.Addr) *reason.Why {
	p, wanted := a.poolOf(addr), s.request.Pool
	switch {
	case wanted != "" && a.byName[wanted] == nil:
		return a.poolNotFound(wanted)
	case (p == nil || a.needsLease(p, addr)) && addr.Is4() && a.leasingPool(s) != nil:
		return new(a.whyNoLease(a.leasingPool(s), s))
	case p == nil:
		return a.addressInNoPool(addr)
	case wanted != "" && wanted != p.Name:
		return &reason.Why{
			Reason: AddressNotInPool,
			Detail: fmt.Sprintf("%s belongs to pool %q, but the Service asks for pool %q", addr, p.Name, wanted),
			Fix:    "remove one of the two requests",
		}
	case p.avoids(addr):
		return &reason.Why{
			Reason: AddressNotInPool,
			Detail: fmt.Sprintf("%s is left out of pool %q by avoidBuggyIPs", addr, p.Name),
			Fix:    "ask for an address that does not end in .0 or .255",
		}
	}
	// A Service may join an address that is in service although a node has it too.
	_, isClusterIP := a.pooledClusterIPs[addr]
	never := isClusterIP || a.setting.Reserved[addr].ControlPlane
	if why := a.withheld(p, addr); why != nil && (never || !a.inService(addr)) {
		return why
	}
	return p.admissionRefusal(s)
}

// choose picks an address of each family that a Service lacks beside those held: one of its own externalIPs, or one
// that it can share by its key, or else a free one. It may return a refusal beside an address, if the Service can do
// with one family.
func (a *Allocator) choose(s *serviceState, held []netip.Addr, lacking []view.Family) ([]netip.Addr, *reason.Why) {
	var shared []netip.Addr
	var rest []view.Family
	for _, family := range lacking {
		if addr := cmp.Or(a.findExternal(s, family), a.findShared(s, family)); addr.IsValid() {
			shared = append(shared, addr)
		} else {
			rest = append(rest, family)
		}
	}
	if len(rest) == 0 {
		return shared, nil
	}
	free, refusal := a.chooseFree(s, a.eligible(s, slices.Concat(held, shared)), rest)
	if refusal != nil && !s.Spec.PreferDualStack {
		return nil, refusal
	}
	return append(shared, free...), refusal
}

// chooseFree picks a free address of each family for which the pools have one, both from one pool if it can.
func (a *Allocator) chooseFree(s *serviceState, pools []*pool, lacking []view.Family) ([]netip.Addr, *reason.Why) {
	if len(lacking) == 2 {
		// A pool with a serviceAllocation is meant for the Service, so one family from there beats two from elsewhere.
		tried := pools
		meant := slices.DeleteFunc(slices.Clone(pools), func(p *pool) bool { return p.Allocation == nil })
		if s.Spec.PreferDualStack &&
			(a.findIn(meant, lacking[0], s).IsValid() || a.findIn(meant, lacking[1], s).IsValid()) {
			tried = meant
		}
		for _, p := range tried {
			first, second := a.find(p, lacking[0], s), a.find(p, lacking[1], s)
			if first.IsValid() && second.IsValid() {
				return []netip.Addr{first, second}, nil
			}
			if a.mayLease(p, view.IPv4, s) {
				break
			}
		}
	}
	var chosen []netip.Addr
	var refusal *reason.Why
	for _, family := range lacking {
		if addr := a.findIn(pools, family, s); addr.IsValid() {
			chosen = append(chosen, addr)
		} else if refusal == nil {
			refusal = a.whyNoPool(s, family)
		}
	}
	// A lease takes seconds, which is worth waiting for to have the IPv4 address first in the status.
	if refusal != nil && refusal.Reason == config.LeasePending {
		return nil, refusal
	}
	return chosen, refusal
}

// eligible returns the pools to choose from, best first. A Service's second address comes from the pool of its first
// if it can.
func (a *Allocator) eligible(s *serviceState, held []netip.Addr) []*pool {
	if wanted := s.request.Pool; wanted != "" {
		if p := a.byName[wanted]; p != nil && p.admissionRefusal(s) == nil {
			return []*pool{p}
		}
		return nil
	}
	var home *pool
	if len(held) > 0 {
		home = a.poolOf(held[0])
	}
	var pools []*pool
	for _, p := range a.pools {
		switch {
		case !p.AutoAssign || p.admissionRefusal(s) != nil:
		case p == home:
			pools = slices.Insert(pools, 0, p)
		default:
			pools = append(pools, p)
		}
	}
	return pools
}

func (a *Allocator) findIn(pools []*pool, family view.Family, s *serviceState) netip.Addr {
	for _, p := range pools {
		if addr := a.find(p, family, s); addr.IsValid() || a.mayLease(p, family, s) {
			return addr
		}
	}
	return netip.Addr{}
}
