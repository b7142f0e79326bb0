package mirror

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOneLookAtALease(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		// These say how long ago the Lease was written, by the API server's note and by its holder's.
		server, holder time.Duration
		lapsed         bool
	}{
		"renewed":                          {time.Second, time.Second, false},
		"renewed by a slow clock":          {time.Second, time.Hour, false},
		"renewed on Kubernetes 1.24":       {time.Hour, time.Second, false},
		"left":                             {time.Minute, time.Minute, true},
		"left by a holder of a fast clock": {time.Minute, -time.Hour, true},
	} {
		lease := &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			LeaseDurationSeconds: new(int32(12)), RenewTime: &metav1.MicroTime{Time: now.Add(-c.holder)},
		}}
		lease.ManagedFields = []metav1.ManagedFieldsEntry{{Time: &metav1.Time{Time: now.Add(-c.server)}}}
		if got := lapsedAt(lease, now); got != c.lapsed {
			t.Errorf("%s: lapsed is %t", name, got)
		}
	}
}
