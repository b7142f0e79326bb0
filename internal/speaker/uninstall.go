package speaker

import (
	"context"
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// askAgainAfter is the time between tries to read the DaemonSet while the API server is away.
const askAgainAfter = 10 * time.Second

// awaitUninstall returns when the context has ended, and reports whether the DaemonSet that was there before has gone.
// MetalLB's has the same name, so the UID counts. A speaker that has never seen one cannot tell, and says no.
func awaitUninstall(ctx context.Context, client *kube.Client) bool {
	before, err := client.SpeakerDaemonSet(ctx)
	for err != nil && ctx.Err() == nil {
		kube.Sleep(ctx, askAgainAfter)
		before, err = client.SpeakerDaemonSet(ctx)
	}
	if <-ctx.Done(); before == "" {
		return false
	}
	after, err := client.SpeakerDaemonSet(context.WithoutCancel(ctx))
	return err == nil && after != before
}
