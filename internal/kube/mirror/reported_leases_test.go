package mirror

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

func TestLeasesThatASpeakerStoredOpenWhole(t *testing.T) {
	granted := time.Date(2026, 12, 1, 8, 0, 0, 123456789, time.UTC)
	want := []v1alpha1.DHCPLease{{
		Namespace: "shop", Service: "web", Pool: "lan", MAC: "02:00:00:00:00:07", Created: granted,
		DHCPState: v1alpha1.DHCPState{
			Address: netip.MustParseAddr("10.77.0.51"), Server: netip.MustParseAddr("10.77.0.1"),
			Granted: granted, Expires: granted.Add(time.Hour), Revision: 1,
			Problem: v1alpha1.Note{Reason: "LeaseExpiring", Message: "no answer"},
		},
	}}
	annotated := &v1alpha1.Speaker{}
	annotated.Annotations = map[string]string{"fairlead.io/details": `{"handOver":true,"dhcp":true,"dhcpLeases":[{
		"namespace":"shop","service":"web","pool":"lan","mac":"02:00:00:00:00:07",
		"created":"2026-12-01T08:00:00.123456789Z","address":"10.77.0.51","server":"10.77.0.1",
		"granted":"2026-12-01T08:00:00.123456789Z","expires":"2026-12-01T09:00:00.123456789Z","revision":1,
		"problem":{"reason":"LeaseExpiring","message":"no answer"}}]}`}
	typed := &v1alpha1.Speaker{Status: v1alpha1.SpeakerStatus{DHCPLeases: want}}
	for name, speaker := range map[string]*v1alpha1.Speaker{"in the annotation": annotated, "in the status": typed} {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(speaker.DeepCopy())
		if err != nil {
			t.Fatal(err)
		}
		var read v1alpha1.Speaker
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &read); err != nil {
			t.Fatal(err)
		}
		if got := reportedLeases(&read); !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
