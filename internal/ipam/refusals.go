package ipam

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which a Service has no address, besides config.InvalidRequest and placement.ReservedAddress.
const (
	NoPool                 reason.Reason = "NoPool"
	PoolNotFound           reason.Reason = "PoolNotFound"
	PoolBroken             reason.Reason = "PoolBroken"
	PoolInOtherNamespace   reason.Reason = "PoolInOtherNamespace"
	PoolExhausted          reason.Reason = "PoolExhausted"
	AutoAssignOff          reason.Reason = "AutoAssignOff"
	WrongFamily            reason.Reason = "WrongFamily"
	NotAdmitted            reason.Reason = "NotAdmitted"
	AddressNotInPool       reason.Reason = "AddressNotInPool"
	AddressHeld            reason.Reason = "AddressHeld"
	SharingKeyDiffers      reason.Reason = "SharingKeyDiffers"
	SharingPortClash       reason.Reason = "SharingPortClash"
	SharingPolicyDiffers   reason.Reason = "SharingPolicyDiffers"
	SharingSelectorDiffers reason.Reason = "SharingSelectorDiffers"
	TooFewClusterIPs       reason.Reason = "TooFewClusterIPs"
)

// The reasons of warnings, and those for which an address is only ever released.
const (
	Stranded          reason.Reason = "Stranded"
	RequestIgnored    reason.Reason = "RequestIgnored"
	FamilyMissing     reason.Reason = "FamilyMissing"
	NewRequest        reason.Reason = "NewRequest"
	AddressConflict   reason.Reason = "AddressConflict"
	ExternalIPNotHeld reason.Reason = "ExternalIPNotHeld"
)

// maxCauses is how many pools or hosts one message names.
const maxCauses = 4

// causeOrder orders the causes for which a pool gives a Service nothing. The pool that came nearest is most likely the
// one that the user had in mind.
var causeOrder = []reason.Reason{
	PoolExhausted, AutoAssignOff, PoolBroken, PoolInOtherNamespace, NotAdmitted, WrongFamily,
}

// whyNoPool says why no pool has an address of a family for a Service. No message counts addresses, or every
// allocation would rewrite every waiting Service.
func (a *Allocator) whyNoPool(s *serviceState, family view.Family) *reason.Why {
	if p := a.leasingPool(s); p != nil && family == view.IPv4 {
		return new(a.whyNoLease(p, s))
	}
	if wanted := s.request.Pool; wanted != "" {
		if a.byName[wanted] == nil {
			return a.poolNotFound(wanted)
		}
		return new(a.whyNothingFrom(a.byName[wanted], s, family))
	}
	causes := a.missingPools()
	var remote []reason.Why
	for _, p := range a.pools {
		if why := a.whyNothingFrom(p, s, family); p.AutoAssign || why.Reason != PoolExhausted {
			causes = append(causes, why)
		} else {
			remote = append(remote, reason.Why{
				Reason: AutoAssignOff,
				Detail: fmt.Sprintf("pool %q has autoAssign false, and no free %s address either", p.Name, family),
				Fix:    "add a pool that assigns addresses by itself",
			})
		}
	}
	slices.SortStableFunc(causes, func(a, b reason.Why) int {
		return cmp.Compare(slices.Index(causeOrder, a.Reason), slices.Index(causeOrder, b.Reason))
	})
	if len(causes) == 0 || causes[0].Reason == WrongFamily {
		causes = append(remote, causes...)
	}
	if len(causes) == 0 {
		return noPool()
	}
	why := causes[0]
	for _, other := range causes[1:min(len(causes), maxCauses)] {
		// Another family's pool explains nothing.
		if other.Reason != WrongFamily {
			why.Fix += ". Besides, " + other.Message()
		}
	}
	return &why
}

// whyNothingFrom says why one pool has nothing for a Service.
func (a *Allocator) whyNothingFrom(p *pool, s *serviceState, family view.Family) reason.Why {
	leases := family == view.IPv4 && p.LeaseLimit() > 0
	if !p.listsFamily(family) && !leases {
		if why := p.unresolved(family); why != nil {
			return *why
		}
		return reason.Why{
			Reason: WrongFamily,
			Detail: fmt.Sprintf("the Service needs an %s address, and pool %q has none", family, p.Name),
			Fix: fmt.Sprintf("add %s addresses to a pool, or change the Service's ipFamilies and ipFamilyPolicy",
				family),
		}
	}
	if why := p.admissionRefusal(s); why != nil {
		return *why
	}
	if a.find(p, family, s).IsValid() {
		return autoAssignOff(p)
	}
	if leases {
		return a.whyNoLease(p, s)
	}
	why := reason.Why{
		Reason: PoolExhausted,
		Detail: fmt.Sprintf("pool %q is exhausted: it has no free %s address", p.Name, family),
		Fix:    "add addresses to it, or delete a Service that holds one",
	}
	if len(p.spans[family]) == 0 {
		why.Detail = fmt.Sprintf("pool %q has no %s address of its own: all belong to pools that overlap it",
			p.Name, family)
		why.Fix = "remove the overlap"
	} else if unusable, conflicts := a.unusable(p, family); unusable != "" {
		why.Detail += " (" + unusable + ")"
		if conflicts {
			why.Fix += fmt.Sprintf(
				", or if a router answers for all of them by proxy ARP, annotate the pool with %s: \"false\"",
				v1alpha1.ConflictCheckAnnotation)
		}
	}
	if deleted := a.heldByDeleted(p, family); deleted != nil {
		why.Fix += ". Besides, " + deleted.Message()
	}
	return why
}

