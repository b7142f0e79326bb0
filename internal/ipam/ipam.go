// Package ipam decides which Service holds which address. It is pure: it is told what the Services' statuses say, and
// answers with what they should say, and why. Status is the only record, so an Allocator made afresh from the same
// Services gives each the address that it had.
//
// The incumbent wins. A Service gives an address up for a new request only as it gets the successor (exchange.go), and
// of two that can no longer share one, it is the later that leaves (clash.go).
package ipam

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Service is a Service as it is stored.
type Service struct {
	view.Service
	Spec            view.Spec
	NamespaceLabels map[string]string
	// Version changes whenever the stored Service does. An Assignment is written only over the version that it was
	// made for, so until another is observed, any address decided on may yet turn up in the status.
	Version string
	// Pool is the Pool of the Assignment that was last written.
	Pool string
	// Renumber are addresses to exchange for others, if they are stranded and a pool has others.
	Renumber []netip.Addr
	// Unmanaged is true for a Service that is not ours to give addresses to. Those in its status are merely left alone.
	Unmanaged bool
}

// Assignment is what a Service should hold.
type Assignment struct {
	Addresses []netip.Addr
	// Provisional are those of Addresses that have never been announced.
	Provisional []netip.Addr
	// Joined has those of Addresses that another Service held first, with the second in which this one joined it.
	Joined map[netip.Addr]time.Time
	// Next are to take the place of addresses in service, once Checked says that no other host has them.
	Next []netip.Addr
	// Pool names the pool of the addresses, or two with a comma between them.
	Pool string
	// Refusal says why there are no Addresses.
	Refusal *reason.Why
	// Released says, for each stored address that is to go, why.
	Released []reason.Why
	Warnings []reason.Why
	// Incomplete says why a Service that requires both families has only one.
	Incomplete *reason.Why
	// Pinned is true if the Service has asked for particular addresses, or has tried to.
	Pinned bool
	// Requested are those addresses, if its request can be read.
	Requested []netip.Addr
}

// Pins reports whether the Service holds an address because it asks for it, or may mean to.
func (a Assignment) Pins(addr netip.Addr) bool {
	return a.Pinned && (len(a.Requested) == 0 || slices.Contains(a.Requested, addr))
}

// Setting is everything besides the Services that allocation depends on.
type Setting struct {
	Config   *config.Config
	Missing  []config.MissingPool
	Reserved map[netip.Addr]placement.Reservation
	// RenumberStranded has a Service give up an address that its pool no longer allows it.
	RenumberStranded bool
}

// Allocator keeps track of who holds what. One goroutine uses it.
type Allocator struct {
	setting Setting
	pools   []*pool // in the order in which they are tried
	byName  map[string]*pool
	// conflicts are the addresses for which a host outside the cluster answers, with its MAC.
	conflicts map[netip.Addr]view.MAC
	clusterIPs
	now time.Time

	services map[view.Key]*serviceState
	claimIndex
	// due are the Services that the next Decide looks at. waiting are those that lack an address. Decide looks at them
	// too if retry is set, which means that an address may have become available.
	due, waiting map[*serviceState]struct{}
	retry        bool
	// unchecked are the addresses whose holders the next Decide compares, and clashing the Services that have a clash.
	unchecked map[netip.Addr]struct{}
	clashing  map[*serviceState]struct{}
	// blocked are the Services that would exchange an address for one that others hold.
	blocked map[*serviceState]struct{}
}

// serviceState is a Service, with what has been decided for it.
type serviceState struct {
	Service
	// asked is all that it asks for, and request the part of that which counts.
	asked, request config.Request
	terms          terms
	decided        Assignment
	// claims are the addresses that are or may come to be in its status. Nobody else gets them until they are not.
	claims []netip.Addr
	// clashes has the addresses that it can no longer share with an earlier holder.
	clashes map[netip.Addr]clash
	exchange
	// awaited are the addresses that it asks for, may have and is waiting for.
	awaited []netip.Addr
}

// New makes an Allocator. Configure it before the first Observe.
func New() *Allocator {
	return &Allocator{
		conflicts: map[netip.Addr]view.MAC{}, services: map[view.Key]*serviceState{}, claimIndex: newClaimIndex(),
		due: map[*serviceState]struct{}{}, waiting: map[*serviceState]struct{}{}, clusterIPs: newClusterIPs(),
		unchecked: map[netip.Addr]struct{}{}, clashing: map[*serviceState]struct{}{},
		blocked: map[*serviceState]struct{}{},
	}
}

// Configure replaces the setting, and has every Service looked at again.
func (a *Allocator) Configure(setting Setting) {
	if setting.Config != a.setting.Config {
		a.pools, a.byName = rankPools(setting.Config)
		a.findPooledClusterIPs(setting.Config)
	}
	a.setting = setting
	for _, s := range a.services {
		a.due[s] = struct{}{}
	}
}

