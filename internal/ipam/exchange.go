package ipam

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// exchange is a Service's way from the addresses that it has to those that it asks for. An address goes only in the
// step in which its successor is taken, and that waits until no other host has answered for the successor. So a request
// that cannot be met costs the Service nothing.
type exchange struct {
	// outgoing are those of its addresses that do not fit its request.
	outgoing []netip.Addr
	// checked are the next addresses that it may go on to.
	checked []netip.Addr
	// swapping is true from when it has let an address go for a swap until it has those that it awaits. They are given
	// to nobody else.
	swapping bool
}

// staying returns the addresses that a Service holds and is content with.
func (s *serviceState) staying() []netip.Addr {
	if len(s.outgoing) == 0 {
		return s.decided.Addresses
	}
	return slices.DeleteFunc(slices.Clone(s.decided.Addresses), func(addr netip.Addr) bool {
		return slices.Contains(s.outgoing, addr)
	})
}

// requestText words a Service's request for a message.
func (s *serviceState) requestText() string {
	switch r := s.request; {
	case r.Pool == "":
		return List(r.Addresses)
	case len(r.Addresses) == 0:
		return fmt.Sprintf("pool %q", r.Pool)
	default:
		return fmt.Sprintf("%s from pool %q", List(r.Addresses), r.Pool)
	}
}

// giveUp releases the outgoing addresses of the successors' families.
func (a *Allocator) giveUp(s *serviceState, successors []netip.Addr) {
	next := &s.decided
	for _, successor := range successors {
		i := slices.IndexFunc(s.outgoing, func(addr netip.Addr) bool { return addr.Is4() == successor.Is4() })
		if i < 0 {
			continue
		}
		addr := s.outgoing[i]
		if slices.Contains(s.Addresses, addr) {
			next.Released = append(next.Released,
				*because(NewRequest, "the Service asks for %s, not %s", s.requestText(), addr))
		}
		s.outgoing, next.Addresses = without(s.outgoing, addr), without(next.Addresses, addr)
		next.Provisional = without(next.Provisional, addr)
	}
}

// toCheck returns those of a Service's new addresses that would replace one in service, and may be another host's. Only
// a speaker can find that out. A DHCP client has done so for a lease.
func (a *Allocator) toCheck(s *serviceState, successors []netip.Addr) []netip.Addr {
	var next []netip.Addr
	for _, addr := range successors {
		replaces := func(old netip.Addr) bool { return old.Is4() == addr.Is4() && a.inService(old) }
		if slices.ContainsFunc(s.outgoing, replaces) && !a.inService(addr) && !a.isLeased(addr) {
			next = append(next, addr)
		}
	}
	return next
}

// Checked lets a Service go on to some of its next addresses.
func (a *Allocator) Checked(key view.Key, addrs []netip.Addr) {
	if s := a.services[key]; s != nil && len(addrs) > 0 {
		s.checked, a.due[s] = addrs, struct{}{}
	}
}

// NextHolders returns the Services that are to have an address next, oldest first.
func (a *Allocator) NextHolders(addr netip.Addr) []view.Key {
	var keys []view.Key
	for _, s := range slices.SortedFunc(maps.Keys(a.waiters[addr]), oldestFirst) {
		if slices.Contains(s.decided.Next, addr) {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

func (a *Allocator) inUseByHost(addr netip.Addr) *reason.Why {
	why := because(AddressConflict, "%s is in use by another host, with MAC %s", addr, a.conflicts[addr])
	why.Fix = "take the address off that host, or ask for another"
	return why
}

// startSwaps finds the Services that wait only for each other, has them let go of their outgoing addresses, and reports
// whether there were any. No address is reused before its release is stored, so one of them cannot do otherwise.
func (a *Allocator) startSwaps() bool {
	ring := maps.Clone(a.blocked)
	a.prune(ring, func(s *serviceState) bool { return a.isInRing(s, ring) })
	a.prune(ring, func(s *serviceState) bool { return a.isInRing(s, ring) && !a.hasRival(s, ring) })
	for s := range ring {
		a.giveUp(s, s.awaited)
		s.swapping, a.due[s] = true, struct{}{}
		delete(a.blocked, s)
	}
	return len(ring) > 0
}

// prune takes Services out of a set until all that are left pass a test, which may depend on their neighbours in it:
// those that hold what they await, or await what they hold.
func (a *Allocator) prune(set map[*serviceState]struct{}, passes func(*serviceState) bool) {
	for queue := slices.SortedFunc(maps.Keys(set), oldestFirst); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if _, member := set[s]; !member || passes(s) {
			continue
		}
		delete(set, s)
		for _, addr := range s.awaited {
			queue = append(queue, a.holders[addr]...)
		}
		for _, addr := range s.outgoing {
			queue = append(queue, slices.SortedFunc(maps.Keys(a.waiters[addr]), oldestFirst)...)
		}
	}
}

// isInRing reports whether all that are in a Service's way are members which would leave, and it is in a member's way.
func (a *Allocator) isInRing(s *serviceState, ring map[*serviceState]struct{}) bool {
	for _, addr := range s.awaited {
		for _, holder := range a.holders[addr] {
			_, member := ring[holder]
			leaves := member && slices.Contains(holder.outgoing, addr) && holds(holder.awaited, view.FamilyOf(addr))
			if holder != s && !leaves && cannotShare(s, holder, addr) != nil {
				return false
			}
		}
	}
	for _, addr := range s.outgoing {
		for waiter := range a.waiters[addr] {
			if _, member := ring[waiter]; member {
				return true
			}
		}
	}
	return false
}

// hasRival reports whether an address that a Service awaits would go to an older member, or to a swap under way.
func (a *Allocator) hasRival(s *serviceState, ring map[*serviceState]struct{}) bool {
	for _, addr := range s.awaited {
		for waiter := range a.waiters[addr] {
			_, member := ring[waiter]
			ahead := member && oldestFirst(waiter, s) < 0 || waiter.swapping
			if waiter != s && ahead && cannotShare(s, waiter, addr) != nil {
				return true
			}
		}
	}
	return false
}

// isBeingSwapped reports whether a Service has let its own address go to have this one.
func (a *Allocator) isBeingSwapped(addr netip.Addr) bool {
	for waiter := range a.waiters[addr] {
		if waiter.swapping {
			return true
		}
	}
	return false
}

// swapRefusal returns why a Service cannot have an address that is on its way to another in a swap, or nil.
func (a *Allocator) swapRefusal(s *serviceState, addr netip.Addr) *reason.Why {
	for waiter := range a.waiters[addr] {
		if waiter.swapping && !s.swapping && cannotShare(s, waiter, addr) != nil {
			return &reason.Why{
				Reason: AddressHeld, Detail: fmt.Sprintf("%s is being swapped between two other Services", addr),
				Fix: "ask for another address",
			}
		}
	}
	return nil
}
