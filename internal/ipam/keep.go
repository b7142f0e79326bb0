package ipam

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// keep begins a Service's Assignment with those of its addresses that it may go on holding.
func (a *Allocator) keep(t *tenant) {
	if t.Bystander {
		t.decided = Assignment{}
		return
	}
	was := t.decided
	next := Assignment{
		Pool: was.Pool, Released: slices.Clone(was.Released), Warnings: slices.Clone(t.request.Warnings),
		Pinned: len(t.request.Addresses) > 0 || t.request.Invalid != nil,
	}
	for _, addr := range was.Addresses {
		why := a.mustRelease(t, addr, next.Addresses)
		if why == nil {
			if why = a.stranded(t, addr); why != nil && !a.renumbers(t, addr) {
				next.Warnings, why = append(next.Warnings, *why), nil
			}
		}
		if why != nil {
			if slices.Contains(t.Addresses, addr) {
				next.Released = append(next.Released, reason.Why{Reason: why.Reason, Detail: why.Detail})
			}
			continue
		}
		next.Addresses = append(next.Addresses, addr)
		if slices.Contains(was.Provisional, addr) {
			next.Provisional = append(next.Provisional, addr)
		}
	}
	t.decided, t.vetted = next, true
}

// mustRelease returns why a Service cannot keep an address, or nil. No edit to a pool is ever the cause, unless the
// address has never been announced.
func (a *Allocator) mustRelease(t *tenant, addr netip.Addr, kept []netip.Addr) *reason.Why {
	family := view.FamilyOf(addr)
	switch {
	case !slices.Contains(t.Spec.Families, family):
		return &reason.Why{Reason: WrongFamily, Detail: fmt.Sprintf("%s is %s, and the Service has no %s cluster IP", addr, family, family)}
	case holds(kept, family):
		return &reason.Why{Reason: WrongFamily, Detail: fmt.Sprintf("%s is the Service's second %s address", addr, family)}
	case len(t.request.Addresses) > 0 && !slices.Contains(t.request.Addresses, addr):
		return &reason.Why{Reason: NewRequest, Detail: fmt.Sprintf("the Service asks for %s, not %s", List(t.request.Addresses), addr)}
	case a.asksForAnotherPool(t, addr):
		return &reason.Why{Reason: NewRequest, Detail: fmt.Sprintf("the Service asks for pool %q, which does not hold %s", t.request.Pool, addr)}
	}
	// Of two that cannot share, the one that was edited loses, or the younger if that is not known.
	if !t.vetted {
		vetted := func(other *tenant) bool { return other.vetted && slices.Contains(other.decided.Addresses, addr) }
		if why := a.rival(t, addr, vetted); why != nil {
			return why
		}
	}
	p := a.poolOf(addr)
	if p == nil || t.request.Invalid != nil || a.inService(addr) {
		return nil
	}
	if use, reserved := a.reservedFor(p, addr); reserved {
		return reservedAddress(p, addr, use)
	}
	if a.shuns(p, addr) && len(t.request.Addresses) == 0 {
		return &reason.Why{Reason: AddressConflict, Detail: fmt.Sprintf("%s is in use by another host, with MAC %s", addr, a.shunned[addr])}
	}
	return nil
}

// asksForAnotherPool tells a new request from an old one whose pool has since been edited, by the pool that was
// recorded with the address.
func (a *Allocator) asksForAnotherPool(t *tenant, addr netip.Addr) bool {
	wanted, recorded := t.request.Pool, t.decided.Pool
	if wanted == "" || wanted == recorded || t.request.Invalid != nil {
		return false
	}
	if p := a.byName[wanted]; p != nil {
		return !p.lists(addr)
	}
	return recorded != ""
}

// inService reports whether an address has been announced for any of its holders.
func (a *Allocator) inService(addr netip.Addr) bool {
	return slices.ContainsFunc(a.holders[addr], func(t *tenant) bool {
		return slices.Contains(t.decided.Addresses, addr) && !slices.Contains(t.decided.Provisional, addr)
	})
}

// stranded returns a warning if a Service would not be given its address again, or nil.
func (a *Allocator) stranded(t *tenant, addr netip.Addr) *reason.Why {
	var cause string
	switch p, wanted := a.poolOf(addr), a.byName[t.request.Pool]; {
	case p == nil:
		cause = "it is in no pool"
	case p.avoids(addr):
		cause = fmt.Sprintf("pool %q has avoidBuggyIPs", p.Name)
	case p.turnsAway(t) != nil:
		cause = p.turnsAway(t).Detail
	case t.request.Pool != "" && (wanted == nil || !wanted.lists(addr)):
		cause = fmt.Sprintf("it is in pool %q, and the Service asks for pool %q", p.Name, t.request.Pool)
	default:
		return nil
	}
	move := "you run fairlead renumber " + t.Key.String()
	if len(t.request.Addresses) > 0 {
		move = "it asks for another with " + config.AddressesAnnotation
	}
	return &reason.Why{
		Reason: Stranded,
		Detail: fmt.Sprintf("%s is stranded: %s", addr, cause),
		Fix:    "the Service keeps it until a pool allows it again, or until " + move,
	}
}

// renumbers reports whether a stranded address is to be given up. A mistake in its pool is no cause for that.
func (a *Allocator) renumbers(t *tenant, addr netip.Addr) bool {
	recorded := strings.Split(t.decided.Pool, ",")
	broken := slices.ContainsFunc(a.setting.Missing, func(m config.MissingPool) bool { return slices.Contains(recorded, m.Name) })
	return a.setting.RenumberStranded && t.request.Invalid == nil && (!broken || a.poolOf(addr) != nil)
}

// poolName is the pool to record with a Service's addresses. It is the pool asked for as long as that request has been
// met, and none for a stranded address, so that asking for any pool then counts as a new request.
func (a *Allocator) poolName(t *tenant) string {
	addrs, wanted := t.decided.Addresses, t.request.Pool
	if len(addrs) == 0 {
		return ""
	}
	if t.request.Invalid != nil {
		return t.decided.Pool
	}
	if wanted != "" {
		if wanted == t.decided.Pool || a.byName[wanted] != nil {
			return wanted
		}
		return ""
	}
	var names []string
	for _, addr := range addrs {
		if p := a.poolOf(addr); p != nil {
			names = append(names, p.Name)
		} else if a.setting.RenumberStranded {
			return t.decided.Pool
		}
	}
	return strings.Join(slices.Compact(names), ",")
}

func holds(addrs []netip.Addr, family view.Family) bool {
	return slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return view.FamilyOf(addr) == family })
}

// List words a Service's addresses for a message.
func List(addrs []netip.Addr) string {
	texts := make([]string, len(addrs))
	for i, addr := range addrs {
		texts[i] = addr.String()
	}
	return strings.Join(texts, " and ")
}
