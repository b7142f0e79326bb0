// Package forwarding finds out what package liveness needs to know of kube-proxy: whether it is healthy on this node,
// and whether a TCP connection to a Service gets through this node or another. It needs NET_RAW and no more.
package forwarding

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// A path is silent after this many attempts, which take 0.8 s. Each may reach another endpoint, and crosses the LAN
	// up to four times: under 20% loss, all of them fail in one test of twenty million.
	attemptsPerPath = 32
	attemptInterval = 25 * time.Millisecond
	// Silence in a test with no control accuses no other node, and may last for good, so that test gets fewer.
	attemptsWithoutControl = 8
)

// Checker runs tests and checks kube-proxy, in the background.
type Checker struct {
	log       *slog.Logger
	tests     chan liveness.Test
	results   chan liveness.Result
	kubeProxy chan bool
	stopped   chan struct{}
}

// NewChecker returns a Checker that does nothing until it is Run.
func NewChecker(log *slog.Logger) *Checker {
	return &Checker{
		log: log, tests: make(chan liveness.Test), results: make(chan liveness.Result), kubeProxy: make(chan bool),
		stopped: make(chan struct{}),
	}
}

// Start starts a test, and does not wait for it.
func (c *Checker) Start(test liveness.Test) {
	select {
	case c.tests <- test:
	case <-c.stopped:
	}
}

// Results delivers one result for each test.
func (c *Checker) Results() <-chan liveness.Result { return c.results }

// KubeProxy delivers whether kube-proxy is healthy, at the start and on each change.
func (c *Checker) KubeProxy() <-chan bool { return c.kubeProxy }

// Run works until the context ends.
func (c *Checker) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer close(c.stopped)
	tasks.Go(func() { watchKubeProxy(ctx, kubeProxyHealth, c.kubeProxy) })
	for {
		select {
		case <-ctx.Done():
			return
		case test := <-c.tests:
			tasks.Go(func() {
				select {
				case c.results <- c.run(ctx, test):
				case <-ctx.Done():
				}
			})
		}
	}
}

func (c *Checker) run(ctx context.Context, test liveness.Test) liveness.Result {
	result := liveness.Result{Test: test}
	result.Tested, result.Err = try(ctx, test, test.Paths[0])
	if result.Err == nil && result.Tested != liveness.Accepted && len(test.Paths) > 1 {
		result.Control, result.Err = try(ctx, test, test.Paths[1])
	}
	c.log.Debug("tested forwarding", "targets", test.Targets, "paths", test.Paths, "tested", result.Tested,
		"control", result.Control, "error", result.Err)
	return result
}

// try returns the best reply to attempts to connect along one path. It ends at the first that is accepted.
func try(ctx context.Context, test liveness.Test, path view.MAC) (liveness.Reply, error) {
	attempt := func(ctx context.Context, target liveness.Target) (liveness.Reply, error) {
		if path == liveness.ThisNode {
			return dial(ctx, test.Link, target.To)
		}
		return sendSYN(ctx, test.Link, path, target)
	}
	limit := attemptsPerPath
	if path != liveness.ThisNode && len(test.Paths) == 1 {
		limit = attemptsWithoutControl
	}
	ctx, cancel := context.WithCancel(ctx)
	attempts, ctx := errgroup.WithContext(ctx)
	replies := make(chan liveness.Reply, attemptsPerPath)
	best := liveness.Silence
	// The attempts are counted, not timed, so that a stalled speaker accuses nobody.
	for i := 0; i < limit && best != liveness.Accepted && ctx.Err() == nil; i++ {
		attempts.Go(func() error {
			reply, err := attempt(ctx, test.Targets[i%len(test.Targets)])
			replies <- reply
			return err
		})
		for time.Sleep(attemptInterval); len(replies) > 0; {
			best = max(best, <-replies)
		}
	}
	cancel()
	return best, attempts.Wait()
}
