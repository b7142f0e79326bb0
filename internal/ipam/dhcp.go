package ipam

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A leased address is a plain address of its pool, but for two things: it is chosen only for the Service that it was
// leased for, and it is given up when the lease ends.

// LeaseEnded is the reason for which a Service gives up an address that the DHCP server grants no longer.
const LeaseEnded reason.Reason = "LeaseEnded"

// LeaseRequests returns the DHCP leases that Services wait for, oldest Service first. A new one has no MAC.
func (a *Allocator) LeaseRequests() []v1alpha1.DHCPLease {
	if !slices.ContainsFunc(a.pools, func(p *pool) bool { return p.LeaseLimit() > 0 }) {
		return nil
	}
	var requests []v1alpha1.DHCPLease
	added := map[*pool]int{}
	for _, s := range slices.SortedFunc(maps.Keys(a.waiting), oldestFirst) {
		p := a.leasingPool(s)
		if p == nil {
			continue
		}
		lease := a.leaseFor(p, s)
		if lease.MAC == "" {
			if slices.ContainsFunc(requests, func(l v1alpha1.DHCPLease) bool { return a.willJoin(p, s, l) }) {
				continue
			}
			// A lease whose address is about to leave the status may have the MAC that this one is to have.
			released := func(addr netip.Addr) bool {
				return a.isLeased(addr) && !slices.Contains(s.decided.Addresses, addr)
			}
			if slices.ContainsFunc(s.claims, released) || len(p.leases)+added[p] >= p.LeaseLimit() {
				continue
			}
			added[p]++
		}
		requests = append(requests, lease)
	}
	return requests
}

// Claimed reports whether an address is, or may come to be, in a Service's status.
func (a *Allocator) Claimed(addr netip.Addr) bool { return a.holders[addr] != nil }

// leasingPool returns the pool from whose DHCP server a Service is to have its IPv4 address, or nil.
func (a *Allocator) leasingPool(s *serviceState) *pool {
	pin := pinOf(s)
	if s.request.Invalid != nil || !a.lacksIPv4(s) {
		return nil
	}
	if p := a.poolOf(pin); p != nil {
		admitted := p.admissionRefusal(s) == nil && (s.request.Pool == "" || s.request.Pool == p.Name)
		if a.leaseFor(p, s).Address == pin || a.needsLease(p, pin) && admitted && !p.avoids(pin) {
			return p
		}
		return nil
	}
	for _, p := range a.eligible(s, s.staying()) {
		if free := a.find(p, view.IPv4, s); !pin.IsValid() && free.IsValid() && free != a.leaseFor(p, s).Address {
			return nil
		}
		if a.mayLease(p, view.IPv4, s) {
			return p
		}
	}
	return nil
}

// needsLease reports whether an address of an auto entry is to be had only from the DHCP server. One that a Service has
// had since before the pool leased stays the cluster's while it is held, and through a swap.
func (a *Allocator) needsLease(p *pool, addr netip.Addr) bool {
	return p.NeedsLease(addr) && (a.holders[addr] == nil && !a.isBeingSwapped(addr) || a.endedLease(addr) != nil)
}

// lacksIPv4 does not count an address that goes as soon as there is another: one that is outgoing or is to be
// renumbered, or what k3s's ServiceLB left.
func (a *Allocator) lacksIPv4(s *serviceState) bool {
	return slices.Contains(s.Spec.Families, view.IPv4) && !slices.ContainsFunc(s.staying(), func(addr netip.Addr) bool {
		return addr.Is4() && !a.isLeftByServiceLB(s, addr) && !a.isToBeRenumbered(s, addr)
	})
}

func (a *Allocator) isLeased(addr netip.Addr) bool {
	return slices.ContainsFunc(a.setting.Config.Leases, func(lease v1alpha1.DHCPLease) bool {
		return lease.Address == addr || lease.Former == addr
	})
}

// pinOf returns the IPv4 address that a Service asks for, or the zero Addr.
func pinOf(s *serviceState) netip.Addr {
	if i := slices.IndexFunc(s.request.Addresses, netip.Addr.Is4); i >= 0 {
		return s.request.Addresses[i]
	}
	return netip.Addr{}
}

// mayLease reports whether a Service can have the address that it lacks by DHCP from a pool. It then waits for that,
// and does not go on to the next pool.
func (a *Allocator) mayLease(p *pool, family view.Family, s *serviceState) bool {
	return family == view.IPv4 && p.LeaseLimit() > 0 && a.lacksIPv4(s) && a.hasRoom(p, s)
}

