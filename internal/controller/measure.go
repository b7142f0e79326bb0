package controller

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

type poolUse struct {
	name   string
	v4, v6 ipam.Usage
}

func size(u ipam.Usage) float64 { return float64(u.Assigned) + float64(u.Available) }

// measure takes the counts for a scrape. Formatting them is left to the scrape's goroutine.
func (c *controller) measure() monitor.Reading {
	type condition struct {
		ready  bool
		reason string
	}
	// This series is always there, so that a cluster without Services shows 0 rather than nothing.
	byCondition, byPool := map[condition]int{{true, string(verdict.Announced)}: 0}, map[string]int{}
	ready := map[view.Key]bool{}
	for key, status := range c.planner.Statuses() {
		ready[key] = status.Ready.True
		byCondition[condition{status.Ready.True, status.Ready.Reason}]++
		for pool := range strings.SplitSeq(status.Pool, ",") {
			byPool[pool]++
		}
	}
	services := slices.Collect(maps.Keys(ready))
	c.past.count(services, time.Now(), c.planner.NotReady)
	darkTimes := c.past.darkTimes
	var pools []poolUse
	if cluster, usage := c.evaluator.Cluster(), c.evaluator.Allocator().Usage; cluster != nil {
		for _, pool := range cluster.Config.Pools {
			pools = append(pools, poolUse{pool.Name, usage(pool.Name, view.IPv4), usage(pool.Name, view.IPv6)})
		}
	}

	return func(page *metrics.Page) {
		c.state.Measure(page)
		page.Add(metrics.QueueDepth, float64(c.assignments.Depth()+c.conditions.Depth()), "services")
		page.Add(metrics.QueueDepth, float64(c.background.Depth()), "chores")
		page.Add(metrics.QueueDepth, float64(c.events.Depth()), "events")
		for condition, count := range byCondition {
			page.Add(metrics.Services, float64(count), strconv.FormatBool(condition.ready), condition.reason)
		}
		for _, key := range services {
			page.Add(metrics.ServiceReady, metrics.Bool(ready[key]), key.String())
		}
		for _, key := range services {
			page.Add(metrics.ServiceDark, darkTimes[key].total, key.String())
		}
		add := func(metric *metrics.Metric, value func(poolUse) float64) {
			for _, pool := range pools {
				page.Add(metric, value(pool), pool.name)
			}
		}
		add(metrics.Addresses, func(p poolUse) float64 { return size(p.v4) + size(p.v6) })
		add(metrics.AddressesInUse, func(p poolUse) float64 { return float64(p.v4.Assigned + p.v6.Assigned) })
		add(metrics.IPv4, func(p poolUse) float64 { return size(p.v4) })
		add(metrics.IPv4InUse, func(p poolUse) float64 { return float64(p.v4.Assigned) })
		add(metrics.IPv6, func(p poolUse) float64 { return size(p.v6) })
		add(metrics.IPv6InUse, func(p poolUse) float64 { return float64(p.v6.Assigned) })
		add(metrics.PoolServices, func(p poolUse) float64 { return float64(byPool[p.name]) })
	}
}