func autoAssignOff(p *pool) reason.Why {
	return reason.Why{
		Reason: AutoAssignOff,
		Detail: fmt.Sprintf("pool %q has free addresses, but autoAssign is false", p.Name),
		Fix:    fmt.Sprintf("annotate the Service with %s: %s", config.PoolAnnotation, p.Name),
	}
}

// heldByDeleted tells of an address of a pool that only a finalizer keeps from being free, if there is one.
func (a *Allocator) heldByDeleted(p *pool, family view.Family) *reason.Why {
	for _, holder := range slices.SortedFunc(maps.Keys(a.deleted), oldestFirst) {
		for _, addr := range holder.Addresses {
			if view.FamilyOf(addr) == family && a.poolOf(addr) == p && len(a.holders[addr]) == 1 {
				return new(keptByFinalizer(holder, addr))
			}
		}
	}
	return nil
}

// unusable describes the addresses of a pool that no Service holds and yet none can have, and reports whether other
// hosts answer for any.
func (a *Allocator) unusable(p *pool, family view.Family) (text string, conflicts bool) {
	var parts []string
	for _, span := range p.spans[family] {
		addr := a.held.nextAbsent(span.From())
		for ; span.Contains(addr) && len(parts) < maxCauses; addr = a.held.nextAbsent(addr.Next()) {
			switch withheld := a.withheld(p, addr); {
			case p.avoids(addr):
			case withheld != nil:
				parts = append(parts, withheld.Detail)
			case a.inConflict(p, addr):
				parts = append(parts, fmt.Sprintf("%s is in use by the host with MAC %s", addr, a.conflicts[addr]))
				conflicts = true
			case a.externalUser(p, addr, nil) != nil:
				user := a.externalUser(p, addr, nil)
				parts = append(parts, fmt.Sprintf("%s is in the externalIPs of Service %s", addr, user.Key))
			case len(a.waiters[addr]) > 0:
				parts = append(parts, fmt.Sprintf("%s is kept for a Service that asks for it", addr))
			}
		}
	}
	return strings.Join(parts, ", "), conflicts
}

func (a *Allocator) missingPools() []reason.Why {
	var causes []reason.Why
	for _, missing := range a.setting.Missing {
		causes = append(causes, missingPool(missing))
	}
	return causes
}

func missingPool(missing config.MissingPool) reason.Why {
	why := missing.Why
	if why.Reason = PoolBroken; missing.Why.Reason == config.OtherNamespace {
		why.Reason = PoolInOtherNamespace
	}
	if why.Fix == "" {
		why.Fix = "the Service waits for that"
	}
	return why
}

func noPool() *reason.Why {
	return &reason.Why{
		Reason: NoPool,
		Detail: "there is no pool to take an address from",
		Fix:    "create an IPAddressPool in the namespace that Fairlead runs in",
	}
}

func (a *Allocator) poolNotFound(name string) *reason.Why {
	for _, missing := range a.setting.Missing {
		if missing.Name == name {
			return new(missingPool(missing))
		}
	}
	why := &reason.Why{
		Reason: PoolNotFound,
		Detail: fmt.Sprintf("the Service asks for pool %s, which does not exist", document.Quote(name)),
		Fix:    "create it, or change the annotation " + config.PoolAnnotation,
	}
	var names []string
	for _, p := range a.pools {
		names = append(names, p.Name)
	}
	if near := document.Closest(name, names); near != "" {
		why.Fix = fmt.Sprintf("did you mean %q? If not, %s", near, why.Fix)
	}
	return why
}

func (a *Allocator) addressInNoPool(addr netip.Addr) *reason.Why {
	missing := a.missingPools()
	switch {
	case len(a.pools) == 0 && len(missing) == 0:
		return noPool()
	case len(a.pools) == 0:
		return &missing[0]
	}
	why := &reason.Why{
		Reason: AddressNotInPool,
		Detail: fmt.Sprintf("the Service asks for %s, which is in no pool", addr),
		Fix:    "add it to a pool, or ask for another address",
	}
	if len(missing) > 0 {
		why.Fix += ". Besides, " + missing[0].Message()
	}
	return why
}

func familiesDiffer(s *serviceState) *reason.Why {
	for _, addr := range s.request.Addresses {
		if family := view.FamilyOf(addr); !slices.Contains(s.Spec.Families, family) {
			return &reason.Why{
				Reason: WrongFamily,
				Detail: fmt.Sprintf("the Service asks for %s, but has no %s cluster IP", addr, family),
				Fix:    "change the request, or the Service's ipFamilies and ipFamilyPolicy",
			}
		}
	}
	return nil
}

func tooFewClusterIPs(s *serviceState) *reason.Why {
	if len(s.Spec.Families) == 0 {
		return &reason.Why{
			Reason: TooFewClusterIPs, Detail: "the Service has no cluster IP",
			Fix: "create it again without clusterIP: None",
		}
	}
	return &reason.Why{
		Reason: TooFewClusterIPs,
		Detail: "ipFamilyPolicy is RequireDualStack, but the Service has one cluster IP",
		Fix:    "use PreferDualStack, or give the cluster a Service range of each family",
	}
}
