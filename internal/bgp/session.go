package bgp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
)

const (
	// The path to the router is looked up again this often while the session is down, and while it is up.
	pathIntervalDown = time.Second
	pathIntervalUp   = 10 * time.Second
	// redialDelay is the wait after the engine has stopped dialling by itself. It equals GoBGP's idle hold time.
	redialDelay = 5 * time.Second
	// takeOverTime is how long after its start a session retries every rejection at once. The router may still hold
	// this node's session with the program that is being replaced, and has no route from when that ends.
	takeOverTime = time.Minute
	// bfdDelayEstablished is how long BFD waits once BGP is up. FRR replaces its BFD session at that moment, and
	// reports a failure if the old one was up.
	bfdDelayEstablished = time.Second
	// bfdDelayRejected is how long BFD waits once the router answers but does not complete the session. A router in
	// BFD strict mode rejects BGP until BFD is up; one that is merely starting does not take this long.
	bfdDelayRejected = 15 * time.Second
)

// engine speaks BGP to one router. The methods are those of gobgp.Session.
type engine interface {
	Reset(gobgp.Identity) error
	Identity() gobgp.Identity
	Announce(netip.Prefix, gobgp.Attributes) error
	Withdraw(netip.Prefix, gobgp.Attributes) error
	Dial(gobgp.Peer) error
	Dialled() bool
	Disconnect() error
	Changed() <-chan struct{}
	Status() (gobgp.Status, error)
	Counts() gobgp.Counts
}

// pathFinder reads the node's network. The methods are those of kernelPaths.
type pathFinder interface {
	find(p params, inUse path) (path, error)
	routerDiscovered() bool
	neighbourMissing(to path) bool
	stopDiscovery()
}

// session keeps one peer's BGP and BFD sessions in step with its configuration, its table and the node's network. Only
// the peer's goroutine uses it.
type session struct {
	node string
	peer *peer
	log  *slog.Logger

	engine   engine
	paths    pathFinder
	exporter exporter
	bfd      bfdRunner

	config peerConfig
	params params
	// path is the zero path while the router cannot be reached.
	path          path
	pathCheckedAt time.Time
	redialAt      time.Time
	startedAt     time.Time
	// bfdStartAt is when BFD is to start, or the zero Time while the router does not answer.
	bfdStartAt time.Time

	state gobgp.State
	// capabilities are from the router's last OPEN. They are kept after a disconnect, so that the next connection
	// starts with the right next hops.
	capabilities *gobgp.Capabilities
	// since is when the session last came up or went down.
	since time.Time
	// whyFailing is why the session cannot be established; whyDropped is why it last went down.
	whyFailing, whyDropped string

	// reportPendingSince is when a changed report was first delayed, or the zero Time.
	reportPendingSince time.Time
	stats              stats
	countsReadAt       time.Time
}

func newSession(node string, p *peer, log *slog.Logger, e engine, paths pathFinder, openBFD bfdOpener) *session {
	return &session{
		node: node, peer: p, log: log, engine: e, paths: paths,
		exporter: exporter{table: p.table, engine: e},
		bfd:      bfdRunner{open: openBFD, log: log},
		state:    gobgp.Idle, since: time.Now(), startedAt: time.Now(),
	}
}

// run returns when the peer is removed or ctx ends.
func (s *session) run(ctx context.Context) {
	for {
		c := s.peer.currentConfig()
		if c.removed || ctx.Err() != nil {
			s.stop(c)
			return
		}
		s.reconfigure(c)
		s.reconcile(ctx)
		select {
		case <-ctx.Done():
		case <-s.peer.wake:
		case <-s.engine.Changed():
			s.readEngine()
		case <-time.After(min(s.publish(), s.untilDue())):
		}
	}
}

