package bgp

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
)

// stats are what a peer's loop leaves for metrics scrapes, which therefore never wait for it.
type stats struct {
	up, bfdUp bool
	// announced counts the prefixes that the session carries, and wanted those in the peer's table.
	announced, wanted int
	drops             uint64
	bfd               bfd.Counts
}

func (l *peerLoop) publishStats(announced int) {
	l.peer.setStats(stats{
		up: l.state == session.Established, announced: announced, wanted: l.peer.table.size(), drops: l.drops,
		bfdUp: l.bfd.status.State == bfd.Up, bfd: l.bfd.counts(),
	})
}

type series struct {
	metric *metrics.Metric
	value  float64
}

func (s stats) series(messages *session.Counters, withBFD bool) []series {
	sent, received := &messages.Sent, &messages.Received
	all := []series{
		{metrics.BGPUp, metrics.Bool(s.up)},
		{metrics.BGPDrops, float64(s.drops)},
		{metrics.BGPAnnounced, float64(s.announced)},
		{metrics.BGPPending, float64(s.wanted)},
		{metrics.BGPUpdatesSent, float64(sent.Updates.Load())},
		{metrics.BGPUpdatesReceived, float64(received.Updates.Load())},
		{metrics.BGPOpensSent, float64(sent.Opens.Load())},
		{metrics.BGPOpensReceived, float64(received.Opens.Load())},
		{metrics.BGPKeepalivesSent, float64(sent.Keepalives.Load())},
		{metrics.BGPKeepalivesReceived, float64(received.Keepalives.Load())},
		{metrics.BGPNotificationsSent, float64(sent.Notifications.Load())},
		{metrics.BGPRefreshesSent, float64(sent.Refreshes.Load())},
		{metrics.BGPTotalSent, float64(sent.Total.Load())},
		{metrics.BGPTotalReceived, float64(received.Total.Load())},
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
func (a *Advertiser) Measure() func(*metrics.Page) {
	type line struct {
		series
		labels []string
	}
	var lines []line
	for _, name := range slices.Sorted(maps.Keys(a.peers)) {
		p := a.peers[name]
		settings := p.currentConfig().settings
		router := settings.Interface + ":" + strconv.Itoa(int(settings.Port))
		if settings.Address.IsValid() {
			router = netip.AddrPortFrom(settings.Address, settings.Port).String()
		}
		labels := []string{router, settings.VRF, name}
		for _, s := range p.lastStats().series(&p.messages, settings.BFD != nil) {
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
