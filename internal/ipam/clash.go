package ipam

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// ClashGrace is how long two holders of an address may disagree before the later one goes elsewhere. One helm upgrade
// edits them one after the other, and must renumber neither.
const ClashGrace = 10 * time.Second

// clash says why a Service can no longer share an address with one that had it earlier.
type clash struct {
	why   reason.Why
	until time.Time
	// ports is true if both use one port. kube-proxy could then give the earlier holder's traffic to the later, which
	// therefore waits out the grace without the address.
	ports bool
}

func (s *serviceState) seniority(addr netip.Addr) view.Seniority {
	return view.Seniority{Joined: s.decided.Joined[addr], Created: s.Created, Key: s.Key}
}

// take gives a Service a provisional address, behind any that hold it already.
func (a *Allocator) take(s *serviceState, addr netip.Addr) {
	next := &s.decided
	delete(next.Joined, addr)
	place := view.Seniority{Joined: time.Unix(max(a.now.Unix(), 1), 0), Created: s.Created, Key: s.Key}
	for _, other := range a.holders[addr] {
		if other == s {
			continue
		}
		// A status keeps whole seconds, and an earlier leader's clock may have been ahead of this one.
		if earlier := other.seniority(addr); place.Compare(earlier) < 0 {
			if place.Joined = earlier.Joined; place.Compare(earlier) < 0 {
				place.Joined = place.Joined.Add(time.Second)
			}
		}
		next.join(addr, place.Joined)
	}
	a.claim(s, []netip.Addr{addr})
	next.Provisional = append(next.Provisional, addr)
	delete(s.clashes, addr)
}

func (a *Assignment) join(addr netip.Addr, at time.Time) {
	if a.Joined == nil {
		a.Joined = map[netip.Addr]time.Time{}
	}
	a.Joined[addr] = at
}

// recheck has the holders of some addresses compared again.
func (a *Allocator) recheck(addrs []netip.Addr) {
	for _, addr := range addrs {
		a.unchecked[addr] = struct{}{}
	}
}

// leave notes that a Service keeps only some of the addresses that it claims, which may end other holders' clashes.
func (a *Allocator) leave(s *serviceState, kept []netip.Addr) {
	if len(a.clashing) > 0 && !subset(s.claims, kept) {
		a.recheck(s.claims)
	}
}

// findClashes compares each holder of the unchecked addresses with those that came before it.
func (a *Allocator) findClashes() {
	for addr := range a.unchecked {
		holders := slices.DeleteFunc(slices.Clone(a.holders[addr]), func(s *serviceState) bool {
			return s.Unmanaged || !slices.Contains(s.decided.Addresses, addr)
		})
		slices.SortFunc(holders, func(x, y *serviceState) int { return x.seniority(addr).Compare(y.seniority(addr)) })
		var staying []*serviceState
		users := map[view.Port]*serviceState{}
		for _, s := range holders {
			found := clashWith(s, addr, staying, users)
			if a.setClash(s, addr, found); found == nil {
				staying = append(staying, s)
			}
			if found == nil || !found.ports {
				for _, port := range s.Spec.Ports {
					users[port] = s
				}
			}
		}
	}
	clear(a.unchecked)
}

// clashWith returns a holder's clash with the earlier ones that stay, or with the users of its ports, or nil.
func clashWith(s *serviceState, addr netip.Addr, staying []*serviceState, users map[view.Port]*serviceState) *clash {
	for _, port := range s.Spec.Ports {
		if user := users[port]; user != nil {
			return &clash{why: *cannotShare(s, user, addr), ports: true}
		}
	}
	for _, earlier := range staying {
		// Placement serves both policies on one address, so one owner's Services need not change theirs together.
		why := cannotShare(s, earlier, addr)
		if why != nil && (why.Reason != SharingPolicyDiffers || s.Key.Namespace != earlier.Key.Namespace) {
			return &clash{why: *why}
		}
	}
	return nil
}

func (a *Allocator) setClash(s *serviceState, addr netip.Addr, found *clash) {
	before, known := s.clashes[addr]
	switch {
	case found == nil && !known:
		return
	case found == nil:
		delete(s.clashes, addr)
	case known:
		found.until = before.until
		s.clashes[addr] = *found
	default:
		if s.clashes == nil {
			s.clashes = map[netip.Addr]clash{}
		}
		found.until = a.now.Add(ClashGrace)
		s.clashes[addr], a.clashing[s] = *found, struct{}{}
	}
	a.due[s] = struct{}{}
}

// forgetClashes drops the clashes over addresses that a Service neither holds nor waits to have back.
func (a *Allocator) forgetClashes(s *serviceState) {
	for addr, c := range s.clashes {
		if !slices.Contains(s.claims, addr) && (!c.ports || !a.now.Before(c.until)) {
			delete(s.clashes, addr)
		}
	}
	if len(s.clashes) == 0 {
		delete(a.clashing, s)
	}
}

// suspended returns the addresses that a Service has lost to a clash of ports, and has back if that ends in time.
func (a *Allocator) suspended(s *serviceState) []netip.Addr {
	var addrs []netip.Addr
	for addr, c := range s.clashes {
		family := view.FamilyOf(addr)
		lacks := slices.Contains(s.Spec.Families, family) &&
			!holds(slices.Concat(s.decided.Addresses, s.request.Addresses, addrs), family)
		if c.ports && a.now.Before(c.until) && lacks && a.poolRefusal(s, addr) == nil {
			addrs = append(addrs, addr)
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs
}

// warning is what a Service is told while it keeps the address.
func (c clash) warning() reason.Why {
	why := c.why
	why.Detail += ", so this Service, which came later, is about to lose it"
	return why
}
