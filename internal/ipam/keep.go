package ipam

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// keep begins a Service's Assignment with those of its addresses that it may go on holding.
func (a *Allocator) keep(s *serviceState) {
	s.outgoing = nil
	if s.Unmanaged {
		s.decided, s.clashes = Assignment{}, nil
		return
	}
	s.request = a.requestOf(s)
	was := s.decided
	next := Assignment{
		Pool: was.Pool, Joined: maps.Clone(was.Joined), Released: slices.Clone(was.Released),
		Warnings: slices.Clone(s.request.Warnings),
		Pinned:   len(s.request.Addresses) > 0 || s.request.Invalid != nil, Requested: s.request.Addresses,
	}
	for _, addr := range was.Addresses {
		why := a.mustRelease(s, addr, next.Addresses)
		switch {
		case why != nil:
		case !fitsRequest(s, s.request.Addresses, addr) || a.asksForAnotherPool(s, addr):
			s.outgoing = append(s.outgoing, addr)
		case a.follow(s, addr, &next):
			continue
		default:
			if why = a.stranded(s, addr); why != nil && !a.renumbers(s, addr) {
				next.Warnings, why = append(next.Warnings, *why), nil
			}
		}
		if why != nil {
			if slices.Contains(s.Addresses, addr) {
				next.Released = append(next.Released, reason.Why{Reason: why.Reason, Detail: why.Detail})
			}
			continue
		}
		next.Addresses, next.Warnings = append(next.Addresses, addr), append(next.Warnings, a.leaseWarnings(addr)...)
		if slices.Contains(was.Provisional, addr) {
			next.Provisional = append(next.Provisional, addr)
		}
	}
	s.decided = next
}

// mustRelease returns why a Service cannot keep an address even for want of another, or nil. No edit to a pool is ever
// the cause, unless the address has never been announced.
func (a *Allocator) mustRelease(s *serviceState, addr netip.Addr, kept []netip.Addr) *reason.Why {
	if why := a.endedLease(addr); why != nil {
		return why
	}
	family, requested := view.FamilyOf(addr), slices.Contains(s.request.Addresses, addr)
	preferred := func(other netip.Addr) bool {
		return other.Is4() == addr.Is4() && slices.Contains(s.decided.Addresses, other)
	}
	switch c, clashes := s.clashes[addr]; {
	case !slices.Contains(s.Spec.Families, family):
		return because(WrongFamily, "%s is %s, and the Service has no %s cluster IP", addr, family, family)
	case holds(kept, family), !requested && slices.ContainsFunc(s.request.Addresses, preferred):
		return because(WrongFamily, "%s is the Service's second %s address", addr, family)
	case clashes && (c.ports || !a.now.Before(c.until)):
		return &c.why
	}
	p := a.poolOf(addr)
	if p == nil || s.request.Invalid != nil || a.inService(addr) {
		return nil
	}
	if why := a.withheld(p, addr); why != nil {
		return why
	}
	if a.inConflict(p, addr) && !requested {
		return a.inUseByHost(addr)
	}
	return nil
}

// fitsRequest reports whether a Service may hold an address beside asking for others. A dual-stack Service that asks
// for one family may hold any address of the other.
func fitsRequest(s *serviceState, requested []netip.Addr, addr netip.Addr) bool {
	return slices.Contains(requested, addr) || !slices.ContainsFunc(requested, func(other netip.Addr) bool {
		return other.Is4() == addr.Is4() || !slices.Contains(s.Spec.Families, view.FamilyOf(other))
	})
}

func because(cause reason.Reason, format string, args ...any) *reason.Why {
	return &reason.Why{Reason: cause, Detail: fmt.Sprintf(format, args...)}
}

// asksForAnotherPool tells a new request from an old one whose pool has since been edited, by the pool that was
// recorded with the address.
func (a *Allocator) asksForAnotherPool(s *serviceState, addr netip.Addr) bool {
	wanted, recorded := s.request.Pool, s.decided.Pool
	if wanted == "" || wanted == recorded || s.request.Invalid != nil {
		return false
	}
	if p := a.byName[wanted]; p != nil {
		return !p.lists(addr)
	}
	return recorded != ""
}

