package bgp

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// fixture runs one peer's loop against a fake session, network and BFD, on synctest's clock. Each of its methods
// returns with the loop blocked, so a test may then read and write the fakes.
type fixture struct {
	t      *testing.T
	peer   *peer
	cancel context.CancelFunc

	// mu guards the fakes against a loop that a timer wakes. The test holds it, except while it waits.
	mu sync.Mutex
	// session is the last that was started.
	session *fakeSession
	paths   fakePaths
	bfd     *fakeBFD
	// bfdOpenErr, unless nil, is what opening BFD returns.
	bfdOpenErr error
	// upgraded is true if a successor is on its way, and noRestart if the router lacks graceful restart.
	upgraded, noRestart bool
	// calls are those that the loop has made to sessions and to BFD since the last expectCalls.
	calls []string
}

var (
	bothFamilies = session.Families{IPv4: true, IPv6: true}
	onLink       = path{local: ip("10.77.0.11"), router: ip("10.77.0.1"), ipv4: ip("10.77.0.11"), ipv6: ip("fd77::11")}
	plainAd      = &config.BGPAdvertisement{}
)

func externalPeer() config.Peer {
	return config.Peer{Name: "tor", MyASN: 64601, PeerASN: 64600, Address: onLink.router, HoldTime: time.Minute}
}

// withSession gives test a session that has not started, and stops it afterwards.
func withSession(t *testing.T, settings config.Peer, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, peer: newPeer(peerConfig{settings: settings}, wake.New())}
		f.paths = fakePaths{f: f, path: onLink}
		f.mu.Lock()
		defer f.mu.Unlock()
		test(f)
	})
}

// withEstablished gives test a session that is up, and has announced 10.77.8.1/32.
func withEstablished(t *testing.T, settings config.Peer, test func(*fixture)) {
	t.Helper()
	withSession(t, settings, func(f *fixture) {
		f.addRoute("10.77.8.1/32", plainAd)
		f.start()
		f.establish()
		f.wait(steadyTime)
		f.calls = nil
		test(f)
	})
}

func (f *fixture) start() {
	ctx, cancel := context.WithCancel(f.t.Context())
	f.cancel = cancel
	loop := newPeerLoop("birch", f.peer, slog.New(slog.DiscardHandler), f.startSession, &f.paths, f.openBFD)
	go loop.run(ctx, func() bool { return f.upgraded })
	f.wait(0)
}

func (f *fixture) stop() {
	f.cancel()
	f.wait(0)
}

func (f *fixture) wait(d time.Duration) {
	f.mu.Unlock()
	defer f.mu.Lock()
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) configure(edit func(*peerConfig)) {
	c := f.peer.currentConfig()
	edit(&c)
	f.peer.setConfig(c)
	f.wait(0)
}

func (f *fixture) addRoute(prefix string, ad *config.BGPAdvertisement) {
	f.peer.table.add(netip.MustParsePrefix(prefix), ad)
	f.wait(0)
}

func (f *fixture) removeRoute(prefix string, ad *config.BGPAdvertisement) {
	f.peer.table.remove(netip.MustParsePrefix(prefix), ad)
	f.wait(0)
}

func (f *fixture) sessionReports(status session.Status) {
	f.session.status = status
	f.peer.wake.Send()
	f.wait(0)
}

func (f *fixture) establish() {
	router := session.Capabilities{Families: bothFamilies, GracefulRestart: !f.noRestart}
	f.sessionReports(session.Status{State: session.Established, Router: router})
}

func (f *fixture) sessionFails(failure session.Failure) {
	f.sessionReports(session.Status{State: session.Idle, Failure: &failure})
}

// gapAfter fails the present attempt, and returns how long it is until the next.
func (f *fixture) gapAfter(failure session.Failure) time.Duration {
	failed := f.session
	for f.sessionFails(failure); f.session == failed; {
		f.wait(10 * time.Millisecond)
	}
	return f.session.startedAt.Sub(failed.startedAt)
}

