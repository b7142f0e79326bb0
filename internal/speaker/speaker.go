// Package speaker is the role that runs on every node. Its one goroutine carries what Kubernetes says to the layer 2
// election and to BGP, carries the election's frames to and from the wire, and reports what came of it.
// The decisions are those of the packages placement, election, handover and bgp.
package speaker

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/internal/bgp"
	"github.com/fairlead-lb/fairlead/internal/dhcp/socket"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/layer2"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/layer2/forwarding"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/netfilter"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/settings"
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
	// refreshInterval is the time between checks of the reports. It bounds the writes that a rival writer can cause.
	refreshInterval = 500 * time.Millisecond
	// linger is how long a stopping speaker goes on answering after it has marked its Lease, so that others stand in.
	linger = 500 * time.Millisecond
	// A pass over all addresses plans for workSlice and then rests, so that probes keep their pace and answers find a
	// free core.
	workSlice, workRest = 250 * time.Microsecond, time.Millisecond
)

type speaker struct {
	options Options
	node    string
	log     *slog.Logger
	seams

	host
	// cluster is nil until the mirror is complete, and machine until the other speakers can know this one's links.
	cluster  *placement.Cluster
	machine  *election.Machine
	rankings rankings

	handOvers *handover.Tracker
	// handOverOff is nil while the nftables rules are in force.
	handOverOff *reason.Why

	services  map[view.Key]*service
	addresses map[netip.Addr]*address
	// pending are the addresses whose plans are out of date.
	pending map[netip.Addr]struct{}
	// changed are the Services with news to report; unchecked are those whose reports someone else may have changed.
	changed, unchecked map[view.Key]struct{}
	// displaced are the other nodes' reports that are yet to be deleted.
	displaced []election.Displacement
	problems  problems
	leasing   leasing
	failovers failovers
	// routerStarted is true once every address has had its first plan, and ready once the election has settled too.
	routerStarted, ready bool
}

func newSpeaker(options Options, log *slog.Logger, seams seams) *speaker {
	return &speaker{
		options: options, node: options.Election.Node, log: log, seams: seams, failovers: newFailovers(),
		services: map[view.Key]*service{}, addresses: map[netip.Addr]*address{}, pending: map[netip.Addr]struct{}{},
		changed: map[view.Key]struct{}{}, unchecked: map[view.Key]struct{}{},
		handOvers: handover.New(options.Election.Node, seams.table.Inherited()), handOverOff: seams.table.Unavailable(),
	}
}

// Run runs a speaker. It returns when the context ends, or if the host's interfaces cannot be watched.
func Run(ctx context.Context, client *kube.Client, log *slog.Logger, options Options) error {
	if err := shortenTimeSlices(); err != nil {
		log.Debug("could not shorten the time slices", "error", err)
	}
	node := options.Election.Node
	m := mirror.ForSpeaker(client, options.LBClass, node)
	reports, state := publish.NewReports(m, node), publish.NewSpeakerState(m, node)
	events := publish.NewEvents(m, node, reports.Backlogged)
	lease := publish.NewLease(m, node, options.Election.LeaseDuration)
	wire, router, table := layer2.NewWire(log), bgp.New(node, log), netfilter.Open(log, options.LBClass)
	defer wire.Close()
	sockets := socket.New(log)
	defer sockets.Close()
	checker := forwarding.NewChecker(log)
	s := newSpeaker(options, log, seams{
		mirror: m, reports: reports, events: events, state: state, wire: wire, router: router, table: table,
		checker: checker, dhcp: sockets, settings: settings.ForSpeaker(m, client.Log),
	})
	options.Monitor.Register(s.failovers.outages)
	interfaces := make(chan []layer2.Interface)

	group, ctx := errgroup.WithContext(ctx)
	for _, task := range []func(context.Context){m.Run, reports.Run, events.Run, state.Run, table.Run, checker.Run} {
		group.Go(func() error { task(ctx); return nil })
	}
	group.Go(func() error { return router.Run(ctx) })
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
	refresh, wake := time.NewTicker(refreshInterval), time.NewTimer(0)
	defer refresh.Stop()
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
		case result := <-s.checker.Results():
			s.machine.SetResult(time.Now(), result)
		case s.kubeProxyHealthy = <-s.checker.KubeProxy():
		case <-s.router.Changed():
			s.reportSpeaker()
		case <-refresh.C:
			s.options.Monitor.Beat()
			s.refresh()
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
	for _, h := range s.wire.Echoes() {
		s.hear(h)
	}
	for range len(s.wire.Frames()) {
		s.hear(<-s.wire.Frames())
	}
	s.act(s.machine.Tick(time.Now()))
	s.reportChanged()
	// Deletions follow the reports, so that a Service has its new owner's report before it loses the old one's.
	for _, d := range s.displaced {
		s.displace(d)
	}
	s.displaced = nil
	if len(s.pending) > 0 {
		return time.Now().Add(workRest)
	}
	if !s.routerStarted {
		s.routerStarted = true
		s.router.Start()
	}
	if !s.ready && s.machine.Settled() {
		s.ready = true
		s.table.Prune()
		s.options.Monitor.MarkReady()
		s.log.Info("ready", "node", s.node)
	}
	return s.nextWake()
}

func (s *speaker) hear(h layer2.Heard) {
	if s.machine != nil {
		now := time.Now()
		s.hearForHandOver(now, h)
		s.machine.Hear(now, h.Link, h.Frame)
	}
}

// act carries out the election's decisions, those for the wire first.
func (s *speaker) act(actions election.Actions) {
	s.handOver(actions)
	for _, e := range actions.Entries {
		s.wire.Set(e.Address, e.Link, e.MAC, e.Further)
	}
	for _, t := range actions.Send {
		s.wire.Send(t.Link, t.Frame)
	}
	for _, test := range actions.Tests {
		s.checker.Start(test)
	}
	for _, change := range actions.Changes {
		s.noteOwnership(change)
	}
	for _, t := range actions.Transitions {
		s.log.Debug("changed state", "address", t.Address, "from", t.From, "to", t.To)
	}
	s.displaced = append(s.displaced, actions.Displaced...)
}

// refresh does what no event calls for: it tries failed links again, and has the reports checked.
func (s *speaker) refresh() {
	if s.cluster == nil {
		return
	}
	if s.machine != nil {
		s.machine.SetAPI(time.Now(), s.mirror.Reachable())
		s.machine.SetKubeProxy(time.Now(), s.kubeProxyHealthy)
	}
	handedOver := s.handsOver()
	s.handOverOff = s.table.Unavailable()
	if (len(s.linkErrors) > 0 && s.refreshLinks()) || s.handsOver() != handedOver {
		s.rebuildCluster()
	}
	// Until the speaker is ready, a report from before its restart is the best that is known.
	if s.ready && len(s.pending) == 0 {
		maps.Copy(s.unchecked, s.changed)
		// A map that once held every address would stay that large, and that slow to walk.
		s.changed, s.unchecked, s.pending = s.unchecked, map[view.Key]struct{}{}, map[netip.Addr]struct{}{}
	}
	s.refreshLeases()
	s.reportSpeaker()
}