// inService reports whether an address has been announced for any of its holders.
func (a *Allocator) inService(addr netip.Addr) bool {
	return slices.ContainsFunc(a.holders[addr], func(s *serviceState) bool {
		return slices.Contains(s.decided.Addresses, addr) && !slices.Contains(s.decided.Provisional, addr)
	})
}

// stranded returns a warning if a Service would not be given its address again, or nil.
func (a *Allocator) stranded(s *serviceState, addr netip.Addr) *reason.Why {
	var cause string
	clusterIPOf, isClusterIP := a.pooledClusterIPs[addr]
	switch p, wanted := a.poolOf(addr), a.byName[s.request.Pool]; {
	case a.isLeftByServiceLB(s, addr):
		cause = "it is " + a.setting.Reserved[addr].What + ", such as k3s's ServiceLB leaves"
	case p == nil:
		cause = "it is in no pool"
	case isClusterIP && clusterIPOf != s.Key:
		cause = a.withheld(p, addr).Detail
	case p.avoids(addr):
		cause = fmt.Sprintf("pool %q has avoidBuggyIPs", p.Name)
	case p.admissionRefusal(s) != nil:
		cause = p.admissionRefusal(s).Detail
	case s.request.Pool != "" && (wanted == nil || !wanted.lists(addr)):
		cause = fmt.Sprintf("it is in pool %q, and the Service asks for pool %q", p.Name, s.request.Pool)
	default:
		return nil
	}
	move := "you run fairlead renumber " + s.Key.String()
	if slices.Contains(s.request.Addresses, addr) {
		move = "it asks for another with " + config.AddressesAnnotation
	}
	return &reason.Why{
		Reason: Stranded,
		Detail: fmt.Sprintf("%s is stranded: %s", addr, cause),
		Fix:    "the Service keeps it until a pool allows it again, or until " + move,
	}
}

// renumbers reports whether a stranded address is to be given up. It is not if its pool is merely broken.
func (a *Allocator) renumbers(s *serviceState, addr netip.Addr) bool {
	recorded := strings.Split(s.decided.Pool, ",")
	broken := slices.ContainsFunc(a.setting.Missing, func(m config.MissingPool) bool {
		return slices.Contains(recorded, m.Name)
	}) || slices.ContainsFunc(recorded, func(name string) bool {
		return a.byName[name].unresolved(view.FamilyOf(addr)) != nil
	})
	return a.setting.RenumberStranded && s.request.Invalid == nil && (!broken || a.poolOf(addr) != nil)
}

// poolName is the pool to record with a Service's addresses. It is the pool asked for as long as that request has been
// met, and none for a stranded address, so that asking for any pool then counts as a new request. While a new request
// waits, the record of the old one stays.
func (a *Allocator) poolName(s *serviceState) string {
	addrs, wanted := s.decided.Addresses, s.request.Pool
	if len(addrs) == 0 {
		return ""
	}
	if s.request.Invalid != nil || len(s.outgoing) > 0 && s.decided.Pool != "" {
		return s.decided.Pool
	}
	if wanted != "" && len(s.outgoing) == 0 {
		if wanted == s.decided.Pool || a.byName[wanted] != nil {
			return wanted
		}
		return ""
	}
	var names []string
	for _, addr := range addrs {
		if p := a.poolOf(addr); p != nil {
			names = append(names, p.Name)
		} else if a.setting.RenumberStranded {
			return s.decided.Pool
		}
	}
	return strings.Join(slices.Compact(names), ",")
}

func holds(addrs []netip.Addr, family view.Family) bool {
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return view.FamilyOf(addr) == family })
}

// List formats a Service's addresses for a message.
func List(addrs []netip.Addr) string {
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = addr.String()
	}
	return strings.Join(texts, " and ")
}
