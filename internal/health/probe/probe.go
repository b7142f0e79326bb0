// Package probe makes the tests that package health asks for, and looks at this machine for it. Tests need NET_RAW and
// no more.
package probe

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
)

// Prober works in the background.
type Prober struct {
	log *slog.Logger
	// untranslated reads the kernel's record of packets that nothing translated.
	untranslated func() map[netip.Addr]time.Time

	tests   chan health.Test
	results chan health.Result
	hosts   chan health.Host
	stopped chan struct{}
}

// New returns a Prober that does nothing until it is Run.
func New(log *slog.Logger, untranslated func() map[netip.Addr]time.Time) *Prober {
	return &Prober{
		log: log, untranslated: untranslated, tests: make(chan health.Test), results: make(chan health.Result),
		hosts: make(chan health.Host), stopped: make(chan struct{}),
	}
}

// Start starts a test, and does not wait for it.
func (p *Prober) Start(test health.Test) {
	select {
	case p.tests <- test:
	case <-p.stopped:
	}
}

// Results delivers one result for each test.
func (p *Prober) Results() <-chan health.Result { return p.results }

// Hosts delivers what each look at this machine has shown.
func (p *Prober) Hosts() <-chan health.Host { return p.hosts }

// Run makes the tests, until the context ends.
func (p *Prober) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	defer close(p.stopped)
	for {
		select {
		case <-ctx.Done():
			return
		case test := <-p.tests:
			tasks.Go(func() {
				reply, err := run(ctx, test)
				if reply != health.Accepted {
					p.log.Debug("a test was not accepted", "to", test.To, "through", test.Through, "reply", reply,
						"error", err)
				}
				select {
				case p.results <- health.Result{ID: test.ID, Reply: reply, Err: err}:
				case <-ctx.Done():
				}
			})
		}
	}
}
