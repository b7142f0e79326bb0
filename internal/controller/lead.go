package controller

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
)

const (
	// unreadableLimit is how long a leader may fail to list a resource before it yields. An outage of the whole API
	// server ends its term sooner.
	unreadableLimit = 10 * time.Second
	// successorLimit is how long a stopping controller waits for a pod that is to replace it. That one may never start.
	successorLimit = 15 * time.Second
	// exitLimit bounds the writes of a controller that stops for good. It is within the pod's grace period.
	exitLimit = 25 * time.Second
)

// Run is the controller. It returns when the context has ended and its Lease is released.
func Run(ctx context.Context, client *kube.Client, options Options) {
	var leading atomic.Bool
	options.Monitor.Always(func(page *metrics.Page) { page.Add(metrics.Leader, metrics.Bool(leading.Load())) })
	standBy := func(leader string) {
		options.Log.Info("standing by", "leader", leader)
		options.Monitor.MarkReady()
	}
	for ctx.Err() == nil {
		candidacy, yield := context.WithCancel(ctx)
		client.Lead(candidacy, standBy, func(ctx context.Context, term kube.Term) {
			options.Log.Info("leading")
			leading.Store(true)
			c := newController(client, term, options)
			go yieldIfUnreadable(ctx, c.mirror, yield)
			c.run(ctx)
			leading.Store(false)
			options.Log.Info("no longer leading")
		})
		yield()
		mirror.ForController(client, options.LBClass).RunUntilComplete(ctx)
	}
	exit(context.WithoutCancel(ctx), client, options)
}

// yieldIfUnreadable gives up the Lease of a leader that cannot follow the cluster, so that another replica may try.
func yieldIfUnreadable(ctx context.Context, m *mirror.Mirror, yield func()) {
	for readAt := time.Now(); kube.Sleep(ctx, tick); {
		if unreadable := m.Unreadable(); len(unreadable) == 0 {
			readAt = time.Now()
		} else if time.Since(readAt) > unreadableLimit {
			m.Client().Log.Warn("this controller gives up its Lease, until it can list everything",
				"failing", strings.Join(unreadable, ","))
			yield()
			return
		}
	}
}

// exit sees to it that no Service says Ready for good. A controller that is only being replaced writes nothing.
func exit(ctx context.Context, client *kube.Client, options Options) {
	ctx, cancel := context.WithTimeout(ctx, exitLimit)
	defer cancel()
	if isSucceeded(ctx, client, options.AllocationOnly) {
		return
	}
	count, err := publish.ReadinessUnknown(ctx, client, noController)
	if err != nil {
		options.Log.Warn("some Services may still say Ready; fairlead uninstall removes that", "error", err)
	} else if count > 0 {
		options.Log.Info("no controller follows, so the Services' readiness is now Unknown", "services", count)
	}
}

// isSucceeded reports whether another controller leads, or is about to, while speakers go on.
func isSucceeded(ctx context.Context, client *kube.Client, allocationOnly bool) bool {
	for began := time.Now(); time.Since(began) < successorLimit; {
		switch left := client.Remaining(ctx); {
		case left.Leader:
			return true
		case !left.Deployment || !left.Speaker && !allocationOnly:
			return false
		case !left.PodMissing:
			return true
		}
	}
	return false
}

var noController = reason.Why{
	Reason: verdict.NoController, Detail: "the controller has stopped, so nothing checks this Service",
	Fix: "start Fairlead again, or remove the rest with fairlead uninstall",
}
