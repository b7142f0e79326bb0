// Package speaker is the role that runs on every node. Its one goroutine carries what Kubernetes says to the layer 2
// election and to BGP, carries the election's frames to and from the wire, and reports what came of it.
package speaker

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/internal/bgp"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Options are a speaker's settings.
type Options struct {
	Election election.Options
	LBClass  string
	// IgnoreExcludeLabel lets the node announce although it is labelled as excluded from load balancers.
	IgnoreExcludeLabel bool
	// Monitor is marked ready once the speaker has taken back its addresses.
	Monitor *monitor.Monitor
}

const (
	// Slow reports are brought up to date this often, which also bounds the writes that a fight over one can cause.
	housekeepingInterval = 500 * time.Millisecond
	// A stopping speaker goes on answering for this long after it has marked its Lease, until others stand in.
	linger = 500 * time.Millisecond
	// A pass over all addresses gives way to the wire this often, so that probes keep their pace.
	workSlice = 5 * time.Millisecond
)

type speaker struct {
	options Options
	node    string
	log     *slog.Logger

	mirror  *mirror.Mirror
	reports *publish.Reports
	events  *publish.Events
	state   *publish.State
	wire    *layer2.Wire
	router  *bgp.Router

	host
	// cluster is nil until the mirror is complete, and machine until the other speakers can know this one's links.
	cluster  *placement.Cluster
	machine  *election.Machine
	rankings rankings

	services  map[view.Key]*service
	addresses map[netip.Addr]*address
	// pending are the addresses whose plans are out of date.
	pending map[netip.Addr]struct{}
	// changed are the Services with news to report; unchecked are those whose reports may have been tampered with.
	changed, unchecked map[view.Key]struct{}
	displaced          []election.Displacement
	standing           standing
	failovers          failovers
	routing, ready     bool
}

// Run is a speaker's whole life. It returns when the context ends, or if the host's interfaces cannot be watched.
func Run(ctx context.Context, client *kube.Client, log *slog.Logger, options Options) error {
	node := options.Election.Node
	m := mirror.ForSpeaker(client, options.LBClass, node)
	reports := publish.NewReports(m, node)
	s := &speaker{
		options: options, node: node, log: log,
		mirror: m, reports: reports, events: publish.NewEvents(m, node, reports.Backlogged),
		state: publish.NewSpeakerState(m, node), failovers: newFailovers(),
		wire: layer2.NewWire(log), router: bgp.New(node, log),
		services: map[view.Key]*service{}, addresses: map[netip.Addr]*address{}, pending: map[netip.Addr]struct{}{},
		changed: map[view.Key]struct{}{}, unchecked: map[view.Key]struct{}{},
	}
	defer s.wire.Close()
	options.Monitor.Register(s.failovers.outages)
	lease := publish.NewLease(m, node, options.Election.LeaseDuration)
	interfaces := make(chan []layer2.Interface)

	group, ctx := errgroup.WithContext(ctx)
	for _, task := range []func(context.Context){m.Run, s.reports.Run, s.events.Run, s.state.Run} {
		group.Go(func() error { task(ctx); return nil })
	}
	group.Go(func() error { return s.router.Run(ctx) })
	group.Go(func() error { return layer2.WatchInterfaces(ctx, log, interfaces) })
	group.Go(func() error { s.loop(ctx, interfaces); return nil })
	group.Go(func() error {
		lease.Run(ctx)
		if err := lease.Stop(ctx); err != nil {
			log.Warn("could not mark the Lease, so other nodes will take 2 s to stand in", "error", err)
		}
		time.Sleep(linger)
		return nil
	})
	return group.Wait()
}

func (s *speaker) loop(ctx context.Context, interfaces <-chan []layer2.Interface) {
	select {
	case s.interfaces = <-interfaces:
	case <-ctx.Done():
		return
	}
	housekeeping, wake := time.NewTicker(housekeepingInterval), time.NewTimer(0)
	defer housekeeping.Stop()
	s.options.Monitor.Beat()
	defer s.options.Monitor.Rest()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.mirror.Changed():
			s.readMirror()
		case s.interfaces = <-interfaces:
			if s.cluster != nil && s.refreshLinks() {
				s.rebuildCluster()
			}
		case h := <-s.wire.Frames():
			s.hear(h)
		case h := <-s.wire.Echoes():
			s.hear(h)
		case <-s.router.Changed():
			s.reportStanding()
		case <-housekeeping.C:
			s.options.Monitor.Beat()
			s.keepHouse()
		case scrape := <-s.options.Monitor.Scrapes():
			scrape <- s.measure()
		case <-wake.C:
		}
		if next := s.step(); next.IsZero() {
			wake.Stop()
		} else {
			wake.Reset(time.Until(next))
		}
	}
}

// step does what the last event calls for, and returns when there is more to do.
func (s *speaker) step() time.Time {
	if s.machine == nil {
		return time.Time{}
	}
	s.planPending(time.Now().Add(workSlice))
	// Replies that have arrived must count before probes are judged.
	for range len(s.wire.Echoes()) {
		s.hear(<-s.wire.Echoes())
	}
	for range len(s.wire.Frames()) {
		s.hear(<-s.wire.Frames())
	}
	s.act(s.machine.Tick(time.Now()))
	s.reportChanged()
	// Only now, so that a Service has its new owner's report before it loses the old one's.
	for _, d := range s.displaced {
		s.displace(d)
	}
	s.displaced = nil
	if len(s.pending) > 0 {
		return time.Now()
	}
	if !s.routing {
		s.routing = true
		s.router.Start()
	}
	if !s.ready && s.machine.Settled() {
		s.ready = true
		s.options.Monitor.MarkReady()
		s.log.Info("ready", "node", s.node)
	}
	return s.machine.Wake()
}

func (s *speaker) hear(h layer2.Heard) {
	if s.machine != nil {
		s.machine.Hear(time.Now(), h.Link, h.Frame)
	}
}

// act carries out the election's decisions, the wire's first.
func (s *speaker) act(actions election.Actions) {
	for _, e := range actions.Entries {
		s.wire.Set(e.Address, e.Link, e.MAC)
	}
	for _, t := range actions.Send {
		s.wire.Send(t.Link, t.Frame)
	}
	for _, change := range actions.Changes {
		s.noteOwnership(change)
	}
	s.displaced = append(s.displaced, actions.Displaced...)
}

func (s *speaker) keepHouse() {
	if s.cluster == nil {
		return
	}
	if s.machine != nil {
		s.machine.SetAPI(time.Now(), s.mirror.Reachable())
	}
	if len(s.linkErrors) > 0 && s.refreshLinks() {
		s.rebuildCluster()
	}
	// Until then a report from before a restart is the best that is known.
	if s.ready && len(s.pending) == 0 {
		maps.Copy(s.unchecked, s.changed)
		// A map that once held every address would stay that large, and that slow to walk.
		s.changed, s.unchecked, s.pending = s.unchecked, map[view.Key]struct{}{}, map[netip.Addr]struct{}{}
	}
	s.reportStanding()
}
