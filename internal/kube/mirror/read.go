package mirror

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// clockGrain allows for two times that are each cut to whole seconds, and for a renewal that is on its way.
const clockGrain = 2 * time.Second

// reader lists one of a mirror's resources.
type reader struct {
	resource string
	read     func(context.Context) error
}

// Reading is one look at all that the controller decides from.
type Reading struct {
	// Mirror has yet to be drained. It must not be run.
	Mirror *Mirror
	// Unread has the error of each resource that could not be listed, and so is empty in the mirror.
	Unread map[string]error
	// Leader is the controller whose Lease is in date, or empty.
	Leader string
}

// Read lists everything once, as the controller of an install would. One goroutine at a time may call it.
func Read(ctx context.Context, api *kube.Inspector, namespace, lbClass string) Reading {
	client := api.In(namespace)
	r := Reading{Mirror: ForController(client, lbClass), Unread: map[string]error{}}
	var mu sync.Mutex
	var reads sync.WaitGroup
	var leases []coordinationv1.Lease
	var listed time.Time
	allLeases := reader{kube.LeasesResource, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		defer cancel()
		began := time.Now()
		list, err := client.Builtin.Leases(namespace).List(ctx, metav1.ListOptions{})
		if err == nil {
			leases, listed = list.Items, api.Now().Add(-time.Since(began))
		}
		return err
	}}
	for _, each := range append(r.Mirror.readers, allLeases) {
		reads.Go(func() {
			if err := each.read(ctx); err != nil {
				mu.Lock()
				defer mu.Unlock()
				r.Unread[each.resource] = err
			}
		})
	}
	reads.Wait()
	for i := range leases {
		lease := &leases[i]
		holder, lapsed := ptr.Deref(lease.Spec.HolderIdentity, ""), lapsedAt(lease, listed)
		if lease.Name == kube.LeaderLease && !lapsed {
			r.Leader = holder
		} else if clock := r.Mirror.leases[holder]; clock != nil && lease.Name == kube.LeaseName(holder) {
			clock.expired = lapsed
		}
	}
	return r
}

// lapsedAt reports whether a Lease has run out. A role watches it for that long to know. One look has to go by when the
// API server saw it written, since the holder's own clock may be wrong. But Kubernetes 1.24 notes that time only when
// the set of fields changes, so a renewal counts too if the holder dated it close to now.
func lapsedAt(lease *coordinationv1.Lease, now time.Time) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second + clockGrain
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && now.Sub(entry.Time.Time) <= duration {
			return false
		}
	}
	return lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time).Abs() > duration
}
