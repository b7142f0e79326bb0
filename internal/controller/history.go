package controller

import (
	"context"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// shortestToldOutage is the shortest that gets an Event, and a line in the condition. The history has the others.
	shortestToldOutage = 5 * time.Second
	// keptDeparted is how many History objects are kept of nodes that have left the cluster, as autoscaled ones do.
	keptDeparted = 16
)

// past is what the controller makes of all writers' histories.
type past struct {
	objects     []v1alpha1.History
	lastOutages map[view.Key]verdict.Outage
	darkTimes   map[view.Key]darkTime
}

// darkTime is a Service's counter of dark seconds.
type darkTime struct {
	// recorded is what the history last added up to. That falls as old entries go, and total never does.
	recorded, total float64
}

// update takes in the objects, and returns the Services that have another last outage than before.
func (p *past) update(objects []v1alpha1.History, now time.Time, isDark func(view.Key) bool) (changed []view.Key) {
	before := p.lastOutages
	p.objects, p.lastOutages = objects, map[view.Key]verdict.Outage{}
	for _, e := range history.Merge(objects, now, isDark) {
		if !e.Ongoing && e.End().Sub(e.Time) >= shortestToldOutage {
			why := reason.Why{Reason: reason.Reason(e.Reason), Detail: e.Message}
			p.lastOutages[e.Key()] = verdict.Outage{Start: e.Time, End: e.End(), Why: why}
		}
	}
	for key, outage := range p.lastOutages {
		if !outage.End.Equal(before[key].End) {
			changed = append(changed, key)
		}
	}
	slices.SortFunc(changed, view.Key.Compare)
	return changed
}

// count brings the Services' counters of dark seconds up to date, and drops those of any others.
func (p *past) count(services []view.Key, now time.Time, isDark func(view.Key) bool) {
	before, sums := p.darkTimes, history.DarkSeconds(history.Merge(p.objects, now, isDark))
	p.darkTimes = map[view.Key]darkTime{}
	for _, key := range services {
		if total := before[key].total + max(sums[key]-before[key].recorded, 0); total > 0 {
			p.darkTimes[key] = darkTime{sums[key], total}
		}
	}
}

// departed returns the objects of nodes that have left the cluster, but for those with the latest entries.
func (p *past) departed(exists func(node string) bool) []v1alpha1.History {
	objects := slices.DeleteFunc(slices.Clone(p.objects), func(h v1alpha1.History) bool {
		return h.Node == "" || exists(h.Node)
	})
	latest := func(h v1alpha1.History) time.Time {
		if len(h.Entries) == 0 {
			return time.Time{}
		}
		return h.Entries[len(h.Entries)-1].Time.Time
	}
	slices.SortStableFunc(objects, func(a, b v1alpha1.History) int { return latest(b).Compare(latest(a)) })
	return objects[min(len(objects), keptDeparted):]
}

// noteReadiness begins or ends a Service's outage by its verdict. Only one that was last known to be Ready can go dark.
// Any other has never been served by Fairlead, as while MetalLB still serves it, or has its outage in the log already.
func (c *controller) noteReadiness(v verdict.Verdict, now time.Time) {
	key, stored, was := v.Record.Key, v.Record.Service, v.Record.Status.Ready
	switch {
	case stored == nil || v.Ready:
		c.seen.EndOutage(key, now)
	case c.planner.Undecided(key):
	case was.True || was.Reason == string(noController.Reason):
		c.seen.Dark(key, stored.Addresses, v.Why, now)
	}
}

// keepHistory stores the controller's own entries and takes in everyone's. It returns the Services that need a new
// verdict for that.
func (c *controller) keepHistory(now time.Time) []view.Key {
	c.seen.Save(c.history, now, c.planner.NotReady)
	objects, changed := c.histories.Drain()
	if !changed {
		return nil
	}
	due := c.past.update(objects, now, c.planner.NotReady)
	for _, h := range c.past.departed(func(node string) bool { return c.evaluator.Cluster().Node(node) != nil }) {
		c.inBackground(config.Ref{Kind: "History", Name: h.Name}, func(ctx context.Context) error {
			return c.client.Delete(ctx, kube.Histories, h.Name, string(h.UID))
		})
	}
	return due
}
