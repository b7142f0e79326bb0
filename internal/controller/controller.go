// Package controller is the controller's loop. It gives Services addresses, and it alone tells users how things stand:
// on each Service, from placement and the speakers' reports, and on each configuration object.
//
// One goroutine owns the state, which lasts for one term as the leader. It works out what each changed object should
// say and queues a write if that differs from what it does say. It never waits for a write: the mirror shows the
// outcome, like any other change.
package controller

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Sixteen writes in flight keep an API server busy without crowding out its other clients.
	serviceWorkers = 16
	choreWorkers   = 4
	// tick is the pace of all that waits for time to pass, and the most often that a pool's counts are written.
	tick = 500 * time.Millisecond
)

// Options are the controller's settings.
type Options struct {
	// LBClass is the loadBalancerClass to serve, or empty for Services that have none.
	LBClass string
	// RenumberStranded moves a Service whose pool no longer allows its address, as MetalLB does.
	RenumberStranded bool
	Log              *slog.Logger
	// Monitor is marked ready once this replica leads and has read the cluster, or has found that another leads.
	Monitor *monitor.Monitor
}

// Run is the controller. It returns when the context has ended and its Lease is released.
func Run(ctx context.Context, client *kube.Client, options Options) {
	var leading atomic.Bool
	options.Monitor.Always(func(page *metrics.Page) { page.Add(metrics.Leader, metrics.Bool(leading.Load())) })
	standBy := func(leader string) {
		options.Log.Info("standing by", "leader", leader)
		options.Monitor.MarkReady()
	}
	client.Lead(ctx, standBy, func(ctx context.Context, term kube.Term) {
		options.Log.Info("leading")
		leading.Store(true)
		newController(client, term, options).run(ctx)
		leading.Store(false)
		options.Log.Info("no longer leading")
	})
}

type controller struct {
	Options
	client *kube.Client
	term   kube.Term
	mirror *mirror.Mirror
	events *publish.Events
	state  *publish.State
	// assignments are the writes that change a Service's addresses. conditions, the others, give way to them.
	assignments, conditions *kube.Queue[view.Key]
	// chores are the writes that no traffic waits for.
	chores *kube.Queue[config.Ref]

	allocator *ipam.Allocator
	cluster   *placement.Cluster
	services  map[view.Key]*service
	// doubted are the Services whose condition is being left as it is for a moment, and since when.
	doubted map[view.Key]time.Time
	// surgedAt is when the speakers' reports were last seen to be held up.
	surgedAt time.Time
	// yielded are the Services whose addresses are being left to another writer, and until when.
	yielded map[view.Key]time.Time
	conflicts
	publisher
}

type service struct {
	record *mirror.ServiceRecord
	// known is false until the mirror has the Service's Namespace, whose labels may decide on its pool.
	known bool
	// intent is what the record's status will be once the queued write, if any, is done.
	intent mirror.ServiceStatus
	// tries are the addresses that the Service has had to give up, by the host that answered for them.
	tries map[view.MAC][]netip.Addr
	fight fight
}

// newController starts from nothing, and from lists made after the Lease was won, so that no stale view of who holds
// what can give an address out twice.
func newController(client *kube.Client, term kube.Term, options Options) *controller {
	m := mirror.ForController(client, options.LBClass)
	assignments, conditions := kube.NewQueue[view.Key](serviceWorkers), kube.NewQueue[view.Key](serviceWorkers)
	return &controller{
		Options: options, client: client, term: term,
		mirror:      m,
		state:       publish.NewControllerState(m, term),
		events:      publish.NewEvents(m, "", func() bool { return assignments.Backlogged() || conditions.Backlogged() }),
		assignments: assignments, conditions: conditions.Behind(assignments.Backlogged),
		chores:    kube.NewQueue[config.Ref](choreWorkers),
		allocator: ipam.New(),
		services:  map[view.Key]*service{},
		doubted:   map[view.Key]time.Time{},
		yielded:   map[view.Key]time.Time{},
		conflicts: conflicts{shunnedUntil: map[netip.Addr]time.Time{}},
	}
}

func (c *controller) run(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for _, task := range []func(context.Context){c.mirror.Run, c.events.Run, c.assignments.Run, c.conditions.Run, c.chores.Run, c.state.Run} {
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
			changes := c.mirror.Drain()
			c.converge(changes, time.Now())
			c.state.Update(changes)
			c.Monitor.MarkReady()
		case scrape := <-c.Monitor.Scrapes():
			scrape <- c.measure()
		case now := <-ticker.C:
			c.Monitor.Beat()
			if c.mirror.ReportsBacklogged() {
				c.surgedAt = now
			}
			if c.cluster != nil {
				c.converge(mirror.Changes{Services: append(c.doubtsDue(now), c.yieldsDue(now)...)}, now)
			}
		}
	}
}