// stop withdraws the routes, unless the router is to keep them through a graceful restart. In that case the connection
// is left for the process's exit to close, since any Cease notification would make the router drop them.
//
// A speaker that stops on a cordoned node is taken to go down with the node, so its routes are never kept.
func (s *session) stop(c peerConfig) {
	if s.params.gracefulRestart && !c.removed && !c.cordoned {
		s.bfd.park()
		return
	}
	s.check(s.engine.Disconnect())
	s.bfd.close()
}

// reconfigure applies new peer settings. It restarts the BGP session only if they change the connection or the OPEN,
// which a BFD profile and node selectors do not.
func (s *session) reconfigure(c peerConfig) {
	if next := paramsOf(c.settings); next != s.params || c.duplicateOf != s.config.duplicateOf {
		s.disconnect("its BGPPeer or its password was changed")
		s.params, s.path, s.capabilities = next, path{}, nil
		s.pathCheckedAt, s.redialAt = time.Time{}, time.Time{}
		s.whyFailing = ""
	}
	s.config = c
}

// reconcile does whatever is due: it finds the path, runs BFD along it, hands the engine its routes, and then dials.
func (s *session) reconcile(ctx context.Context) {
	if s.bfd.failed() && s.state == gobgp.Established {
		s.disconnect("BFD lost contact with the router; " + gobgp.BFDFailureFix)
	}
	if reached(s.nextPathCheck()) || s.paths.routerDiscovered() {
		s.checkPath()
	}
	s.bfd.reconcile(s.params.bfdPath(s.path), s.config.settings.BFD, !s.bfdStartAt.IsZero() && reached(s.bfdStartAt))
	if !s.path.valid() {
		return
	}
	dial := !s.engine.Dialled() && reached(s.redialAt)
	if identity := s.params.identity(s.path, s.node); dial && identity != s.engine.Identity() {
		if !s.check(s.exporter.reset(identity)) {
			return
		}
	}
	s.exporter.flush(ctx, s.params.nextHops(s.path, s.capabilities))
	if dial && ctx.Err() == nil {
		s.check(s.engine.Dial(s.params.peer(s.path)))
	}
}

func reached(t time.Time) bool { return !time.Now().Before(t) }

// untilDue returns how soon reconcile has work for which no event will wake it.
func (s *session) untilDue() time.Duration {
	wait := time.Until(s.nextPathCheck())
	if s.bfd.profile == nil || s.bfd.running() || s.bfdStartAt.IsZero() {
		return wait
	}
	if reached(s.bfdStartAt) {
		return min(wait, bfdRetryDelay)
	}
	return min(wait, time.Until(s.bfdStartAt))
}

func (s *session) nextPathCheck() time.Time {
	if s.state == gobgp.Established {
		return s.pathCheckedAt.Add(pathIntervalUp)
	}
	return s.pathCheckedAt.Add(pathIntervalDown)
}

// checkPath looks up the path to the router. An established session outlasts a failed lookup, unless the node has lost
// the session's own address.
func (s *session) checkPath() {
	s.pathCheckedAt = time.Now()
	found, err := s.findPath()
	switch {
	case errors.Is(err, errTryAgain):
	case err == nil:
		if !found.sameEnds(s.path) {
			s.disconnect("the way to the router changed")
		}
		s.path = found
	case s.state != gobgp.Established || errors.Is(err, errNoSuchAddress):
		s.disconnect(err.Error())
		s.fail(err.Error())
		s.path = path{}
	}
}

func (s *session) findPath() (path, error) {
	if s.config.duplicateOf != "" {
		s.paths.stopDiscovery()
		return path{}, fmt.Errorf("BGPPeer %q already connects this node to the same router; "+
			"delete one, or give them nodeSelectors that do not overlap", s.config.duplicateOf)
	}
	var inUse path
	if s.state == gobgp.Established {
		inUse = s.path
	}
	found, err := s.paths.find(s.params, inUse)
	// GoBGP limits eBGP to a TTL of 1 only if it is told the router's ASN, so under dynamicASN the limit is kept here.
	if err == nil && s.params.peerASN == 0 && s.params.needsMultiHop(found) {
		return path{}, errors.New(offLinkMessage(found))
	}
	return found, err
}

