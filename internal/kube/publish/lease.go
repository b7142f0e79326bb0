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
	// stoppingDuration is how long others stand in for a speaker that was told to stop: enough to replace a pod.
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

// NewLease makes the writer of a node's Lease.
func NewLease(m *mirror.Mirror, node string, duration time.Duration) *Lease {
	return &Lease{m, node, duration}
}

// Run renews the Lease until the context ends.
func (l *Lease) Run(ctx context.Context) {
	interval := min(l.duration/3, kube.LongestRenewal)
	for {
		wait := interval
		failed := l.renew(ctx, kube.LongestRenewal, l.duration, nil) != nil
		if failed {
			wait = min(interval, renewalRetry)
		}
		l.mirror.SetRenewalFails(failed)
		if !kube.Sleep(ctx, wait) {
			return
		}
	}
}

// Stop marks the Lease as that of a speaker that is expected back, and extends it. Call it after Run has returned. It
// takes at most a second, and works even if the context has ended.
func (l *Lease) Stop(ctx context.Context) error {
	mark := map[string]string{v1alpha1.StoppingAnnotation: "true"}
	return l.renew(context.WithoutCancel(ctx), stopTimeout, max(stoppingDuration, l.duration), mark)
}

func (l *Lease) renew(ctx context.Context, timeout, duration time.Duration, annotations map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resource := coordinationv1.SchemeGroupVersion.WithResource("leases")
	return l.mirror.Client().Apply(ctx, resource, &coordinationv1.Lease{
		TypeMeta: metav1.TypeMeta{APIVersion: resource.GroupVersion().String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{
			Name:            kube.LeaseName(l.node),
			Labels:          map[string]string{v1alpha1.SpeakerLeaseLabel: "true"},
			Annotations:     annotations,
			OwnerReferences: l.mirror.OwnedBy(l.node),
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &l.node,
			LeaseDurationSeconds: new(int32((duration + time.Second - 1) / time.Second)),
			RenewTime:            new(metav1.NowMicro()),
		},
	})
}
