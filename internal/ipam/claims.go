package ipam

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// claimIndex indexes the addresses that Services claim, so that a search steps over thousands of taken addresses at
// once.
type claimIndex struct {
	// holders are oldest first.
	holders map[netip.Addr][]*serviceState
	held    addrSet
	// shared has the addresses held under each sharing key, and under each key with each port.
	shared map[shareIndex]addrSet
	// waiters are the Services that wait for each address.
	waiters map[netip.Addr]map[*serviceState]struct{}
	// external has the Services that list each address in spec.externalIPs, oldest first.
	external map[netip.Addr][]*serviceState
	// deleted are the Services that exist only because of their finalizers.
	deleted map[*serviceState]struct{}
}

// shareIndex is a sharing key, with a port or with the zero Port for any.
type shareIndex struct {
	key  string
	port view.Port
}

func newClaimIndex() claimIndex {
	return claimIndex{
		holders: map[netip.Addr][]*serviceState{}, shared: map[shareIndex]addrSet{},
		waiters:  map[netip.Addr]map[*serviceState]struct{}{},
		external: map[netip.Addr][]*serviceState{}, deleted: map[*serviceState]struct{}{},
	}
}

func (t terms) indexes() []shareIndex {
	if t.key == "" {
		return nil
	}
	indexes := []shareIndex{{key: t.key}}
	for _, port := range t.ports {
		indexes = append(indexes, shareIndex{t.key, port})
	}
	return indexes
}

func (t terms) isIn(index shareIndex) bool {
	return t.key == index.key && (index.port == view.Port{} || slices.Contains(t.ports, index.port))
}

func (x *claimIndex) claim(s *serviceState, addrs []netip.Addr) {
	for _, addr := range addrs {
		if slices.Contains(s.claims, addr) {
			continue
		}
		s.claims = append(s.claims, addr)
		i, _ := slices.BinarySearchFunc(x.holders[addr], s, oldestFirst)
		x.holders[addr] = slices.Insert(x.holders[addr], i, s)
		x.held = x.held.with(addr)
		for _, index := range s.terms.indexes() {
			x.shared[index] = x.shared[index].with(addr)
		}
	}
}

func (x *claimIndex) dropClaims(s *serviceState) {
	for _, addr := range s.claims {
		others := slices.DeleteFunc(x.holders[addr], func(holder *serviceState) bool { return holder == s })
		if x.holders[addr] = others; len(others) == 0 {
			delete(x.holders, addr)
			x.held = x.held.without(addr)
		}
		for _, index := range s.terms.indexes() {
			if slices.ContainsFunc(others, func(other *serviceState) bool { return other.terms.isIn(index) }) {
				continue
			}
			if x.shared[index] = x.shared[index].without(addr); len(x.shared[index]) == 0 {
				delete(x.shared, index)
			}
		}
	}
	s.claims = nil
}

// setAwaited records the addresses that a Service waits for, and reports whether it has stopped waiting for any.
func (x *claimIndex) setAwaited(s *serviceState, addrs []netip.Addr) bool {
	for _, addr := range s.awaited {
		if delete(x.waiters[addr], s); len(x.waiters[addr]) == 0 {
			delete(x.waiters, addr)
		}
	}
	for _, addr := range addrs {
		if x.waiters[addr] == nil {
			x.waiters[addr] = map[*serviceState]struct{}{}
		}
		x.waiters[addr][s] = struct{}{}
	}
	dropped := !subset(s.awaited, addrs)
	s.awaited = addrs
	return dropped
}

// index records what a Service's spec says of addresses besides its own.
func (x *claimIndex) index(s *serviceState) {
	for _, addr := range s.Spec.ExternalIPs {
		i, _ := slices.BinarySearchFunc(x.external[addr], s, oldestFirst)
		x.external[addr] = slices.Insert(x.external[addr], i, s)
	}
	if len(s.Spec.Finalizers) > 0 {
		x.deleted[s] = struct{}{}
	}
}

func (x *claimIndex) unindex(s *serviceState) {
	for _, addr := range s.Spec.ExternalIPs {
		x.external[addr] = slices.DeleteFunc(x.external[addr], func(other *serviceState) bool { return other == s })
		if len(x.external[addr]) == 0 {
			delete(x.external, addr)
		}
	}
	delete(x.deleted, s)
}

// nextShared returns the lowest address of a span, from some address on, that is held under the sharing key and with
// none of the ports. It returns the zero Addr if there is none.
func (x *claimIndex) nextShared(span netipx.IPRange, from netip.Addr, t terms) netip.Addr {
	for addr := from; span.Contains(addr); {
		if addr = x.shared[shareIndex{key: t.key}].nextPresent(addr); !span.Contains(addr) {
			break
		}
		start := addr
		for _, port := range t.ports {
			addr = x.shared[shareIndex{t.key, port}].nextAbsent(addr)
		}
		if addr == start {
			return addr
		}
	}
	return netip.Addr{}
}
