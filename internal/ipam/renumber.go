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
	To   netip.Addr `json:"to"`
}

// Moves says what renumbering a Service would do now, or why it would do nothing. It changes nothing.
func (a *Allocator) Moves(key view.Key) ([]Move, error) {
	s := a.services[key]
	if s == nil || s.Unmanaged {
		return nil, fmt.Errorf("%s is not served by Fairlead", key)
	}
	return a.moves(s, s.decided.Addresses)
}

func (a *Allocator) moves(s *serviceState, asked []netip.Addr) ([]Move, error) {
	var stranded []netip.Addr
	var families []view.Family
	rest := *s
	rest.decided.Addresses = nil
	for _, addr := range s.decided.Addresses {
		if slices.Contains(asked, addr) && a.stranded(s, addr) != nil {
			stranded, families = append(stranded, addr), append(families, view.FamilyOf(addr))
		} else {
			rest.decided.Addresses = append(rest.decided.Addresses, addr)
		}
	}
	switch {
	case len(s.decided.Addresses) == 0:
		return nil, fmt.Errorf("%s has no address to move from; fairlead explain %[1]s says why", s.Key)
	case len(stranded) == 0:
		return nil, fmt.Errorf("%s is not stranded: its pool allows %s; to move it all the same, "+
			"ask for an address with %s", s.Key, List(s.decided.Addresses), config.AddressesAnnotation)
	case s.decided.Pinned:
		return nil, fmt.Errorf("%s is pinned: it asks for its address with %s or spec.loadBalancerIP; "+
			"change or remove that request", s.Key, config.AddressesAnnotation)
	}
	chosen, refusal := a.choose(&rest, families)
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

// renumber makes the moves that a Service has asked for. An address goes only in the step in which its successor is
// claimed, so that no other Service can leave this one with neither.
func (a *Allocator) renumber(s *serviceState) {
	if len(s.Renumber) == 0 {
		return
	}
	// The request is dropped if it cannot be met. The command that made it has the same refusal to show.
	moves, _ := a.moves(s, s.Renumber)
	next := &s.decided
	for _, move := range moves {
		warning := *a.stranded(s, move.From)
		a.claim(s, []netip.Addr{move.To})
		next.Addresses[slices.Index(next.Addresses, move.From)] = move.To
		next.Provisional = append(without(next.Provisional, move.From), move.To)
		next.Warnings = slices.DeleteFunc(next.Warnings, func(why reason.Why) bool { return why == warning })
		next.Released = append(next.Released, reason.Why{
			Reason: Stranded, Detail: warning.Detail + ", and the Service was renumbered on request",
		})
	}
}
