// Package speaker is the role that runs on every node. It turns what Kubernetes says into plans for package announce,
// and the outcomes into reports. The decisions are those of package placement.
package speaker

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/dhcp/socket"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/settings"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Options are a speaker's settings.
type Options struct {
	Election election.Options
	LBClass  view.Class
	// Pod names the pod in which the speaker runs. It may be empty.
	Pod string
	// IgnoreExcludeLabel lets the node announce although it is labelled as excluded from load balancers.
	IgnoreExcludeLabel bool
	// Monitor is marked ready once the speaker has taken back its addresses.
	Monitor *monitor.Monitor
}

// linger is how long a stopping speaker goes on answering after it has marked its Lease, so that others stand in.
const linger = 500 * time.Millisecond

// speaker is an announce.Role. All of its state belongs to the Announcer's events.
type speaker struct {
	options Options
	node    string
	log     *slog.Logger
	seams
	announcer *announce.Announcer

	// cluster is nil until the mirror is complete.
	cluster  *placement.Cluster
	rankings rankings

	services  map[view.Key]*service
	addresses map[netip.Addr]*address
	// changed are the Services with news to report; unchecked are those whose reports someone else may have changed.
	changed, unchecked map[view.Key]struct{}
	problems           problems
	leasing            leasing
	witness            witness
	members            members
	// ready is true once the speaker has taken back its addresses.
	ready bool
}

func newSpeaker(options Options, log *slog.Logger, seams seams, devices announce.Devices) *speaker {
	s := &speaker{
		options: options, node: options.Election.Node, log: log, seams: seams,
		announcer: announce.New(options.Election, log, devices),
		services:  map[view.Key]*service{}, addresses: map[netip.Addr]*address{},
		changed: map[view.Key]struct{}{}, unchecked: map[view.Key]struct{}{},
	}
	s.announcer.JudgeHealth(s.target)
	return s
}

// Run runs a speaker. It returns when the context ends, or if the host's interfaces cannot be watched.
func Run(ctx context.Context, client *kube.Client, log *slog.Logger, options Options) error {
	node := options.Election.Node
	set := &daemonSet{client: client, pod: options.Pod}
	upgraded := sync.OnceValue(set.upgraded)
	devices := announce.OpenDevices(node, options.LBClass.Name, log, upgraded)
	defer devices.Close()
	m := mirror.ForSpeaker(client, options.LBClass, node)
	reports, state := publish.NewReports(m, node), publish.NewSpeakerState(m, node)
	events := publish.NewEvents(m, node, reports.Backlogged)
	lease := publish.NewLease(m, node, options.Election.LeaseDuration)
	past := publish.NewSpeakerHistory(client, node)
	sockets := socket.New(log)
	defer sockets.Close()
	s := newSpeaker(options, log, seams{
		mirror: m, settings: settings.ForSpeaker(m, client.Log), reports: reports, events: events, state: state,
		history: past, dhcp: sockets,
	}, devices)
	options.Monitor.Register(s.announcer.Outages())

	group, ctx := errgroup.WithContext(ctx)
	for _, task := range []func(context.Context){m.Run, reports.Run, events.Run, state.Run, past.Run} {
		group.Go(func() error { task(ctx); return nil })
	}
	group.Go(func() error { s.listenToMembers(ctx); return nil })
	group.Go(func() error { return s.run(ctx) })
	group.Go(func() error {
		lease.Run(ctx)
		if err := lease.Stop(ctx, upgraded()); err != nil {
			log.Warn("could not mark the Lease, so other nodes will take 2 s to stand in", "error", err)
		}
		time.Sleep(linger)
		s.announcer.StopAnswering()
		return nil
	})
	uninstalled := false
	group.Go(func() error {
		set.start(ctx)
		<-ctx.Done()
		uninstalled = set.uninstalled(context.WithoutCancel(ctx))
		return nil
	})
	err := group.Wait()
	// A speaker whose Node has been deleted loses its token too, but its connections need the rules.
	if uninstalled && m.Nodes()[node] != nil {
		if err := devices.Table.Remove(); err != nil && !errors.Is(err, os.ErrPermission) {
			log.Warn("could not remove the nftables tables", "error", err)
		}
	}
	return err
}

// run passes the mirror's changes and the scrapes to the Announcer, for as long as that runs.
func (s *speaker) run(ctx context.Context) error {
	s.options.Monitor.Beat()
	defer s.options.Monitor.Rest()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.announcer.Run(ctx, s) })
	membersHeard := time.After(reportsHeardAfter)
	for {
		select {
		case <-ctx.Done():
			return group.Wait()
		case <-membersHeard:
			s.announcer.Do(ctx, s.hearMembers)
		case <-s.mirror.Changed():
			s.announcer.Do(ctx, s.readMirror)
		case scrape := <-s.options.Monitor.Scrapes():
			s.announcer.Do(ctx, func() { scrape <- s.measure() })
		}
	}
}

// Ready marks the speaker as ready.
func (s *speaker) Ready() {
	s.ready = true
	s.options.Monitor.MarkReady()
	s.log.Info("ready", "node", s.node)
}

// Refresh does what no event calls for: it has the reports checked, and moves the DHCP clients on.
func (s *speaker) Refresh() {
	s.options.Monitor.Beat()
	if s.cluster == nil {
		return
	}
	s.announcer.SetCurrent(s.mirror.Reachable())
	// Until the speaker is ready, a report from before its restart is the best that is known.
	if s.ready && !s.announcer.Planning() {
		s.keepHistory(time.Now())
		maps.Copy(s.unchecked, s.changed)
		// A map that once held every Service would stay that large, and that slow to walk.
		s.changed, s.unchecked = s.unchecked, map[view.Key]struct{}{}
	}
	s.refreshLeases()
	s.reportSpeaker()
}
