package ipam

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// pool is a pool with the addresses that are its own, and not a narrower pool's.
type pool struct {
	*config.Pool
	spans  map[view.Family][]netipx.IPRange
	leases []v1alpha1.DHCPLease
}

func rankPools(cfg *config.Config) ([]*pool, map[string]*pool) {
	var pools []*pool
	byName := map[string]*pool{}
	for _, configured := range cfg.Pools {
		p := &pool{Pool: configured, spans: map[view.Family][]netipx.IPRange{}}
		for _, span := range cfg.Spans(configured) {
			family := view.FamilyOf(span.From())
			p.spans[family] = append(p.spans[family], span)
		}
		for _, lease := range cfg.Leases {
			if lease.Pool == p.Name {
				p.leases = append(p.leases, lease)
			}
		}
		pools, byName[p.Name] = append(pools, p), p
	}
	slices.SortFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name))
	})
	return pools, byName
}

// rank puts pools with a priority first, then the others with a serviceAllocation, then the rest.
func (p *pool) rank() int {
	switch {
	case p.Allocation == nil:
		return math.MaxInt
	case p.Allocation.Priority == 0:
		return math.MaxInt - 1
	}
	return p.Allocation.Priority
}

// lists reports whether any entry holds the address, even if a narrower pool has taken it.
func (p *pool) lists(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

func (p *pool) listsFamily(family view.Family) bool {
	return slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool { return view.FamilyOf(r.From()) == family })
}

func (p *pool) avoids(addr netip.Addr) bool {
	return p.AvoidBuggyIPs && addr.Is4() && (addr.As4()[3] == 0 || addr.As4()[3] == math.MaxUint8)
}

// admissionRefusal returns why a pool does not admit a Service, or nil if it does.
func (p *pool) admissionRefusal(s *serviceState) *reason.Why {
	rules := p.Allocation
	if rules == nil {
		return nil
	}
	named := slices.Contains(rules.Namespaces, s.Key.Namespace)
	selected := len(rules.NamespaceSelectors) > 0 && rules.NamespaceSelectors.Matches(s.NamespaceLabels)
	switch {
	case len(rules.Namespaces)+len(rules.NamespaceSelectors) > 0 && !named && !selected:
		return &reason.Why{
			Reason: NotAdmitted,
			Detail: fmt.Sprintf("pool %q does not admit namespace %q", p.Name, s.Key.Namespace),
			Fix: "add the namespace to the pool's serviceAllocation.namespaces, " +
				"or label it to match its namespaceSelectors",
		}
	case !rules.ServiceSelectors.Matches(s.Labels):
		return &reason.Why{
			Reason: NotAdmitted,
			Detail: fmt.Sprintf("the serviceSelectors of pool %q do not match the Service", p.Name),
			Fix:    "label the Service to match, or widen the selectors",
		}
	}
	return nil
}

func (a *Allocator) poolOf(addr netip.Addr) *pool {
	if configured := a.setting.Config.PoolOf(addr); configured != nil {
		return a.byName[configured.Name]
	}
	return nil
}

func (a *Allocator) inConflict(p *pool, addr netip.Addr) bool {
	_, marked := a.conflicts[addr]
	return marked && !p.SkipConflictCheck
}

// externalUser returns another Service that lists an address of a pool in spec.externalIPs, or nil. One that the pool
// does not admit is ignored, or anyone could use up a pool that is closed to them.
func (a *Allocator) externalUser(p *pool, addr netip.Addr, except *serviceState) *serviceState {
	for _, user := range a.external[addr] {
		if user != except && p.admissionRefusal(user) == nil {
			return user
		}
	}
	return nil
}

// mayChoose reports whether an address of a pool may go to a Service that does not ask for it, its holders aside.
func (a *Allocator) mayChoose(p *pool, addr netip.Addr, s *serviceState) bool {
	return a.withheld(p, addr) == nil && !p.avoids(addr) && !a.inConflict(p, addr) && !a.awaitedByOther(addr, s) &&
		a.externalUser(p, addr, s) == nil && !a.needsLease(p, addr)
}

func (a *Allocator) awaitedByOther(addr netip.Addr, s *serviceState) bool {
	_, own := a.waiters[addr][s]
	return len(a.waiters[addr]) > 1 || len(a.waiters[addr]) == 1 && !own
}

// find returns the first free address of a pool that a Service could be given by choice, or the zero Addr.
func (a *Allocator) find(p *pool, family view.Family, s *serviceState) netip.Addr {
	for _, span := range p.spans[family] {
		for addr := a.held.nextAbsent(span.From()); span.Contains(addr); addr = a.held.nextAbsent(addr.Next()) {
			if a.mayChoose(p, addr, s) && !p.leasedForOther(addr, s) {
				return addr
			}
		}
	}
	return netip.Addr{}
}

// Usage counts the addresses of one family in a pool.
type Usage struct {
	// Assigned counts a shared address once.
	Assigned int64
	// Available leaves out what the pool would not give out, and stops at the largest int64.
	Available int64
}

// Usage returns how full a pool is. For a pool that is not in force it is zero.
func (a *Allocator) Usage(name string, family view.Family) Usage {
	p := a.byName[name]
	if p == nil {
		return Usage{}
	}
	var usage Usage
	var withheld int64
	size := new(big.Int)
	for _, span := range p.spans[family] {
		size.Add(size, config.RangeSize(span))
		if p.AvoidBuggyIPs && family == view.IPv4 {
			size.Sub(size, big.NewInt(config.CountBuggy(span)))
		}
		a.held.within(span, func(addr netip.Addr) {
			if !p.avoids(addr) {
				usage.Assigned++
			}
		})
	}
	for _, w := range a.Withheld(name) {
		if view.FamilyOf(w.Address) == family && a.holders[w.Address] == nil {
			withheld++
		}
	}
	for addr := range a.external {
		if view.FamilyOf(addr) == family && a.poolOf(addr) == p && a.holders[addr] == nil && !p.avoids(addr) {
			if a.withheld(p, addr) == nil && a.externalUser(p, addr, nil) != nil {
				withheld++
			}
		}
	}
	if family == view.IPv4 {
		size.Add(size, big.NewInt(p.leasesLeft()))
		for addr := p.Auto.Range.From(); p.Auto.Range.Contains(addr); addr = addr.Next() {
			if a.poolOf(addr) == p && a.needsLease(p, addr) && a.withheld(p, addr) == nil {
				withheld++
			}
		}
	}
	usage.Available = math.MaxInt64
	if size.IsInt64() {
		usage.Available = size.Int64()
	}
	usage.Available -= usage.Assigned + withheld
	return usage
}
