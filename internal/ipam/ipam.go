// Package ipam decides which Service holds which address. It is pure: it is told what the Services' statuses say, and
// answers with what they should say, and why. Status is the only record, so an Allocator made afresh from the same
// Services gives each the address that it had.
package ipam

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"reflect"
	"slices"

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
	// Bystander is true for a Service that is not ours to give addresses to. Those in its status are merely left alone.
	Bystander bool
}

// Assignment is what a Service should hold.
type Assignment struct {
	Addresses []netip.Addr
	// Provisional are those of Addresses that have never been announced.
	Provisional []netip.Addr
	// Pool names the pool of the addresses, or two with a comma between them.
	Pool string
	// Refusal says why there are no Addresses.
	Refusal *reason.Why
	// Released says, for each stored address that is to go, why.
	Released []reason.Why
	Warnings []reason.Why
	// Pinned is true if the Service has asked for particular addresses, or has tried to.
	Pinned bool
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
	shunned map[netip.Addr]view.MAC

	services map[view.Key]*tenant
	ledger
	// due are the Services that the next Settle decides on. waiting are those that lack an address, which it also
	// decides on if retry says that they may fare better now.
	due, waiting map[*tenant]struct{}
	retry        bool
}

// tenant is a Service, with what has been decided for it.
type tenant struct {
	Service
	request config.Request
	terms   terms
	decided Assignment
	// claims are the addresses that are or may come to be in its status. Nobody else gets them until they are not.
	claims []netip.Addr
	// vetted is true if its addresses were found shareable with those of the other vetted Services, on its present terms.
	vetted bool
	// wishes are the addresses that it asks for, may have and is waiting for.
	wishes []netip.Addr
}

// New makes an Allocator. Configure it before the first Settle.
func New() *Allocator {
	return &Allocator{
		shunned: map[netip.Addr]view.MAC{}, services: map[view.Key]*tenant{}, ledger: newLedger(),
		due: map[*tenant]struct{}{}, waiting: map[*tenant]struct{}{},
	}
}

// Configure replaces the setting, and has every Service looked at again.
func (a *Allocator) Configure(setting Setting) {
	if setting.Config != a.setting.Config {
		a.pools, a.byName = rankPools(setting.Config)
	}
	a.setting = setting
	for _, t := range a.services {
		a.due[t] = struct{}{}
	}
}

// Observe records a Service as it is now stored.
func (a *Allocator) Observe(service Service) {
	t := a.services[service.Key]
	if t != nil && t.UID != service.UID {
		a.Forget(service.Key)
		t = nil
	}
	if t == nil {
		t = &tenant{}
		a.services[service.Key] = t
	} else if t.Version == service.Version {
		t.NamespaceLabels = service.NamespaceLabels
		a.due[t] = struct{}{}
		return
	}
	request := config.ParseRequest(service.Spec.Annotations, service.Spec.LoadBalancerIP)
	terms := termsOf(service, request)
	sameTerms := reflect.DeepEqual(terms, t.terms)
	if !subset(t.claims, service.Addresses) || !sameTerms && len(t.claims) > 0 {
		a.retry = true
	}
	t.vetted = t.vetted && sameTerms && subset(service.Addresses, t.decided.Addresses) && !service.Bystander
	a.dropClaims(t)
	t.Service, t.request, t.terms = service, request, terms
	t.decided = Assignment{Addresses: service.Addresses, Provisional: service.Provisional, Pool: service.Pool}
	a.claim(t, service.Addresses)
	a.due[t] = struct{}{}
}

// Forget frees the addresses of a Service that has gone.
func (a *Allocator) Forget(key view.Key) {
	t := a.services[key]
	if t == nil {
		return
	}
	a.retry = a.retry || len(t.claims)+len(t.wishes) > 0
	a.dropClaims(t)
	a.setWishes(t, nil)
	delete(a.services, key)
	delete(a.due, t)
	delete(a.waiting, t)
}

// Announced records that one of the addresses in a Service's status is provisional no longer.
func (a *Allocator) Announced(key view.Key, addr netip.Addr) {
	if t := a.services[key]; t != nil && slices.Contains(t.Addresses, addr) && slices.Contains(t.decided.Provisional, addr) {
		t.decided.Provisional = slices.DeleteFunc(slices.Clone(t.decided.Provisional), func(p netip.Addr) bool { return p == addr })
	}
}

// Shun keeps an address for which another host answers from being chosen, and moves the Services that were given it
// by choice, unless it has been announced.
func (a *Allocator) Shun(addr netip.Addr, host view.MAC) {
	a.shunned[addr] = host
	for _, t := range a.holders[addr] {
		a.due[t] = struct{}{}
	}
}

// Pardon lets an address be chosen again.
func (a *Allocator) Pardon(addr netip.Addr) {
	delete(a.shunned, addr)
	a.retry = true
}

// Settle decides on every Service that is due, and returns their keys in the order of deciding: first what is held is
// kept, then requests for addresses are met, then the rest, each oldest first.
func (a *Allocator) Settle() []view.Key {
	var keys []view.Key
	seen := map[*tenant]bool{}
	for len(a.due) > 0 || a.retry {
		if a.retry {
			maps.Copy(a.due, a.waiting)
		}
		due := slices.SortedFunc(maps.Keys(a.due), oldestFirst)
		a.due, a.retry = map[*tenant]struct{}{}, false
		for _, t := range due {
			a.keep(t)
		}
		for _, pinned := range []bool{true, false} {
			for _, t := range due {
				if t.decided.Pinned != pinned {
					continue
				}
				a.fill(t)
				if !seen[t] {
					seen[t], keys = true, append(keys, t.Key)
				}
			}
		}
	}
	return keys
}

func oldestFirst(a, b *tenant) int {
	return cmp.Or(a.Created.Compare(b.Created), a.Key.Compare(b.Key))
}

// Assignment returns what Settle has decided for a Service.
func (a *Allocator) Assignment(key view.Key) Assignment {
	if t := a.services[key]; t != nil {
		return t.decided
	}
	return Assignment{}
}

// Holders returns the Services to which an address is assigned, oldest first.
func (a *Allocator) Holders(addr netip.Addr) []view.Key {
	var keys []view.Key
	for _, t := range a.holders[addr] {
		if slices.Contains(t.decided.Addresses, addr) {
			keys = append(keys, t.Key)
		}
	}
	return keys
}

// Held yields every address that is, or may come to be, in a Service's status.
func (a *Allocator) Held() iter.Seq[netip.Addr] { return maps.Keys(a.holders) }

func subset(part, whole []netip.Addr) bool {
	return !slices.ContainsFunc(part, func(addr netip.Addr) bool { return !slices.Contains(whole, addr) })
}
