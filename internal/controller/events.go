package controller

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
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

type event struct {
	warning bool
	reason.Why
}

// tell logs and records what a write has changed. It runs on a writer's goroutine.
func (c *controller) tell(old *mirror.ServiceRecord, v verdict) {
	about := publish.ServiceRef(old.Service)
	for _, e := range slices.Concat(allocationEvents(old, v), troubleEvents(old, v)) {
		log, record := c.Log.Info, c.events.Normal
		if e.warning {
			log, record = c.Log.Warn, c.events.Warning
		}
		log(e.Message(), "service", old.Key.String(), "reason", e.Reason)
		record(about, e.Why)
	}
}

func allocationEvents(old *mirror.ServiceRecord, v verdict) []event {
	var events []event
	if held := old.Status.Addresses; len(v.Released) > 0 && (len(held) > 2 || len(held) == 2 && held[0].Is4() == held[1].Is4()) {
		events = append(events, event{true, reason.Why{Reason: noStatusFamily, Detail: "the status had more than one address of a family: " + ipam.List(held)}})
	}
	for _, why := range v.Released {
		e := event{Why: reason.Why{Reason: clearAssignment, Detail: "released an address: " + why.Detail}}
		if why.Reason == ipam.AddressConflict || why.Reason == placement.ReservedAddress {
			e.warning, e.Reason = true, why.Reason
		}
		events = append(events, e)
	}
	added := slices.DeleteFunc(slices.Clone(v.Addresses), func(addr netip.Addr) bool { return slices.Contains(old.Status.Addresses, addr) })
	if len(added) == 0 {
		return events
	}
	pools := strings.ReplaceAll(v.Pool, ",", `" and pool "`)
	events = append(events, event{Why: reason.Why{Reason: ipAllocated, Detail: fmt.Sprintf(`assigned %s from pool "%s"`, ipam.List(added), pools)}})
	for _, current := range []string{config.PoolAnnotation, config.AddressesAnnotation, config.SharingAnnotation} {
		legacy := legacyPrefix + path.Base(current)
		if _, used := old.Spec.Annotations[legacy]; used {
			events = append(events, event{true, reason.Why{
				Reason: deprecatedAnnotation,
				Detail: fmt.Sprintf("annotation %s has the old prefix", legacy),
				Fix:    fmt.Sprintf("its current name is %s, and Fairlead reads both", current),
			}})
		}
	}
	return events
}

// troubleEvents tells of what the condition did not say before, so a restart repeats nothing.
func troubleEvents(old *mirror.ServiceRecord, v verdict) []event {
	troubles := v.warnings
	if !v.ready {
		troubles = append([]reason.Why{v.why}, troubles...)
	}
	var events []event
	for i, why := range troubles {
		if strings.Contains(old.Status.Ready.Message, why.Message()) {
			continue
		}
		e := event{true, why}
		switch {
		case why.Reason == ipam.TooFewClusterIPs && len(old.Spec.Families) == 0:
			e.Reason = noClusterIPsFamily
		case why.Reason == ipam.TooFewClusterIPs:
			e.Reason = notEnoughClusterIPs
		case i == 0 && v.Refusal != nil:
			e.Reason = allocationFailed
		case why.Reason == ipam.RequestIgnored:
			e.Reason = loadBalancerFailed
		case why.Reason == ipam.FamilyMissing:
			e.warning, e.Reason = false, additionalAssignFailed
		case why.Reason == placement.NoUsableLink:
			e.Reason = announceFailed
		case why.Reason == Announcing, why.Reason == placement.NoEndpoints, why.Reason == placement.NoSpeaker && len(v.Provisional) > 0:
			// Most new Services pass through these.
			continue
		}
		events = append(events, e)
	}
	return events
}
