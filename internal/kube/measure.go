package kube

import "github.com/fairlead-lb/fairlead/internal/monitor/metrics"

// Measure adds the metrics of the connection. Any goroutine may call it.
func (c *Client) Measure(page *metrics.Page) {
	page.Add(metrics.APIReachable, metrics.Bool(!c.troubles.has(connection)))
	page.Add(metrics.Updates, float64(c.updates.Load()))
	page.Add(metrics.UpdateErrors, float64(c.troubles.failures.Load()))
}

// Measure adds the metrics of the configuration. Any goroutine may call it.
func (k *StateKeeper) Measure(page *metrics.Page) {
	k.mirror.mu.Lock()
	loaded, count := k.wanted != nil, k.errorCount
	k.mirror.mu.Unlock()
	page.Add(metrics.ConfigLoaded, metrics.Bool(loaded))
	page.Add(metrics.ConfigStale, metrics.Bool(count > 0))
	page.Add(metrics.ConfigErrors, float64(count))
}

// Depth returns the number of writes that wait.
func (q *Queue[K]) Depth() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

// Depth returns the number of Events that wait.
func (e *Events) Depth() int { return e.queue.Depth() }

// Depth returns the number of reports on Services that wait.
func (r *Reports) Depth() int { return r.statuses.Depth() }
