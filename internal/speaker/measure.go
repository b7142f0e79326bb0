package speaker

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// failovers counts the addresses that this node took from another.
type failovers struct {
	// byCause has every cause from the start, so that the first failover shows as a rise.
	byCause map[reason.Reason]uint64
	outages prometheus.Histogram
}

func newFailovers() failovers {
	return failovers{
		byCause: map[reason.Reason]uint64{
			election.OwnerUnreachable: 0, election.OwnerAbsent: 0, election.BetterCandidate: 0,
		},
		// Most failovers take about 0.2 s. One between two nodes with no gateway takes 3 s.
		outages: metrics.Outage.NewHistogram(0.1, 0.15, 0.2, 0.25, 0.3, 0.5, 1, 2, 4, 8, 16),
	}
}

func (f failovers) count(change election.Change) {
	if _, counted := f.byCause[change.Why.Reason]; counted && change.Link != "" {
		f.byCause[change.Why.Reason]++
	}
	if change.Outage > 0 {
		f.outages.Observe(change.Outage.Seconds())
	}
}

type announcement struct {
	service     *view.Service
	addr        netip.Addr
	layer2, bgp bool
}

// measure copies what the metrics need, and leaves their text to the scrape's goroutine.
func (s *speaker) measure() monitor.Reading {
	announcements, owned, standingIn := make([]announcement, 0, len(s.addresses)), 0, 0
	for addr, a := range s.addresses {
		if a.link != "" {
			owned++
		}
		if a.link != "" || len(a.peers) > 0 {
			for _, h := range a.holders {
				announcements = append(announcements, announcement{h.Service, addr, a.link != "", len(a.peers) > 0})
			}
		}
	}
	if s.machine != nil {
		standingIn = s.machine.StandingIn()
	}
	warned := map[reason.Reason]bool{}
	for _, w := range s.problems.warnings {
		warned[w.Reason] = true
	}
	conflicts, byCause, sessions := len(s.problems.conflicts), maps.Clone(s.failovers.byCause), s.router.Measure()
	handsOver, handOvers := s.handsOver(), s.handOversInProgress()
	own := s.mirror.Nodes()[s.node]
	cordoned := own != nil && own.Cordoned

	return func(page *metrics.Page) {
		s.state.Measure(page)
		page.Add(metrics.QueueDepth, float64(s.reports.Depth()), "reports")
		page.Add(metrics.QueueDepth, float64(s.events.Depth()), "events")
		page.Add(metrics.Owned, float64(owned))
		page.Add(metrics.StandingIn, float64(standingIn))
		page.Add(metrics.Conflicts, float64(conflicts))
		for _, cause := range slices.Sorted(maps.Keys(byCause)) {
			page.Add(metrics.Failovers, float64(byCause[cause]), string(cause))
		}
		for _, r := range slices.Sorted(maps.Keys(warned)) {
			page.Add(metrics.Warnings, 1, string(r))
		}
		page.Add(metrics.Cordoned, metrics.Bool(cordoned))
		page.Add(metrics.HandOverEnabled, metrics.Bool(handsOver))
		for _, h := range handOvers {
			page.Add(metrics.HandOvers, float64(h.Count), h.From)
		}
		sessions(page)
		s.wire.Measure(page)
		for _, a := range announcements {
			if a.layer2 {
				page.Add(metrics.Announced, 1, a.service.Key.String(), "layer2", s.node, a.addr.String())
			}
			if a.bgp {
				page.Add(metrics.Announced, 1, a.service.Key.String(), "bgp", s.node, a.addr.String())
			}
		}
	}
}
