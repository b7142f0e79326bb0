package controller

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

func TestEventsTellOnlyWhatIsNew(t *testing.T) {
	why := func(r reason.Reason) reason.Why { return reason.Why{Reason: r, Detail: "it is " + string(r)} }
	addrs := []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	fresh := ipam.Assignment{Addresses: addrs, Provisional: addrs}
	moved := fresh
	moved.Released = []reason.Why{why(ipam.AddressConflict), why(ipam.NewRequest)}
	for want, v := range map[string]verdict{
		"[AllocationFailed!]":                            {Assignment: ipam.Assignment{Refusal: new(why(ipam.NoPool))}, why: why(ipam.NoPool)},
		"[IPAllocated]":                                  {Assignment: fresh, why: why(placement.NoSpeaker)},
		"[IPAllocated announceFailed!]":                  {Assignment: fresh, why: why(placement.NoUsableLink)},
		"[AddressConflict! ClearAssignment IPAllocated]": {Assignment: moved, why: why(Announcing)},
		"[LoadBalancerFailed! AdditionalAssignFailed]":   {ready: true, why: why(Announced), warnings: []reason.Why{why(ipam.RequestIgnored), why(ipam.FamilyMissing)}},
		"[NoSpeaker! Stranded!]":                         {why: why(placement.NoSpeaker), warnings: []reason.Why{why(ipam.Stranded)}},
	} {
		var got []string
		for _, e := range append(allocationEvents(&mirror.ServiceRecord{}, v), troubleEvents(&mirror.ServiceRecord{}, v)...) {
			got = append(got, string(e.Reason)+map[bool]string{true: "!"}[e.warning])
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
		if again := troubleEvents(&mirror.ServiceRecord{Status: v.status()}, v); len(again) > 0 {
			t.Errorf("once it is written, %s is told again: %v", want, again)
		}
	}
}
