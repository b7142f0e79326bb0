package ipam

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Move exchanges a stranded address for another of its family.
type Move struct {
	From netip.Addr `json:"from"`
	// To is the zero Addr while the Service has yet to get a DHCP lease.
	To netip.Addr `json:"to"`
}

// Moves says what renumbering a Service would do now, or why it would do nothing. It changes nothing.
func (a *Allocator) Moves(key view.Key) ([]Move, error) {
	s := a.services[key]
	if s == nil || s.Unmanaged {
		return nil, fmt.Errorf("%s is not served by Fairlead", key)
	}
	// A pool offers a lease only to a Service that has asked to move.
	defer func(asked []netip.Addr) { s.Renumber = asked }(s.Renumber)
	s.Renumber = s.decided.Addresses
	return a.moves(s, s.Renumber)
}

// AwaitsLease reports whether a request to be renumbered still stands, because the new address is to be a DHCP lease.
func (a Assignment) AwaitsLease() bool {
	return slices.ContainsFunc(a.Warnings, func(why reason.Why) bool { return why.Reason == config.LeasePending })
}

func (a *Allocator) isToBeRenumbered(s *serviceState, addr netip.Addr) bool {
	return slices.Contains(s.Renumber, addr) && !s.decided.Pins(addr) && a.stranded(s, addr) != nil
}

func (a *Allocator) moves(s *serviceState, asked []netip.Addr) ([]Move, error) {
	var stranded, kept []netip.Addr
	var families []view.Family
	for _, addr := range s.decided.Addresses {
		if slices.Contains(asked, addr) && !slices.Contains(s.outgoing, addr) && a.stranded(s, addr) != nil {
			stranded, families = append(stranded, addr), append(families, view.FamilyOf(addr))
		} else {
			kept = append(kept, addr)
		}
	}
	switch {
	case len(s.decided.Addresses) == 0:
		return nil, fmt.Errorf("%s has no address to move from; fairlead explain %[1]s says why", s.Key)
	case len(stranded) == 0 && len(s.outgoing) > 0:
		return nil, fmt.Errorf("%s moves by itself once its request for %s can be met; fairlead explain %[1]s says "+
			"what that takes", s.Key, s.requestText())
	case len(stranded) == 0:
		return nil, fmt.Errorf("%s is not stranded: its pool allows %s; to move it all the same, "+
			"ask for an address with %s", s.Key, List(s.decided.Addresses), config.AddressesAnnotation)
	case slices.ContainsFunc(stranded, s.decided.Pins):
		return nil, fmt.Errorf("%s is pinned: it asks for its address with %s or spec.loadBalancerIP; "+
			"change or remove that request", s.Key, config.AddressesAnnotation)
	}
	chosen, refusal := a.choose(s, kept, families)
	if p := a.leasingPool(s); p != nil && refusal != nil && refusal.Reason == config.LeasePending {
		return movesToLease(s, p, stranded)
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s keeps %s, since no pool has another address for it: %s",
			s.Key, List(stranded), refusal.Message())
	}
	moves := make([]Move, len(chosen))
	for i, addr := range chosen {
		moves[i] = Move{From: stranded[slices.Index(families, view.FamilyOf(addr))], To: addr}
	}
	return moves, nil
}

// movesToLease returns the moves of a Service that waits for a lease. With no address yet, all that can be known of
// whether it will be reachable is that the pool is announced.
func movesToLease(s *serviceState, p *pool, stranded []netip.Addr) ([]Move, error) {
	if len(p.L2)+len(p.BGP) == 0 && !p.AllocationOnly {
		return nil, fmt.Errorf("%s keeps %s, since it would get a DHCP lease from pool %q, which has no advertisement",
			s.Key, List(stranded), p.Name)
	}
	moves := make([]Move, len(stranded))
	for i, addr := range stranded {
		moves[i].From = addr
	}
	return moves, nil
}

// renumber makes the moves that a Service has asked for, and replaces what k3s's ServiceLB left. An address goes only
// in the step in which its successor is claimed, so that no other Service can leave this one with neither.
func (a *Allocator) renumber(s *serviceState) {
	left := a.leftByServiceLB(s, s.decided.Addresses)
	if len(s.Renumber)+len(left) == 0 {
		return
	}
	// The request is dropped if it cannot be met. The command that made it has the same refusal to show.
	moves, _ := a.moves(s, append(left, s.Renumber...))
	next := &s.decided
	if len(moves) > 0 && !moves[0].To.IsValid() {
		if len(s.Renumber) > 0 {
			next.Warnings = append(next.Warnings, a.whyNoLease(a.leasingPool(s), s))
		}
		return
	}
	for _, move := range moves {
		warning := *a.stranded(s, move.From)
		a.take(s, move.To)
		next.Addresses[slices.Index(next.Addresses, move.From)] = move.To
		next.Provisional = without(next.Provisional, move.From)
		next.Warnings = slices.DeleteFunc(next.Warnings, func(why reason.Why) bool { return why == warning })
		released := reason.Why{Reason: Stranded, Detail: warning.Detail}
		if slices.Contains(s.Renumber, move.From) {
			released.Detail += ", and the Service was renumbered on request"
		}
		next.Released = append(next.Released, released)
	}
}

// keepFamiliesTogether moves both addresses of a dual-stack Service to a pool that has both families, if its pool has
// lost one of them and stranded addresses are renumbered. MetalLB does the same.
func (a *Allocator) keepFamiliesTogether(s *serviceState) {
	next := &s.decided
	lostOne := len(next.Addresses) == 1 && len(s.Spec.Families) == 2 &&
		slices.ContainsFunc(next.Released, func(why reason.Why) bool { return why.Reason == Stranded })
	if !a.setting.RenumberStranded || !lostOne || next.Pinned || len(s.outgoing) > 0 {
		return
	}
	kept := next.Addresses[0]
	home := a.poolOf(kept)
	if home == nil || home.Name != next.Pool || a.find(home, lackingFamilies(s, next.Addresses)[0], s).IsValid() {
		return
	}
	both, _ := a.choose(s, nil, s.Spec.Families)
	if len(both) < 2 || a.poolOf(both[0]) != a.poolOf(both[1]) {
		return
	}
	slices.SortFunc(both, netip.Addr.Compare)
	next.Addresses, next.Provisional = both, nil
	for _, addr := range both {
		a.take(s, addr)
	}
	next.Released = append(next.Released, *because(Stranded,
		"%s goes too, since pool %q has both families and pool %q has not", kept, a.poolOf(both[0]).Name, home.Name))
}