// converge takes in what has changed, and queues whatever writes that calls for.
func (c *controller) converge(changes mirror.Changes, now time.Time) {
	decided, touched := c.decide(changes, now)
	reported := changes.Services
	if changes.Config || changes.Nodes {
		reported = c.mirror.Reported()
	}
	for _, key := range reported {
		c.sweep(key)
	}
	c.report(decided, touched, now)

	if changes.Config || changes.Nodes || changes.ConfigStatus || len(changes.Services)+len(decided) > 0 {
		c.publishDue = true
	}
	if c.publishDue && (changes.Config || now.Sub(c.published) >= tick) {
		c.publish(now)
	}
}

// decide brings the allocation up to date, and writes nothing. It returns the Services that it decided on, and the
// addresses that the changed ones had.
func (c *controller) decide(changes mirror.Changes, now time.Time) (decided []view.Key, touched map[netip.Addr]bool) {
	if changes.Config || changes.Nodes {
		c.cluster = placement.NewCluster(c.mirror.Config(), c.mirror.Nodes())
		c.allocator.Configure(ipam.Setting{
			Config: c.cluster.Config, Missing: c.mirror.Loaded().MissingPools,
			Reserved: c.cluster.Reserved(), RenumberStranded: c.RenumberStranded,
		})
		c.readConflicts()
	}
	// Whoever shares an address with a changed Service may be announced differently now.
	touched = map[netip.Addr]bool{}
	for _, key := range slices.Concat(changes.Services, c.servicesIn(changes.Namespaces)) {
		for _, addr := range c.allocator.Assignment(key).Addresses {
			touched[addr] = true
		}
		c.observe(key)
	}
	c.pardon(now)
	decided = c.allocator.Decide()
	c.shun(now)
	return append(decided, c.allocator.Decide()...), touched
}

func (c *controller) servicesIn(namespaces []string) []view.Key {
	if len(namespaces) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(c.services)), func(key view.Key) bool {
		_, changed := slices.BinarySearch(namespaces, key.Namespace)
		return !changed
	})
}

// observe passes a Service, as the mirror now has it, on to the allocator.
func (c *controller) observe(key view.Key) {
	record, s := c.mirror.Record(key), c.services[key]
	if record == nil {
		c.allocator.Forget(key)
		delete(c.services, key)
		delete(c.doubted, key)
		return
	}
	if s == nil || s.record.Service == nil || record.Service == nil || s.record.Service.UID != record.Service.UID {
		s = &service{}
		c.services[key] = s
		delete(c.doubted, key)
	}
	if s.record == nil || s.record.Version != record.Version {
		s.record, s.intent = record, record.Status
	}
	observed := ipam.Service{Spec: record.Spec, Version: record.Version, Pool: record.Status.Pool, Renumber: record.Status.ToRenumber()}
	observed.NamespaceLabels, s.known = c.mirror.NamespaceLabels(key.Namespace)
	if record.Service != nil && s.known {
		observed.Service = *record.Service
	} else {
		observed.Service, observed.Unmanaged = view.Service{Key: key, Addresses: record.Status.Addresses}, true
	}
	c.allocator.Observe(observed)
	// An address that was announced while no controller ran is in service too, and must not be renumbered.
	for _, status := range c.mirror.L2Statuses(key) {
		for _, addr := range status.Addresses {
			c.allocator.Announced(key, addr)
		}
	}
}

// sweep deletes the reports on a Service that speakers which have gone have left behind. A node without a Speaker may
// still be running MetalLB, whose reports are not ours to delete.
func (c *controller) sweep(key view.Key) {
	abandoned := func(name string) bool {
		node := c.cluster.Node(name)
		return node == nil || node.Speaker != nil && node.Lease == view.LeaseGone
	}
	for _, status := range c.mirror.L2Statuses(key) {
		if abandoned(status.Node) {
			c.chore(config.Ref{Kind: "ServiceL2Status", Name: status.Name}, func(ctx context.Context) error {
				return publish.DeleteL2Status(ctx, c.client, status)
			})
		}
	}
	for _, status := range c.mirror.BGPStatuses(key) {
		if abandoned(status.Node) {
			c.chore(config.Ref{Kind: "ServiceBGPStatus", Name: status.Name}, func(ctx context.Context) error {
				return publish.DeleteBGPStatus(ctx, c.client, status)
			})
		}
	}
}

func (c *controller) chore(about config.Ref, write kube.Write) {
	c.chores.Put(about, c.fenced(write))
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
