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
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// fixture runs one session against a fake engine, network and BFD, on synctest's clock. Each of its methods returns
// with the session blocked, so a test may then read and write the fakes.
type fixture struct {
	t      *testing.T
	peer   *peer
	cancel context.CancelFunc

	// mu guards the fakes against a session that a timer wakes. The test holds it, except while it waits.
	mu     sync.Mutex
	engine fakeEngine
	paths  fakePaths
	bfd    *fakeBFD
	// bfdOpenErr, unless nil, is what opening BFD returns.
	bfdOpenErr error
	// calls are those that the session has made to the engine and to BFD since the last expectCalls.
	calls []string
}

var (
	bothFamilies = gobgp.Families{IPv4: true, IPv6: true}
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
		f := &fixture{t: t, peer: newPeer(peerConfig{settings: settings}, newSignal())}
		f.engine, f.paths = fakeEngine{f: f, changed: newSignal()}, fakePaths{f: f, path: onLink}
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
		f.wait(bfdDelayEstablished)
		f.calls = nil
		test(f)
	})
}

func (f *fixture) start() {
	ctx, cancel := context.WithCancel(f.t.Context())
	f.cancel = cancel
	go newSession("birch", f.peer, slog.New(slog.DiscardHandler), &f.engine, &f.paths, f.openBFD).run(ctx)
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

func (f *fixture) engineReports(status gobgp.Status) {
	f.engine.status = status
	f.engine.changed.raise()
	f.wait(0)
}

func (f *fixture) establish() {
	capabilities := &gobgp.Capabilities{Families: bothFamilies, GracefulRestart: true}
	f.engineReports(gobgp.Status{State: gobgp.Established, Capabilities: capabilities})
}

func (f *fixture) engineFails(failure gobgp.Failure) {
	f.engineReports(gobgp.Status{State: gobgp.Idle, Failure: &failure})
}

func (f *fixture) bfdReports(status bfd.Status) {
	f.bfd.status = status
	f.peer.wake.raise()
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
		f.t.Fatalf("the session's calls are [%s], want [%s]", got, want)
	}
	f.calls = nil
}

// expectReport waits out the delay of reports, and checks the state and a part of the last error.
func (f *fixture) expectReport(state gobgp.State, lastError string) v1alpha1.Peer {
	f.t.Helper()
	f.wait(reportDelay)
	report := f.peer.lastReport()
	if report.State != string(state) || !strings.Contains(report.LastError, lastError) ||
		lastError == "" && report.LastError != "" {
		f.t.Fatalf("the report is %+v, want %s with the last error %q", report, state, lastError)
	}
	return report
}

type fakeEngine struct {
	f        *fixture
	changed  signal
	identity gobgp.Identity
	dialled  bool
	status   gobgp.Status
	// announceErr, unless nil, is what Announce returns.
	announceErr error
}

func (e *fakeEngine) Identity() gobgp.Identity { return e.identity }
func (e *fakeEngine) Dialled() bool            { return e.dialled }
func (e *fakeEngine) Changed() <-chan struct{} { return e.changed }
func (e *fakeEngine) Counts() gobgp.Counts     { return gobgp.Counts{} }

func (e *fakeEngine) Reset(identity gobgp.Identity) error {
	e.identity = identity
	e.f.record("reset as %s", identity.RouterID)
	return nil
}

func (e *fakeEngine) Announce(prefix netip.Prefix, attributes gobgp.Attributes) error {
	e.f.record("announce %s via %s", prefix, attributes.NextHop)
	return e.announceErr
}

func (e *fakeEngine) Withdraw(prefix netip.Prefix, _ gobgp.Attributes) error {
	e.f.record("withdraw %s", prefix)
	return nil
}

func (e *fakeEngine) Dial(gobgp.Peer) error {
	e.dialled = true
	e.f.record("dial")
	return nil
}

func (e *fakeEngine) Disconnect() error {
	if e.dialled {
		e.f.record("disconnect")
	}
	e.dialled = false
	return nil
}

func (e *fakeEngine) Status() (gobgp.Status, error) {
	status := e.status
	e.status.Failure = nil
	return status, nil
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
