package speaker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

const (
	// askAgainAfter is the time between tries to read the DaemonSet while the API server is away.
	askAgainAfter = 10 * time.Second
	// upgradeCheckTime bounds how long the addresses and routes of a node that is shutting down wait for the API
	// server's answer.
	upgradeCheckTime = 400 * time.Millisecond
)

// daemonSet tells a stopping speaker why it stops, by what has become of its DaemonSet since it started. In any doubt
// it is neither an upgrade nor an uninstall.
type daemonSet struct {
	client *kube.Client
	// pod is the speaker's own, or empty.
	pod string
	// first is nil if the speaker has never seen one.
	first atomic.Pointer[kube.SpeakerSet]
}

// start reads the DaemonSet as soon as the API server answers.
func (d *daemonSet) start(ctx context.Context) {
	for ; ctx.Err() == nil; kube.Sleep(ctx, askAgainAfter) {
		if set, err := d.client.SpeakerDaemonSet(ctx); err == nil {
			if set.UID != "" {
				d.first.Store(&set)
			}
			return
		}
	}
}

// upgraded reports whether this speaker is making way for one of a new pod template. SIGTERM alone may as well mean
// that the node is shutting down, also while a rollout is held up; but that does not delete the pod.
func (d *daemonSet) upgraded() bool {
	ctx, cancel := context.WithTimeout(context.Background(), upgradeCheckTime)
	defer cancel()
	first, now, known := d.compare(ctx)
	return known && now.UID == first.UID && now.Template != first.Template &&
		(d.pod == "" || !d.client.PodStays(ctx, d.pod))
}

// uninstalled reports whether it has gone. MetalLB's has the same name, so the UID counts.
func (d *daemonSet) uninstalled(ctx context.Context) bool {
	first, now, known := d.compare(ctx)
	return known && now.UID != first.UID
}

func (d *daemonSet) compare(ctx context.Context) (first, now kube.SpeakerSet, known bool) {
	if d.first.Load() == nil {
		return first, now, false
	}
	now, err := d.client.SpeakerDaemonSet(ctx)
	return *d.first.Load(), now, err == nil
}
