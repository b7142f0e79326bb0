// Package controller is the controller's loop: it passes what the mirror sees to package verdict, and writes what that
// decides on each Service and each configuration object.
//
// One goroutine owns the state, which lasts for one term as the leader. It queues writes and never waits for one: the
// mirror shows the outcome, like any other change.
package controller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/settings"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Sixteen writes in flight keep an API server busy without crowding out its other clients.
	serviceWorkers    = 16
	backgroundWorkers = 4
	// tick is how often delayed writes are looked at again, and the most often that a pool's counts are written.
	tick = 500 * time.Millisecond
)

// Options are the controller's settings.
type Options struct {
	LBClass view.Class
	// AllocationOnly is true in an install without speakers, in which something else announces every pool.
	AllocationOnly bool
	verdict.Options
	Log *slog.Logger
	// Monitor is marked ready once this replica leads and has read the cluster, or has found that another leads.
	Monitor *monitor.Monitor
}

type controller struct {
	Options
	client *kube.Client
	term   kube.Term
	mirror *mirror.Mirror
	events *publish.Events
	state  *publish.State
	// history stores what this controller has seen, and histories follows what all writers have stored.
	history   *publish.History
	histories *mirror.HistoryWatch
	// assignments are the writes that change a Service's addresses. conditions, the others, give way to them.
	assignments, conditions *kube.Queue[view.Key]
	// background has the writes that no traffic waits for.
	background *kube.Queue[config.Ref]

	settings      *settings.Settings
	evaluator     *verdict.Evaluator
	planner       *verdict.Planner
	staleSpeakers verdict.StaleSpeakers
	seen          history.Log
	past          past
	configState
}

// newController starts from nothing, and from lists made after the Lease was won, so that no stale view of who holds
// what can give an address out twice.
func newController(client *kube.Client, term kube.Term, options Options) *controller {
	m := mirror.ForController(client, options.LBClass)
	inForce := settings.ForController(m, client.Log, options.AllocationOnly)
	assignments, conditions := kube.NewQueue[view.Key](serviceWorkers), kube.NewQueue[view.Key](serviceWorkers)
	backlogged := func() bool { return assignments.Backlogged() || conditions.Backlogged() }
	return &controller{
		Options: options, client: client, term: term,
		mirror:  m,
		state:   publish.NewControllerState(m, term),
		history: publish.NewControllerHistory(client, term), histories: mirror.NewHistoryWatch(client),
		events:      publish.NewEvents(m, "", backlogged),
		assignments: assignments, conditions: conditions.Behind(assignments.Backlogged),
		background: kube.NewQueue[config.Ref](backgroundWorkers),
		settings:   inForce,
		evaluator:  verdict.NewEvaluator(source{m, inForce}, options.Options),
		planner:    verdict.NewPlanner(),
	}
}

func (c *controller) run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for _, task := range []func(context.Context){
		c.mirror.Run, c.events.Run, c.assignments.Run, c.conditions.Run, c.background.Run, c.state.Run,
		c.history.Run, c.histories.Run,
	} {
		tasks.Go(func() { task(ctx) })
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	c.Monitor.Beat()
	defer c.Monitor.Rest()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.mirror.Changed():
			c.reconcile(c.mirror.Drain(), time.Now())
			c.Monitor.MarkReady()
		case scrape := <-c.Monitor.Scrapes():
			scrape <- c.measure()
		case now := <-ticker.C:
			c.Monitor.Beat()
			if c.mirror.ReportsBacklogged() {
				c.planner.ReportsBacklogged(now)
			}
			if c.evaluator.Cluster() != nil {
				c.reconcile(mirror.Changes{Services: append(c.planner.Due(now), c.keepHistory(now)...)}, now)
				c.clearStaleSpeakers(now)
			}
		}
	}
}

// reconcile takes in what has changed, and queues whatever writes that calls for.
func (c *controller) reconcile(changes mirror.Changes, now time.Time) {
	changes.Config = c.updateSettings(changes, now)
	clusterChanged := changes.Config || changes.Nodes
	verdicts, gone := c.evaluator.Update(
		verdict.Changes{Cluster: clusterChanged, Services: changes.Services, Namespaces: changes.Namespaces}, now)
	for _, key := range gone {
		c.planner.Forget(key)
		c.seen.EndOutage(key, now)
	}
	for _, v := range verdicts {
		v.LastOutage = c.past.lastOutages[v.Record.Key]
		write := c.planner.Plan(v, now)
		if c.noteReadiness(v, now); write != nil {
			c.writeService(write)
		}
	}

	reported := changes.Services
	if clusterChanged {
		reported = c.mirror.Reported()
	}
	for _, key := range reported {
		c.sweep(key)
	}

	if clusterChanged || changes.ConfigStatus || len(changes.Services)+len(verdicts) > 0 {
		c.publishDue = true
	}
	if c.publishDue && (changes.Config || now.Sub(c.published) >= tick) {
		c.publishConfig(now)
	}
	c.state.Update(changes, c.settings.Loaded())
}

func (c *controller) inBackground(about config.Ref, write kube.Write) {
	c.background.Put(about, c.fenced(write))
}

// fenced keeps a leader that was stalled from writing over its successor.
func (c *controller) fenced(write kube.Write) kube.Write {
	return func(ctx context.Context) error {
		if err := c.term.Check(); err != nil {
			return err
		}
		return write(ctx)
	}
}
