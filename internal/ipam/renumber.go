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
	t := a.services[key]
	if t == nil || t.Bystander {
		return nil, fmt.Errorf("%s is not served by Fairlead", key)
	}
	return a.moves(t, t.decided.Addresses)
}

func (a *Allocator) moves(t *tenant, asked []netip.Addr) ([]Move, error) {
	var stranded []netip.Addr
	var families []view.Family
	rest := *t
	rest.decided.Addresses = nil
	for _, addr := range t.decided.Addresses {
		if slices.Contains(asked, addr) && a.stranded(t, addr) != nil {
			stranded, families = append(stranded, addr), append(families, view.FamilyOf(addr))
		} else {
			rest.decided.Addresses = append(rest.decided.Addresses, addr)
		}
	}
	switch {
	case len(t.decided.Addresses) == 0:
		return nil, fmt.Errorf("%s has no address to move from; fairlead explain %[1]s says why", t.Key)
	case len(stranded) == 0:
		return nil, fmt.Errorf("%s is not stranded: its pool allows %s; to move it all the same, ask for an address with %s",
			t.Key, List(t.decided.Addresses), config.AddressesAnnotation)
	case t.decided.Pinned:
		return nil, fmt.Errorf("%s is pinned: it asks for its address with %s or spec.loadBalancerIP; change or remove that request",
			t.Key, config.AddressesAnnotation)
	}
	chosen, refusal := a.choose(&rest, families)
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%s keeps %s, since no pool has another address for it: %s", t.Key, List(stranded), refusal.Message())
	}
	moves := make([]Move, len(chosen))
	for i, addr := range chosen {
		moves[i] = Move{From: stranded[slices.Index(families, view.FamilyOf(addr))], To: addr}
	}
	return moves, nil
}

// renumber makes the moves that a Service has asked for. An address goes only in the step in which its successor is
// claimed, so that no other Service can leave this one with neither.
func (a *Allocator) renumber(t *tenant) {
	if len(t.Renumber) == 0 {
		return
	}
	// The request is dropped if it cannot be met. The command that made it has the same refusal to show.
	moves, _ := a.moves(t, t.Renumber)
	next := &t.decided
	for _, move := range moves {
		warning := *a.stranded(t, move.From)
		a.claim(t, []netip.Addr{move.To})
		next.Addresses[slices.Index(next.Addresses, move.From)] = move.To
		next.Provisional = append(slices.DeleteFunc(next.Provisional, func(addr netip.Addr) bool { return addr == move.From }), move.To)
		next.Warnings = slices.DeleteFunc(next.Warnings, func(why reason.Why) bool { return why == warning })
		next.Released = append(next.Released, reason.Why{Reason: Stranded, Detail: warning.Detail + ", and the Service was renumbered on request"})
	}
}
