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

// countInterval is the most often that GoBGP is asked for its counts, so that a burst of routes does not wait for it.
// The least often is surveyWhileUp.
const countInterval = time.Second

// tally is what a peer's goroutine leaves for scrapes, which therefore never wait for GoBGP.
type tally struct {
	up, bfdUp        bool
	carried, pending int
	drops            uint64
	bgp              gobgp.Counts
	bfd              bfd.Counts
}

func (l *link) count(carried int32) {
	t := &l.tally
	if time.Since(l.countedAt) >= countInterval {
		t.bgp, l.countedAt = l.session.Counts(), time.Now()
	}
	t.up, t.carried, t.pending = l.state == gobgp.Established, int(carried), l.peer.table.size()
	t.bfdUp, t.bfd = l.watch.last.State == bfd.Up, l.watch.counts()
	l.peer.mu.Lock()
	defer l.peer.mu.Unlock()
	l.peer.tally = *t
}

type series struct {
	metric *metrics.Metric
	value  float64
}

func (t tally) series(withBFD bool) []series {
	sent, received := t.bgp.Sent, t.bgp.Received
	all := []series{
		{metrics.BGPUp, metrics.Bool(t.up)}, {metrics.BGPDrops, float64(t.drops)},
		{metrics.BGPAnnounced, float64(t.carried)}, {metrics.BGPPending, float64(t.pending)}, {metrics.BGPReceived, float64(t.bgp.Prefixes)},
		{metrics.BGPUpdatesSent, float64(sent.Updates)}, {metrics.BGPUpdatesReceived, float64(received.Updates)},
		{metrics.BGPOpensSent, float64(sent.Opens)}, {metrics.BGPOpensReceived, float64(received.Opens)},
		{metrics.BGPKeepalivesSent, float64(sent.Keepalives)}, {metrics.BGPKeepalivesReceived, float64(received.Keepalives)},
		{metrics.BGPNotificationsSent, float64(sent.Notifications)}, {metrics.BGPRefreshesSent, float64(sent.Refreshes)},
		{metrics.BGPTotalSent, float64(sent.Total)}, {metrics.BGPTotalReceived, float64(received.Total)},
	}
	if !withBFD {
		return all
	}
	return append(all, []series{
		{metrics.BFDUp, metrics.Bool(t.bfdUp)}, {metrics.BFDUps, float64(t.bfd.Ups)}, {metrics.BFDDowns, float64(t.bfd.Downs)},
		{metrics.BFDReceived, float64(t.bfd.Received)}, {metrics.BFDSent, float64(t.bfd.Sent)}, {metrics.BFDRefused, float64(t.bfd.Refused)},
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
		p.mu.Lock()
		settings, t := p.wanted.settings, p.tally
		p.mu.Unlock()
		router := settings.Interface + ":" + strconv.Itoa(int(settings.Port))
		if settings.Address.IsValid() {
			router = netip.AddrPortFrom(settings.Address, settings.Port).String()
		}
		labels := []string{router, settings.VRF, name}
		for _, s := range t.series(settings.BFD != nil) {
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
