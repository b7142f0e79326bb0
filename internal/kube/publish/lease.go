package publish

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
)

const (
	// stoppingDuration is how long others stand in for a speaker that was told to stop: enough for a pod to be replaced.
	stoppingDuration = 60 * time.Second
	// stopTimeout leaves a stopping speaker time to exit within a grace period of 2 s.
	stopTimeout  = time.Second
	renewalRetry = 500 * time.Millisecond
)

// Lease keeps a speaker's Lease.
type Lease struct {
	mirror   *mirror.Mirror
	node     string
	duration time.Duration
}

// NewLease makes a keeper for a node's Lease.
func NewLease(m *mirror.Mirror, node string, duration time.Duration) *Lease {
	return &Lease{m, node, duration}
}

// Run renews the Lease until the context ends.
func (k *Lease) Run(ctx context.Context) {
	interval := min(k.duration/3, kube.LongestRenewal)
	for {
		wait := interval
		failed := k.renew(ctx, kube.LongestRenewal, k.duration, nil) != nil
		if failed {
			wait = min(interval, renewalRetry)
		}
		k.mirror.SetRenewalFails(failed)
		if !kube.Sleep(ctx, wait) {
			return
		}
	}
}

// Stop marks the Lease as that of a speaker that is expected back, and extends it. Call it after Run has returned. It
// takes at most a second, and works even if the context has ended.
func (k *Lease) Stop(ctx context.Context) error {
	mark := map[string]string{v1alpha1.StoppingAnnotation: "true"}
	return k.renew(context.WithoutCancel(ctx), stopTimeout, max(stoppingDuration, k.duration), mark)
}

func (k *Lease) renew(ctx context.Context, timeout, duration time.Duration, annotations map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resource := coordinationv1.SchemeGroupVersion.WithResource("leases")
	return k.mirror.Client().Apply(ctx, resource, &coordinationv1.Lease{
		TypeMeta: metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{
			Name:            kube.LeaseName(k.node),
			Labels:          map[string]string{v1alpha1.SpeakerLeaseLabel: "true"},
			Annotations:     annotations,
			OwnerReferences: k.mirror.OwnedBy(k.node),
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &k.node,
			LeaseDurationSeconds: new(int32((duration + time.Second - 1) / time.Second)),
			RenewTime:            new(metav1.NowMicro()),
		},
	})
}
