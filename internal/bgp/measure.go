package bgp

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

// countsInterval is the least time between two readings of the engine's message counts, so that a burst of routes does
// not wait for them. An idle session reads them every pathIntervalUp.
const countsInterval = time.Second

// stats are what a session leaves for metrics scrapes, which therefore never wait for the engine.
type stats struct {
	up, bfdUp bool
	// announced counts the prefixes that the session carries, and wanted those in the peer's table.
	announced, wanted int
	drops             uint64
	bgp               gobgp.Counts
	bfd               bfd.Counts
}

func (s *session) publishStats(announced int) {
	if time.Since(s.countsReadAt) >= countsInterval {
		s.stats.bgp, s.countsReadAt = s.engine.Counts(), time.Now()
	}
	s.stats.up, s.stats.announced, s.stats.wanted = s.state == gobgp.Established, announced, s.peer.table.size()
	s.stats.bfdUp, s.stats.bfd = s.bfd.status.State == bfd.Up, s.bfd.counts()
	s.peer.setStats(s.stats)
}

type series struct {
	metric *metrics.Metric
	value  float64
}

func (s stats) series(withBFD bool) []series {
	sent, received := s.bgp.Sent, s.bgp.Received
	all := []series{
		{metrics.BGPUp, metrics.Bool(s.up)},
		{metrics.BGPDrops, float64(s.drops)},
		{metrics.BGPAnnounced, float64(s.announced)},
		{metrics.BGPPending, float64(s.wanted)},
		{metrics.BGPReceived, float64(s.bgp.Prefixes)},
		{metrics.BGPUpdatesSent, float64(sent.Updates)},
		{metrics.BGPUpdatesReceived, float64(received.Updates)},
		{metrics.BGPOpensSent, float64(sent.Opens)},
		{metrics.BGPOpensReceived, float64(received.Opens)},
		{metrics.BGPKeepalivesSent, float64(sent.Keepalives)},
		{metrics.BGPKeepalivesReceived, float64(received.Keepalives)},
		{metrics.BGPNotificationsSent, float64(sent.Notifications)},
		{metrics.BGPRefreshesSent, float64(sent.Refreshes)},
		{metrics.BGPTotalSent, float64(sent.Total)},
		{metrics.BGPTotalReceived, float64(received.Total)},
	}
	if !withBFD {
		return all
	}
	return append(all, []series{
		{metrics.BFDUp, metrics.Bool(s.bfdUp)},
		{metrics.BFDUps, float64(s.bfd.Ups)},
		{metrics.BFDDowns, float64(s.bfd.Downs)},
		{metrics.BFDReceived, float64(s.bfd.Received)},
		{metrics.BFDSent, float64(s.bfd.Sent)},
		{metrics.BFDRefused, float64(s.bfd.Refused)},
	}...)
}

// Measure takes a reading of every session, which any goroutine may then add to a page.
func (r *Router) Measure() func(*metrics.Page) {
	type line struct {
		series
		labels []string
	}
	var lines []line
	for _, name := range slices.Sorted(maps.Keys(r.peers)) {
		p := r.peers[name]
		settings := p.currentConfig().settings
		router := settings.Interface + ":" + strconv.Itoa(int(settings.Port))
		if settings.Address.IsValid() {
			router = netip.AddrPortFrom(settings.Address, settings.Port).String()
		}
		labels := []string{router, settings.VRF, name}
		for _, s := range p.lastStats().series(settings.BFD != nil) {
			lines = append(lines, line{s, labels})
		}
	}
	return func(page *metrics.Page) {
		slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.metric.Name, b.metric.Name) })
		for _, l := range lines {
			page.Add(l.metric, l.value, l.labels...)
		}
	}
}
