package verdict

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestEventsTellOnlyWhatIsNew(t *testing.T) {
	why := func(r reason.Reason) reason.Why { return reason.Why{Reason: r, Detail: "it is " + string(r)} }
	addrs := []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	fresh := ipam.Assignment{Addresses: addrs, Provisional: addrs}
	moved := fresh
	moved.Released = []reason.Why{why(ipam.AddressConflict), why(ipam.NewRequest)}
	refused := ipam.Assignment{Refusal: new(why(ipam.NoPool))}
	for want, v := range map[string]Verdict{
		"[AllocationFailed!]":                            {Assignment: refused, Why: why(ipam.NoPool)},
		"[IPAllocated]":                                  {Assignment: fresh, Why: why(placement.NoSpeaker)},
		"[IPAllocated announceFailed!]":                  {Assignment: fresh, Why: why(placement.NoUsableLink)},
		"[AddressConflict! ClearAssignment IPAllocated]": {Assignment: moved, Why: why(Announcing)},
		"[LoadBalancerFailed! AdditionalAssignFailed]": {
			Ready: true, Why: why(Announced), Warnings: []reason.Why{why(ipam.RequestIgnored), why(ipam.FamilyMissing)},
		},
		"[NoSpeaker! Stranded!]": {Why: why(placement.NoSpeaker), Warnings: []reason.Why{why(ipam.Stranded)}},
	} {
		v.Record = &view.ServiceRecord{}
		var got []string
		for _, e := range v.events() {
			got = append(got, string(e.Reason)+map[bool]string{true: "!"}[e.Warning])
		}
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
		v.Record.Status = v.Status()
		if again := v.problemEvents(); len(again) > 0 {
			t.Errorf("once it is written, %s is told again: %v", want, again)
		}
	}
}