// Observe records a Service as it is now stored.
func (a *Allocator) Observe(service Service) {
	s := a.services[service.Key]
	if s != nil && s.UID != service.UID {
		a.Forget(service.Key)
		s = nil
	}
	// A change to the labels of a Service or its namespace can also free the addresses in its spec.externalIPs.
	a.retry = a.retry || s != nil && len(s.Spec.ExternalIPs) > 0
	if s == nil {
		s = &serviceState{}
		a.services[service.Key] = s
	} else if s.Version == service.Version {
		s.NamespaceLabels = service.NamespaceLabels
		a.due[s] = struct{}{}
		return
	}
	request := config.ParseRequest(service.Spec.Annotations, service.Spec.LoadBalancerIP)
	terms := termsOf(service, request)
	sameTerms := reflect.DeepEqual(terms, s.terms)
	sameFinalizers := slices.Equal(service.Spec.Finalizers, s.Spec.Finalizers)
	if !subset(s.claims, service.Addresses) || len(s.claims) > 0 && (!sameTerms || !sameFinalizers) {
		a.retry = true
	}
	service.Pool = a.recordedPool(s, service, request)
	if !sameTerms || !subset(service.Addresses, s.decided.Addresses) || service.Unmanaged != s.Unmanaged {
		a.recheck(service.Addresses)
	}
	a.leave(s, service.Addresses)
	s.swapping = s.swapping && slices.Equal(request.Addresses, s.asked.Addresses)
	a.dropClaims(s)
	a.unindex(s)
	s.Service, s.asked, s.request, s.terms = service, request, request, terms
	s.decided = Assignment{
		Addresses: service.Addresses, Provisional: service.Provisional, Joined: service.Joined, Pool: service.Pool,
	}
	a.claim(s, service.Addresses)
	a.index(s)
	a.due[s] = struct{}{}
}

// recordedPool returns the pool that was recorded with a Service's addresses. kubectl replace keeps the status and
// drops that annotation, and without it a stranded Service's old request for a pool would look like a new one.
func (a *Allocator) recordedPool(before *serviceState, now Service, request config.Request) string {
	fromRequested := func(addr netip.Addr) bool {
		p := a.setting.Config.AnnouncingPool(addr)
		return p != nil && p.Name == request.Pool
	}
	switch known := before.Version != "" && !before.Unmanaged; {
	case now.Pool != "":
		return now.Pool
	case known && slices.Equal(now.Addresses, before.decided.Addresses):
		return before.decided.Pool
	case !known && slices.ContainsFunc(now.Addresses, fromRequested):
		return request.Pool
	}
	return ""
}

// Forget frees the addresses of a Service that has gone.
func (a *Allocator) Forget(key view.Key) {
	s := a.services[key]
	if s == nil {
		return
	}
	a.retry = a.retry || len(s.claims)+len(s.awaited)+len(s.Spec.ExternalIPs) > 0
	a.leave(s, nil)
	a.dropClaims(s)
	a.setAwaited(s, nil)
	a.unindex(s)
	delete(a.services, key)
	delete(a.due, s)
	delete(a.waiting, s)
	delete(a.clashing, s)
	delete(a.blocked, s)
}

// Announced records that one of the addresses in a Service's status is provisional no longer.
func (a *Allocator) Announced(key view.Key, addr netip.Addr) {
	if s := a.services[key]; s != nil && slices.Contains(s.Addresses, addr) {
		s.decided.Provisional = without(s.decided.Provisional, addr)
	}
}

// MarkConflict keeps an address for which another host answers from being chosen, and moves the Services that were
// given it by choice, or were to have it next, unless it has been announced.
func (a *Allocator) MarkConflict(addr netip.Addr, host view.MAC) {
	a.conflicts[addr] = host
	for _, s := range a.holders[addr] {
		a.due[s] = struct{}{}
	}
	maps.Copy(a.due, a.waiters[addr])
}

// ClearConflict lets an address be chosen again.
func (a *Allocator) ClearConflict(addr netip.Addr) {
	delete(a.conflicts, addr)
	a.retry = true
}

// Advance tells the time, and has the Services whose clashes have stood for long enough looked at again.
func (a *Allocator) Advance(now time.Time) {
	a.now = now
	for s := range a.clashing {
		for _, c := range s.clashes {
			if !now.Before(c.until) {
				a.due[s] = struct{}{}
			}
		}
	}
}

// Decide assigns addresses to every Service that is due, and returns their keys in the order of deciding: first what is
// held is kept, then requests for addresses are met, then the rest, each oldest first.
func (a *Allocator) Decide() []view.Key {
	var keys []view.Key
	seen := map[*serviceState]bool{}
	for len(a.due) > 0 || a.retry || len(a.unchecked) > 0 || len(keys) > 0 && a.startSwaps() {
		a.findClashes()
		if a.retry {
			maps.Copy(a.due, a.waiting)
		}
		due := slices.SortedFunc(maps.Keys(a.due), oldestFirst)
		a.due, a.retry = map[*serviceState]struct{}{}, false
		for _, s := range due {
			a.keep(s)
		}
		for _, pinned := range []bool{true, false} {
			for _, s := range due {
				if s.decided.Pinned != pinned {
					continue
				}
				a.fill(s)
				if !seen[s] {
					seen[s], keys = true, append(keys, s.Key)
				}
			}
		}
	}
	return keys
}

func oldestFirst(a, b *serviceState) int {
	return cmp.Or(a.Created.Compare(b.Created), a.Key.Compare(b.Key))
}

// Assignment returns what Decide has decided for a Service.
func (a *Allocator) Assignment(key view.Key) Assignment {
	if s := a.services[key]; s != nil {
		return s.decided
	}
	return Assignment{}
}

// Holders returns the Services to which an address is assigned, oldest first.
func (a *Allocator) Holders(addr netip.Addr) []view.Key {
	var keys []view.Key
	for _, s := range a.holders[addr] {
		if slices.Contains(s.decided.Addresses, addr) {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

// Held yields every address that is, or may come to be, in a Service's status.
func (a *Allocator) Held() iter.Seq[netip.Addr] { return maps.Keys(a.holders) }

func subset(part, whole []netip.Addr) bool {
	return !slices.ContainsFunc(part, func(addr netip.Addr) bool { return !slices.Contains(whole, addr) })
}

// without returns the addresses less one. It never changes its argument, which a stored Service may share.
func without(addrs []netip.Addr, addr netip.Addr) []netip.Addr {
	if !slices.Contains(addrs, addr) {
		return addrs
	}
	return slices.DeleteFunc(slices.Clone(addrs), func(other netip.Addr) bool { return other == addr })
}
