package speaker

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

type announcement struct {
	service     *view.Service
	addr        netip.Addr
	layer2, bgp bool
}

// measure copies what the metrics need, and leaves their text to the scrape's goroutine.
func (s *speaker) measure() monitor.Reading {
	announcements := make([]announcement, 0, len(s.addresses))
	for addr, a := range s.addresses {
		if layer2, bgp := s.announcer.Link(addr) != "", len(a.peers) > 0; layer2 || bgp {
			for _, h := range a.holders {
				announcements = append(announcements, announcement{h.Service, addr, layer2, bgp})
			}
		}
	}
	warned := map[reason.Reason]bool{}
	for _, w := range s.problems.warnings {
		warned[w.Reason] = true
	}
	announcer := s.announcer.Measure()
	own := s.mirror.Nodes()[s.node]
	cordoned := own != nil && own.Cordoned

	return func(page *metrics.Page) {
		s.state.Measure(page)
		page.Add(metrics.QueueDepth, float64(s.reports.Depth()), "reports")
		page.Add(metrics.QueueDepth, float64(s.events.Depth()), "events")
		for _, r := range slices.Sorted(maps.Keys(warned)) {
			page.Add(metrics.Warnings, 1, string(r))
		}
		page.Add(metrics.Cordoned, metrics.Bool(cordoned))
		announcer(page)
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
