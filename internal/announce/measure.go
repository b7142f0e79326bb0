package announce

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/reason"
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

// Outages returns the histogram of the outages that this node has ended. Any goroutine may collect it.
func (a *Announcer) Outages() prometheus.Collector { return a.failovers.outages }

// Measure copies what the metrics need, and leaves their text to the scrape's goroutine.
func (a *Announcer) Measure() func(*metrics.Page) {
	owned, standingIn, conflicts := 0, 0, 0
	for _, known := range a.addresses {
		if known.answeredOn() != "" {
			owned++
		}
	}
	if a.machine != nil {
		standingIn, conflicts = a.machine.StandingIn(), len(a.machine.Conflicts())
	}
	byCause, sessions := maps.Clone(a.failovers.byCause), a.devices.Advertiser.Measure()
	handsOver, handOvers := a.handsOver(), a.handOverStatus.InProgress

	return func(page *metrics.Page) {
		page.Add(metrics.Owned, float64(owned))
		page.Add(metrics.StandingIn, float64(standingIn))
		page.Add(metrics.Conflicts, float64(conflicts))
		for _, cause := range slices.Sorted(maps.Keys(byCause)) {
			page.Add(metrics.Failovers, float64(byCause[cause]), string(cause))
		}
		page.Add(metrics.HandOverEnabled, metrics.Bool(handsOver))
		for _, h := range handOvers {
			page.Add(metrics.HandOvers, float64(len(h.Addresses)), h.From)
		}
		sessions(page)
		a.devices.Wire.Measure(page)
	}
}
