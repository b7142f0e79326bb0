package publish

import (
	"context"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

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
	// The first renewal waits this long for the Node to be listed, so that a new Lease has its owner from the start.
	nodeWait, nodePoll = 2 * time.Second, 20 * time.Millisecond
	// listFailureLimit is how long a starting speaker may fail to list a resource, while the API server takes its
	// renewals, before it gives up its Lease. A server that has just started refuses some lists for a moment.
	listFailureLimit = 5 * time.Second
	// releasedDuration is the shortest that a Lease can have.
	releasedDuration = time.Second
)

// Lease keeps a speaker's Lease, by which the controller and the other speakers count it as running.
type Lease struct {
	mirror   *mirror.Mirror
	node     string
	duration time.Duration
	object   nodeObject
	// released is true while the Lease is given up.
	released bool
}

// NewLease makes the writer of a node's Lease.
func NewLease(m *mirror.Mirror, node string, duration time.Duration) *Lease {
	object := nodeObject{client: m.Client(), resource: coordinationv1.SchemeGroupVersion.WithResource("leases")}
	return &Lease{mirror: m, node: node, duration: duration, object: object}
}

// Run renews the Lease until the context ends.
func (l *Lease) Run(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, nodePoll, nodeWait, true, func(context.Context) (bool, error) {
		return l.mirror.OwnedBy(l.node) != nil, nil
	})
	interval := min(l.duration/3, kube.LongestRenewal)
	// failingSince is when lists began to fail while renewals succeeded.
	failingSince := time.Now()
	for delay := time.Duration(0); kube.Sleep(ctx, delay); {
		failed := l.renew(ctx, kube.LongestRenewal, l.duration, nil) != nil
		l.mirror.SetRenewalFails(failed)
		complete, failing := l.mirror.Progress()
		if failed || len(failing) == 0 {
			failingSince = time.Now()
		} else if time.Since(failingSince) > listFailureLimit {
			l.release(ctx, failing)
		}
		if delay = interval; failed || !complete {
			delay = min(interval, renewalRetry)
		}
	}
}

// release gives up the Lease until the mirror is complete. A speaker announces nothing before that, and one that
// counted as running would keep its addresses from the other nodes.
func (l *Lease) release(ctx context.Context, failing []string) {
	log := l.mirror.Client().Log
	log.Warn("this speaker announces nothing, and gives up its Lease, until it can list everything",
		"failing", strings.Join(failing, ","))
	// If this write fails, the Lease runs out a little later.
	_ = l.renew(ctx, kube.LongestRenewal, releasedDuration, nil)
	l.released = true
	for kube.Sleep(ctx, renewalRetry) {
		if complete, _ := l.mirror.Progress(); complete {
			l.released = false
			return
		}
	}
}

// Stop marks the Lease as that of a speaker that is expected back, and extends it. Call it after Run has returned. It
// takes at most a second, and works even if the context has ended.
func (l *Lease) Stop(ctx context.Context, upgrade bool) error {
	if l.released {
		return nil
	}
	mark := map[string]string{v1alpha1.StoppingAnnotation: "true"}
	if upgrade {
		mark[v1alpha1.StoppingAnnotation] = v1alpha1.StoppingForUpgrade
	}
	return l.renew(context.WithoutCancel(ctx), stopTimeout, max(stoppingDuration, l.duration), mark)
}

func (l *Lease) renew(ctx context.Context, timeout, duration time.Duration, annotations map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := l.object.apply(ctx, &coordinationv1.Lease{
		TypeMeta: metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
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
	return err
}
