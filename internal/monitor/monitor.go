// Package monitor shows a role to the outside: its health to the kubelet, its metrics to Prometheus, and its profiles
// to a developer. Nothing that goes wrong here stops the role.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

const (
	// stuckAfter is how long a main loop may go without calling Beat. A sound one calls it twice a second.
	stuckAfter = 20 * time.Second
	// readingTimeout is half of Prometheus's default timeout, so that it receives the error of a failed scrape.
	readingTimeout = 5 * time.Second
)

// Reading adds series to a page. It runs on the scrape's goroutine, so it may read only copies and atomics.
type Reading func(*metrics.Page)

// Monitor passes a role's health and metrics from its main loop to the HTTP servers.
type Monitor struct {
	registry *prometheus.Registry
	scrapes  chan chan<- Reading
	ready    atomic.Bool
	// beat is nil while there is no loop, as in a controller that stands by.
	beat atomic.Pointer[time.Time]

	mu     sync.Mutex
	always []Reading
}

// New returns a Monitor that has only the metrics of the Go runtime and the process.
func New() *Monitor {
	m := &Monitor{registry: prometheus.NewRegistry(), scrapes: make(chan chan<- Reading)}
	m.Register(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Register adds collectors.
func (m *Monitor) Register(all ...prometheus.Collector) { m.registry.MustRegister(all...) }

// Always adds a reading that needs no loop.
func (m *Monitor) Always(reading Reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.always = append(m.always, reading)
}

// MarkReady says that the role has started up.
func (m *Monitor) MarkReady() { m.ready.Store(true) }

// Beat is the main loop's heartbeat. From the first until Rest, the loop must call it often, and answer Scrapes.
func (m *Monitor) Beat() { m.beat.Store(new(time.Now())) }

// Rest says that the loop has ended.
func (m *Monitor) Rest() { m.beat.Store(nil) }

// Scrapes delivers, for each scrape, a channel that takes the loop's reading without blocking.
func (m *Monitor) Scrapes() <-chan chan<- Reading { return m.scrapes }

func (m *Monitor) alive() error {
	if beat := m.beat.Load(); beat != nil && time.Since(*beat) > stuckAfter {
		return fmt.Errorf("the main loop has been stuck for %s; SIGQUIT prints where",
			time.Since(*beat).Round(time.Second))
	}
	return nil
}

func (m *Monitor) serving() error {
	if !m.ready.Load() {
		return errors.New("not ready: the log says what it is waiting for")
	}
	return m.alive()
}

func (m *Monitor) probes() http.Handler {
	mux := http.NewServeMux()
	for path, check := range map[string]func() error{"/healthz": m.alive, "/readyz": m.serving} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			if err := check(); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "ok")
		})
	}
	return mux
}

func (m *Monitor) scrape(w http.ResponseWriter, r *http.Request) {
	readings, err := m.readings(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	families, err := m.registry.Gather()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return
		}
	}
	page := metrics.NewPage(w)
	for _, reading := range readings {
		reading(page)
	}
	_ = page.Flush() // fails only if the scraper has gone
}

func (m *Monitor) readings(ctx context.Context) ([]Reading, error) {
	m.mu.Lock()
	readings := append([]Reading(nil), m.always...)
	m.mu.Unlock()
	if m.beat.Load() == nil {
		return readings, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readingTimeout)
	defer cancel()
	reply := make(chan Reading, 1)
	select {
	case m.scrapes <- reply:
		select {
		case reading := <-reply:
			return append(readings, reading), nil
		case <-ctx.Done():
		}
	case <-ctx.Done():
	}
	return nil, fmt.Errorf("the main loop did not answer within %s", readingTimeout)
}