func (f *fixture) bfdReports(status bfd.Status) {
	f.bfd.status = status
	f.peer.wake.Send()
	f.wait(0)
}

func (f *fixture) record(format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, fmt.Sprintf(format, args...))
}

func (f *fixture) expectCalls(want ...string) {
	f.t.Helper()
	if got, want := strings.Join(f.calls, "; "), strings.Join(want, "; "); got != want {
		f.t.Fatalf("the loop's calls are [%s], want [%s]", got, want)
	}
	f.calls = nil
}

// expectReport waits out the delay of reports, and checks the state and a part of the last error.
func (f *fixture) expectReport(state session.State, lastError string) v1alpha1.Peer {
	f.t.Helper()
	f.wait(reportDelay)
	report := f.peer.lastReport()
	if report.State != string(state) || !strings.Contains(report.LastError, lastError) ||
		lastError == "" && report.LastError != "" {
		f.t.Fatalf("the report is %+v, want %s with the last error %q", report, state, lastError)
	}
	return report
}

type fakeSession struct {
	f         *fixture
	config    session.Config
	startedAt time.Time
	status    session.Status
	routes    map[netip.Prefix]session.Attributes
}

func (f *fixture) startSession(c session.Config) bgpSession {
	f.record("dial")
	f.mu.Lock()
	defer f.mu.Unlock()
	f.session = &fakeSession{
		f: f, config: c, startedAt: time.Now(), status: session.Status{State: session.Active},
		routes: map[netip.Prefix]session.Attributes{},
	}
	return f.session
}

func (s *fakeSession) Status() session.Status {
	s.f.mu.Lock()
	defer s.f.mu.Unlock()
	s.status.Routes = len(s.routes)
	return s.status
}

func (s *fakeSession) Update(routes []session.Route) {
	for _, route := range routes {
		switch {
		case s.routes[route.Prefix].Equal(route.Attributes):
		case route.NextHop.IsValid():
			s.routes[route.Prefix] = route.Attributes
			s.f.record("announce %s via %s", route.Prefix, route.NextHop)
		default:
			delete(s.routes, route.Prefix)
			s.f.record("withdraw %s", route.Prefix)
		}
	}
}

func (s *fakeSession) Close(session.Cease) { s.f.record("cease") }

func (s *fakeSession) Drop() {
	if s.status.Failure == nil {
		s.f.record("drop")
	}
}

type fakePaths struct {
	f           *fixture
	path        path
	err         error
	noNeighbour bool
}

func (p *fakePaths) find(params, path) (path, error) {
	p.f.mu.Lock()
	defer p.f.mu.Unlock()
	return p.path, p.err
}

func (p *fakePaths) routerDiscovered() bool     { return false }
func (p *fakePaths) neighbourMissing(path) bool { return p.noNeighbour }
func (p *fakePaths) stopDiscovery()             {}

type fakeBFD struct {
	f      *fixture
	status bfd.Status
}

func (f *fixture) openBFD(_ bfd.Path, profile bfd.Profile) (bfdSession, error) {
	f.mu.Lock()
	err := f.bfdOpenErr
	f.mu.Unlock()
	if err != nil {
		return nil, err
	}
	f.bfd = &fakeBFD{f: f, status: bfd.Status{State: bfd.Down}}
	f.bfd.SetProfile(profile)
	return f.bfd, nil
}

func (b *fakeBFD) SetProfile(profile bfd.Profile) {
	if profile.Dormant {
		b.f.record("BFD dormant")
	} else {
		b.f.record("BFD every %v", profile.TransmitInterval)
	}
}

func (b *fakeBFD) Status() bfd.Status         { return b.status }
func (b *fakeBFD) Counts() bfd.Counts         { return bfd.Counts{} }
func (b *fakeBFD) Park(absence time.Duration) { b.f.record("BFD parked for %v", absence) }
func (b *fakeBFD) Close()                     { b.f.record("BFD closed") }
