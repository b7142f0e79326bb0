package layer2

import (
	"net/netip"
	"sync/atomic"

	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

// counts are the frame counters of one address. They last for as long as this node answers for it.
type counts struct{ requests, responses, gratuitous atomic.Uint64 }

// Measure adds the wire's metrics. Any goroutine may call it.
func (w *Wire) Measure(page *metrics.Page) {
	add := func(metric *metrics.Metric, counter func(*counts) *atomic.Uint64) {
		w.table.Range(func(addr, line any) bool {
			if c := line.(entry).counts; c != nil {
				page.Add(metric, float64(counter(c).Load()), addr.(netip.Addr).String())
			}
			return true
		})
	}
	add(metrics.Requests, func(c *counts) *atomic.Uint64 { return &c.requests })
	add(metrics.Responses, func(c *counts) *atomic.Uint64 { return &c.responses })
	add(metrics.Gratuitous, func(c *counts) *atomic.Uint64 { return &c.gratuitous })
	page.Add(metrics.Dropped, float64(w.dropped.Load()))
}
