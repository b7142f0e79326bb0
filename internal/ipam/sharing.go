package ipam

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// terms are what decides with whom a Service can share an address.
type terms struct {
	key string
	// inNamespace is true if the key holds only among the Services of one namespace.
	inNamespace bool
	ports       []view.Port
	local       bool
	// selector matters only under the Local policy.
	selector map[string]string
}

func termsOf(service Service, request config.Request) terms {
	if request.SharingKey == "" || service.Unmanaged {
		return terms{}
	}
	t := terms{
		key: request.SharingKey, inNamespace: request.SharesInNamespace, ports: service.Spec.Ports,
		local: service.Local,
	}
	if t.local {
		t.selector = service.Spec.Selector
	}
	return t
}

// sharingRefusal returns why a Service cannot have an address beside its other holders, or nil.
func (x *claimIndex) sharingRefusal(s *serviceState, addr netip.Addr) *reason.Why {
	for _, other := range x.holders[addr] {
		if other == s {
			continue
		}
		switch why := cannotShare(s, other, addr); {
		case why == nil:
		case len(other.Spec.Finalizers) > 0:
			return new(keptByFinalizer(other, addr))
		default:
			return why
		}
	}
	return nil
}

// cannotShare returns why two Services cannot share an address, or nil. It never quotes the other Service's sharing
// key, since knowing the key is enough to join the address.
func cannotShare(s, other *serviceState, addr netip.Addr) *reason.Why {
	held := func(cause reason.Reason, but, fix string) *reason.Why {
		return &reason.Why{
			Reason: cause, Detail: fmt.Sprintf("%s is held by Service %s%s", addr, other.Key, but), Fix: fix,
		}
	}
	ours, theirs := s.terms, other.terms
	const sameKey = "ask for another address or, to share it, give both the same " + config.SharingAnnotation +
		" annotation"
	switch {
	case other.Unmanaged:
		return held(AddressHeld, ", which Fairlead does not serve", "ask for another address")
	case ours.key == "" && theirs.key == "":
		return held(AddressHeld, "", sameKey)
	case ours.key == "":
		return held(SharingKeyDiffers, ", and this Service has no sharing key", sameKey)
	case theirs.key == "":
		return held(SharingKeyDiffers, ", which has no sharing key", sameKey)
	case ours.key != theirs.key:
		return held(SharingKeyDiffers, ", which has another sharing key", sameKey)
	case (ours.inNamespace || theirs.inNamespace) && s.Key.Namespace != other.Key.Namespace:
		return held(SharingKeyDiffers,
			", and the sharing annotation of another load balancer holds only within a namespace", sameKey)
	}
	for _, port := range ours.ports {
		if slices.Contains(theirs.ports, port) {
			return held(SharingPortClash, fmt.Sprintf(", which also uses port %s/%d", port.Protocol, port.Number),
				"use another port or another address")
		}
	}
	switch {
	case ours.local != theirs.local:
		return held(SharingPolicyDiffers, ", which has another externalTrafficPolicy",
			"give both the same policy, or use another address")
	case ours.local && s.Key.Namespace != other.Key.Namespace && !maps.Equal(ours.selector, theirs.selector):
		return held(SharingSelectorDiffers,
			", which has the Local policy too, with another selector and in another namespace",
			"use the Cluster policy for both, or move them into one namespace")
	}
	return nil
}

// keptByFinalizer is the refusal for an address whose holder has been deleted, and has yet to go.
func keptByFinalizer(holder *serviceState, addr netip.Addr) reason.Why {
	return reason.Why{
		Reason: AddressHeld,
		Detail: fmt.Sprintf("%s is held by Service %s, which is deleted but kept by the finalizer %s",
			addr, holder.Key, strings.Join(holder.Spec.Finalizers, " and ")),
		Fix: fmt.Sprintf("if the program that set it has gone, remove it: "+
			`kubectl -n %s patch service %s --type=merge -p '{"metadata":{"finalizers":null}}'`,
			holder.Key.Namespace, holder.Key.Name),
	}
}

// findShared returns an address that is held under a Service's sharing key and that it can join, or the zero Addr.
func (a *Allocator) findShared(s *serviceState, family view.Family) netip.Addr {
	if s.terms.key == "" {
		return netip.Addr{}
	}
	isNeighbour := func(other *serviceState) bool { return other.Key.Namespace == s.Key.Namespace }
	for _, p := range a.pools {
		if s.request.Pool != "" && s.request.Pool != p.Name || p.admissionRefusal(s) != nil {
			continue
		}
		for _, span := range p.spans[family] {
			addr := a.nextShared(span, span.From(), s.terms)
			for ; addr.IsValid(); addr = a.nextShared(span, addr.Next(), s.terms) {
				// A key as common as "shared" must not put a Service on another team's hand-picked address.
				meant := p.AutoAssign || s.request.Pool != "" || slices.ContainsFunc(a.holders[addr], isNeighbour)
				if meant && a.mayChoose(p, addr, s) && a.sharingRefusal(s, addr) == nil {
					return addr
				}
			}
		}
	}
	return netip.Addr{}
}
