package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// PoolChoice says what one pool is to a Service.
type PoolChoice struct {
	// Pool is empty for a pool whose name cannot be read.
	Pool string
	// Used is true if the Service has an address from it.
	Used bool
	// Why has no Reason unless something keeps the pool from giving the Service an address.
	Why reason.Why
}

// Pools says why a Service has an address from each pool or not, in the order in which pools are tried. Those that are
// not in force come last.
func (a *Allocator) Pools(key view.Key) []PoolChoice {
	s := a.services[key]
	if s == nil || s.Unmanaged {
		return nil
	}
	var used []*pool
	for _, addr := range s.decided.Addresses {
		used = append(used, a.poolOf(addr))
	}
	var choices []PoolChoice
	for _, p := range a.pools {
		v := PoolChoice{Pool: p.Name, Used: slices.Contains(used, p)}
		if v.Used {
			v.Why.Detail = whyUsed(p, s)
		} else {
			v.Why = a.whyNotUsed(p, s)
		}
		choices = append(choices, v)
	}
	for _, missing := range a.setting.Missing {
		choices = append(choices, PoolChoice{Pool: missing.Name, Why: missingPool(missing)})
	}
	return choices
}

func whyUsed(p *pool, s *serviceState) string {
	switch {
	case slices.ContainsFunc(s.outgoing, p.lists):
		return "it holds the address that the Service keeps until its request can be met"
	case slices.ContainsFunc(s.request.Addresses, p.lists):
		return "it holds the address that the Service asks for"
	case s.request.Pool == p.Name:
		return "the Service asks for this pool"
	case s.request.Pool == "" && p.AutoAssign && p.admissionRefusal(s) == nil:
		return "it admits the Service, and assigns addresses by itself"
	}
	return "it holds the address that the Service already had"
}

func (a *Allocator) whyNotUsed(p *pool, s *serviceState) reason.Why {
	for _, addr := range s.request.Addresses {
		if a.poolOf(addr) != p {
			continue
		}
		if _, _, refusal := a.acquire(s); refusal != nil {
			return *refusal
		}
	}
	switch wanted := s.request.Pool; {
	case s.request.Invalid != nil:
		return *s.request.Invalid
	case len(s.Spec.Families) == 0:
		return *tooFewClusterIPs(s)
	case len(s.request.Addresses) >= len(s.Spec.Families):
		return reason.Why{
			Detail: fmt.Sprintf("the Service asks for %s, which is not this pool's", List(s.request.Addresses)),
		}
	case wanted != "" && wanted != p.Name:
		return reason.Why{Detail: fmt.Sprintf("the Service asks for pool %q", wanted)}
	}
	var nearest reason.Why
	for i, family := range s.Spec.Families {
		why := a.whyNothingFrom(p, s, family)
		if i == 0 || slices.Index(causeOrder, why.Reason) < slices.Index(causeOrder, nearest.Reason) {
			nearest = why
		}
	}
	switch {
	case nearest.Reason != AutoAssignOff || !p.AutoAssign && s.request.Pool == "":
		return nearest
	case s.decided.Refusal != nil:
		return reason.Why{Detail: "it has a free address, but not all that the Service needs"}
	}
	return reason.Why{Detail: "it would do, but a Service keeps the address that it has"}
}

// Asking returns the Services that ask for an address, in order.
func (a *Allocator) Asking(addr netip.Addr) []view.Key {
	var keys []view.Key
	for key, s := range a.services {
		if !s.Unmanaged && slices.Contains(s.request.Addresses, addr) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, view.Key.Compare)
	return keys
}