func (a *Allocator) hasRoom(p *pool, s *serviceState) bool {
	return len(p.leases) < p.LeaseLimit() || a.leaseFor(p, s).MAC != ""
}

// leaseFor returns a Service's lease in a pool, or one that it will join, or else a request for one. A lease that it
// has left to the Services with which it shared the address is its own no longer.
func (a *Allocator) leaseFor(p *pool, s *serviceState) v1alpha1.DHCPLease {
	for _, lease := range p.leases {
		if isFor(lease, s) && lease.Pin == pinOf(s) && a.sharingRefusal(s, lease.Address) == nil {
			return lease
		}
	}
	for _, lease := range p.leases {
		if a.willJoin(p, s, lease) {
			return lease
		}
	}
	return v1alpha1.DHCPLease{Namespace: s.Key.Namespace, Service: s.Key.Name, Pool: p.Name, Pin: pinOf(s)}
}

// willJoin reports whether a lease is yet to be granted, to a Service whose address this one can then share. With a
// lease each, they would take whichever came first, and pass over a reservation for the other.
func (a *Allocator) willJoin(p *pool, s *serviceState, lease v1alpha1.DHCPLease) bool {
	other := a.services[serviceOf(lease)]
	return other != nil && other != s && lease.Pool == p.Name && !lease.Address.IsValid() && lease.Pin == pinOf(s) &&
		cannotShare(s, other, lease.Address) == nil
}

func serviceOf(lease v1alpha1.DHCPLease) view.Key {
	return view.Key{Namespace: lease.Namespace, Name: lease.Service}
}

func isFor(lease v1alpha1.DHCPLease, s *serviceState) bool { return serviceOf(lease) == s.Key }

func (p *pool) leasedForOther(addr netip.Addr, s *serviceState) bool {
	return slices.ContainsFunc(p.leases, func(l v1alpha1.DHCPLease) bool { return l.Address == addr && !isFor(l, s) })
}

// leasesLeft counts the leases that the pool may have besides those with an address.
func (p *pool) leasesLeft() int64 {
	left := p.LeaseLimit()
	for _, lease := range p.leases {
		if lease.Address.IsValid() {
			left--
		}
	}
	return int64(max(left, 0))
}

// whyNoLease says why a pool that leases has no IPv4 address for a Service that it admits.
func (a *Allocator) whyNoLease(p *pool, s *serviceState) reason.Why {
	lease := a.leaseFor(p, s)
	switch {
	case !a.hasRoom(p, s):
		return reason.Why{
			Reason: PoolExhausted,
			Detail: fmt.Sprintf("pool %q has reached its limit of %d DHCP leases", p.Name, p.LeaseLimit()),
			Fix:    `raise the limit with an entry such as "dhcp:max=32", or delete a Service that holds a lease`,
		}
	case a.leasingPool(s) != p:
		why := autoAssignOff(p)
		if p.AutoAssign {
			why.Detail = fmt.Sprintf("pool %q gets a DHCP lease only for a Service with no IPv4 address", p.Name)
		}
		return why
	case p.lists(lease.Address) && !a.mayChoose(p, lease.Address, s):
		lease.Problem = v1alpha1.Note{
			Reason:  string(config.LeaseRefused),
			Message: fmt.Sprintf("the DHCP server gave %s, which is in use or which the pool avoids", lease.Address),
		}
	}
	why := config.LeaseProblem(lease)
	if p.Auto.DHCP.Server.IsValid() && (why.Reason == config.NoDHCPOffer || why.Reason == config.LeaseRefused) {
		why.Fix += "; or, if the server gives out none of " + p.Auto.Range.String() + `, write that in place of "auto"`
	}
	return why
}

// endedLease returns why an address must go if its lease has ended, or nil.
func (a *Allocator) endedLease(addr netip.Addr) *reason.Why {
	for _, lease := range a.setting.Config.Leases {
		switch {
		case lease.Former != addr || a.poolOf(addr) != nil && !a.poolOf(addr).NeedsLease(addr):
		case lease.Address.IsValid():
			return because(LeaseEnded, "the DHCP server has replaced %s with %s", addr, lease.Address)
		default:
			return because(LeaseEnded, "the DHCP lease of %s has run out, or the server has withdrawn it", addr)
		}
	}
	return nil
}

// leaseWarnings tells of an address whose lease is in danger.
func (a *Allocator) leaseWarnings(addr netip.Addr) []reason.Why {
	for _, lease := range a.setting.Config.Leases {
		if lease.Address == addr && lease.Problem.Reason != "" {
			return []reason.Why{config.LeaseProblem(lease)}
		}
	}
	return nil
}
