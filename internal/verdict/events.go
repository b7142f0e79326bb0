package verdict

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// These reasons of Events are MetalLB's, spelling included, because alerts and dashboards match on them.
const (
	ipAllocated            reason.Reason = "IPAllocated"
	clearAssignment        reason.Reason = "ClearAssignment"
	additionalAssignFailed reason.Reason = "AdditionalAssignFailed"
	allocationFailed       reason.Reason = "AllocationFailed"
	loadBalancerFailed     reason.Reason = "LoadBalancerFailed"
	deprecatedAnnotation   reason.Reason = "deprecatedAnnotation"
	announceFailed         reason.Reason = "announceFailed"
	notEnoughClusterIPs    reason.Reason = "not enough clusterips"
	noClusterIPsFamily     reason.Reason = "noclusterIPsIPFamily"
	noStatusFamily         reason.Reason = "nolbIPsIPFamily"
)

const legacyPrefix = "metallb.universe.tf/"

// Event is an Event on a Service, and a line in the log.
type Event struct {
	Warning bool
	reason.Why
}

// events tells what writing the verdict changes.
func (v Verdict) events() []Event {
	return slices.Concat(v.allocationEvents(), v.problemEvents(), v.outageEvents())
}

func (v Verdict) allocationEvents() []Event {
	var events []Event
	held, next := v.Record.Status.Addresses, v.Assignment
	if len(next.Released) > 0 && (len(held) > 2 || len(held) == 2 && held[0].Is4() == held[1].Is4()) {
		events = append(events, Event{
			true, reason.Why{Reason: noStatusFamily,
				Detail: "the status had more than one address of a family: " + ipam.List(held)},
		})
	}
	for _, why := range next.Released {
		e := Event{Why: reason.Why{Reason: clearAssignment, Detail: "released an address: " + why.Detail}}
		switch why.Reason {
		case ipam.AddressConflict, placement.ReservedAddress, ipam.LeaseEnded:
			e.Warning, e.Reason = true, why.Reason
		case ipam.PrefixChanged:
			e.Why = why
		}
		events = append(events, e)
	}
	added := slices.DeleteFunc(slices.Clone(next.Addresses), func(addr netip.Addr) bool {
		return slices.Contains(held, addr)
	})
	if len(added) == 0 {
		return events
	}
	pools := strings.ReplaceAll(next.Pool, ",", `" and pool "`)
	events = append(events, Event{
		Why: reason.Why{Reason: ipAllocated,
			Detail: fmt.Sprintf(`assigned %s from pool "%s"`, ipam.List(added), pools)},
	})
	for _, current := range []string{config.PoolAnnotation, config.AddressesAnnotation, config.SharingAnnotation} {
		legacy := legacyPrefix + path.Base(current)
		if _, used := v.Record.Spec.Annotations[legacy]; used {
			events = append(events, Event{true, reason.Why{
				Reason: deprecatedAnnotation,
				Detail: fmt.Sprintf("annotation %s has the old prefix", legacy),
				Fix:    fmt.Sprintf("its current name is %s, and Fairlead reads both", current),
			}})
		}
	}
	return events
}

// problemEvents tells of the problems that the stored condition does not mention, so that a restart repeats none.
func (v Verdict) problemEvents() []Event {
	problems := v.Warnings
	if !v.Ready {
		problems = append([]reason.Why{v.Why}, problems...)
	}
	var events []Event
	for i, why := range problems {
		if strings.Contains(v.Record.Status.Ready.Message, why.Message()) {
			continue
		}
		e := Event{true, why}
		switch {
		case why.Reason == ipam.TooFewClusterIPs && len(v.Record.Spec.Families) == 0:
			e.Reason = noClusterIPsFamily
		case why.Reason == ipam.TooFewClusterIPs:
			e.Reason = notEnoughClusterIPs
		case why.Reason == config.LeasePending:
			continue // Every Service of a dhcp pool passes through it.
		case i == 0 && v.Assignment.Refusal != nil:
			e.Reason = allocationFailed
		case why.Reason == ipam.RequestIgnored:
			e.Reason = loadBalancerFailed
		case why.Reason == ipam.FamilyMissing:
			e.Warning, e.Reason = false, additionalAssignFailed
		case why.Reason == placement.NoUsableLink:
			e.Reason = announceFailed
		case why.Reason == Announcing, why.Reason == placement.NoEndpoints,
			why.Reason == placement.NoSpeaker && len(v.Assignment.Provisional) > 0:
			// Most new Services pass through these.
			continue
		}
		events = append(events, e)
	}
	return events
}