// readEngine takes in the engine's state and its latest failure.
func (s *session) readEngine() {
	status, err := s.engine.Status()
	if !s.check(err) {
		return
	}
	s.capabilities = cmp.Or(status.Capabilities, s.capabilities)
	if status.Failure != nil && status.Failure.WasEstablished {
		// The session may have come up and gone down again since the last reading.
		s.setState(gobgp.Established)
		s.disconnect(status.Failure.Message)
		return
	}
	s.setState(status.State)
	if status.Failure != nil {
		s.attemptFailed(*status.Failure)
	}
}

// attemptFailed handles a connection attempt that ended before the session was established.
func (s *session) attemptFailed(failure gobgp.Failure) {
	if failure.Unanswered {
		s.bfdStartAt = time.Time{}
		s.fail(cmp.Or(s.whyUnanswered(), failure.Message))
		return
	}
	s.bfdStartAt = cmp.Or(s.bfdStartAt, time.Now().Add(bfdDelayRejected))
	switch {
	case !s.engine.Dialled():
		s.redialAt = time.Now().Add(redialDelay)
	case s.state == gobgp.Idle && (failure.Message != s.whyFailing || time.Since(s.startedAt) < takeOverTime):
		// A router that is starting rejects the first connection, so a new failure is retried at once. After
		// takeOverTime, a repeated one waits out GoBGP's idle hold time.
		s.disconnect(failure.Message)
	}
	s.fail(failure.Message)
}

// whyUnanswered explains a connection attempt that got no answer, if the node's own tables show the cause.
func (s *session) whyUnanswered() string {
	switch {
	case s.params.needsMultiHop(s.path):
		return offLinkMessage(s.path)
	case !s.path.gateway.IsValid() && s.paths.neighbourMissing(s.path):
		return fmt.Sprintf("no host on the link answers for %s; check peerAddress, and that the router is up",
			s.path.router)
	}
	return ""
}

func offLinkMessage(to path) string {
	return fmt.Sprintf("%s is off-link, behind gateway %s, and eBGP reaches only a neighbour; "+
		"set ebgpMultiHop here and on the router", to.router, to.gateway)
}

// disconnect ends the connection, if there is one. The next reconcile dials afresh, which skips GoBGP's idle hold time.
func (s *session) disconnect(why string) {
	if s.state == gobgp.Established {
		s.log.Warn("BGP session is down", "why", why)
		s.whyDropped, s.whyFailing = why, ""
	}
	s.check(s.engine.Disconnect())
	s.setState(gobgp.Idle)
}

// setState is the one place where the session's state changes.
func (s *session) setState(state gobgp.State) {
	now := time.Now()
	switch wasUp, isUp := s.state == gobgp.Established, state == gobgp.Established; {
	case isUp && !wasUp:
		s.log.Info("BGP session is established", "router", s.path.router, "source", s.path.local)
		s.since, s.bfdStartAt, s.whyFailing = now, now, ""
		if !s.bfd.running() {
			s.bfdStartAt = now.Add(bfdDelayEstablished)
		}
	case wasUp && !isUp:
		s.since, s.bfdStartAt = now, time.Time{}
		s.stats.drops++
	}
	if state == gobgp.OpenConfirm {
		s.bfdStartAt = cmp.Or(s.bfdStartAt, now.Add(bfdDelayRejected))
	}
	s.state = state
}

// fail records why the session cannot be established, and logs each new cause once.
func (s *session) fail(why string) {
	if why != s.whyFailing {
		s.log.Warn("BGP session cannot be established", "why", why)
	}
	s.whyFailing = why
}

// check records an error of the engine's, which no configuration should be able to cause. It returns true for none.
func (s *session) check(err error) bool {
	if err != nil {
		s.fail(err.Error())
	}
	return err == nil
}
