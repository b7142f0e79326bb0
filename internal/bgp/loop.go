package bgp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/session"
)

const (
	// The path to the router is looked up again this often while the session is down, and while it is up.
	pathIntervalDown = time.Second
	pathIntervalUp   = 10 * time.Second
	// turnTime is the gap between two nodes' restarts for an edited BGPPeer. FRR takes a second to accept a node again.
	turnTime = 3 * time.Second
	// bfdDelayEstablished is how long BFD waits once BGP is up. FRR replaces its BFD session at that moment, and
	// reports a failure if the old one was up.
	bfdDelayEstablished = time.Second
	// bfdDelayRestart is how long BFD waits after a graceful restart for a packet of the session that was parked.
	bfdDelayRestart = 2500 * time.Millisecond
	// bfdDelayRejected is how long BFD waits once the router answers but does not complete the session. A router in
	// BFD strict mode rejects BGP until BFD is up; one that is merely starting does not take this long.
	bfdDelayRejected = 15 * time.Second
)

// bgpSession is one connection to a router. The methods are those of session.Session.
type bgpSession interface {
	Status() session.Status
	Update([]session.Route)
	Close(session.Cease)
	Drop()
}

// sessionStarter starts a session, which wakes the peer's goroutine whenever its state changes.
type sessionStarter func(session.Config) bgpSession

// pathFinder reads the node's network. The methods are those of kernelPaths.
type pathFinder interface {
	find(p params, inUse path) (path, error)
	routerDiscovered() bool
	neighbourMissing(to path) bool
	stopDiscovery()
}

// peerLoop keeps one peer's BGP and BFD sessions in step with its configuration, its table and the node's network.
// Only the peer's goroutine uses it.
type peerLoop struct {
	node string
	peer *peer
	log  *slog.Logger

	start sessionStarter
	paths pathFinder
	bfd   bfdRunner

	config peerConfig
	// params are those in force. If the configuration's differ, they take effect at turnAt.
	params params
	turnAt time.Time
	// path is the zero path while the router cannot be reached.
	path          path
	pathCheckedAt time.Time
	// bfdStartAt is when BFD is to start, or the zero Time while the router does not answer.
	bfdStartAt time.Time
	// restartedAt is when the loop started, or last restarted its session gracefully.
	restartedAt time.Time

	// session is nil between attempts.
	session  bgpSession
	attempts attempts
	exporter exporter
	state    session.State
	// since is when the session last came up or went down.
	since time.Time
	// whyDropped is why it last went down.
	whyDropped string

	// reportPendingSince is when a changed report was first delayed, or the zero Time.
	reportPendingSince time.Time
	drops              uint64
}

func newPeerLoop(
	node string, p *peer, log *slog.Logger, start sessionStarter, paths pathFinder, openBFD bfdOpener,
) *peerLoop {
	return &peerLoop{
		node: node, peer: p, log: log, start: start, paths: paths, bfd: bfdRunner{open: openBFD, log: log},
		state: session.Idle, since: time.Now(), restartedAt: time.Now(),
	}
}

// run returns when the peer is removed or ctx ends.
func (l *peerLoop) run(ctx context.Context, upgraded func() bool) {
	for {
		c := l.peer.currentConfig()
		if c.removed || ctx.Err() != nil {
			l.stop(c, upgraded)
			return
		}
		l.readSession()
		l.reconfigure(c)
		l.reconcile()
		select {
		case <-ctx.Done():
		case <-l.peer.wake:
		case <-time.After(min(l.publish(), l.untilDue())):
		}
	}
}

// reconfigure applies new peer settings. It restarts the session only if they change the connection or the OPEN, and
// a session that works only when it is this node's turn, so that the router always has the other nodes' routes.
func (l *peerLoop) reconfigure(c peerConfig) {
	next, duplicateChanged := paramsOf(c.settings), c.duplicateOf != l.config.duplicateOf
	if next != paramsOf(l.config.settings) {
		l.turnAt = time.Now().Add(time.Duration(c.turn) * turnTime)
	}
	l.config = c
	// Once the router has a new password, a session with the old one only seems to work.
	mayWait := l.state == session.Established && next.password == l.params.password
	if !duplicateChanged && (next == l.params || mayWait && !reached(l.turnAt)) {
		return
	}
	if !duplicateChanged && l.routerKeepsRoutes() && next.differOnlyInTimers(l.params) {
		l.leaveRoutes()
	}
	l.disconnect(session.Reconfigured, "its BGPPeer or its password was changed")
	l.params, l.attempts = next, attempts{}
	l.path, l.pathCheckedAt = path{}, time.Time{}
}

// reconcile does whatever is due: it finds the path, runs BFD along it, dials, and hands the session its routes.
func (l *peerLoop) reconcile() {
	if l.bfd.failed() && l.state == session.Established {
		l.disconnect(session.BFDDown, "BFD lost contact with the router; "+session.BFDFailureFix)
	}
	if reached(l.nextPathCheck()) || l.paths.routerDiscovered() {
		l.checkPath()
	}
	l.bfd.reconcile(l.params.bfdPath(l.path), l.config.settings.BFD, !l.bfdStartAt.IsZero() && reached(l.bfdStartAt))
	if l.awaitsAttempt() && reached(l.attempts.nextAt) {
		l.session = l.start(l.attempts.begin(l.params.session(l.path, l.node)))
		l.setState(session.Active)
	}
	if l.state == session.Established {
		l.session.Update(l.exporter.changes(l.peer.table, l.params.nextHops(l.path, l.exporter.router)))
	} else {
		// The next session is sent the whole table, so its changes need not pile up.
		l.peer.table.takeDirty()
	}
}

func (l *peerLoop) awaitsAttempt() bool { return l.session == nil && l.path.valid() }

func reached(t time.Time) bool { return !time.Now().Before(t) }

// untilDue returns how soon the loop has work for which no event will wake it.
func (l *peerLoop) untilDue() time.Duration {
	wait := time.Until(l.nextPathCheck())
	if l.awaitsAttempt() {
		wait = min(wait, time.Until(l.attempts.nextAt))
	}
	if l.params != paramsOf(l.config.settings) {
		wait = min(wait, time.Until(l.turnAt))
	}
	if l.bfd.profile == nil || l.bfd.running() || l.bfdStartAt.IsZero() {
		return wait
	}
	if reached(l.bfdStartAt) {
		return min(wait, bfdRetryDelay)
	}
	return min(wait, time.Until(l.bfdStartAt))
}

func (l *peerLoop) nextPathCheck() time.Time {
	if l.state == session.Established {
		return l.pathCheckedAt.Add(pathIntervalUp)
	}
	return l.pathCheckedAt.Add(pathIntervalDown)
}

// checkPath looks up the path to the router. An established session outlasts a failed lookup, unless the node has lost
// the session's own address.
func (l *peerLoop) checkPath() {
	l.pathCheckedAt = time.Now()
	found, err := l.findPath()
	switch {
	case errors.Is(err, errTryAgain):
	case err == nil:
		if !found.sameEnds(l.path) {
			l.disconnect(session.Reconfigured, "the way to the router changed")
		}
		l.path = found
	case l.state != session.Established || errors.Is(err, errNoSuchAddress):
		l.disconnect(session.Reconfigured, err.Error())
		l.noteFailure(session.Failure{Message: err.Error()})
		l.path, l.state = path{}, session.Idle
	}
}

func (l *peerLoop) findPath() (path, error) {
	if l.config.duplicateOf != "" {
		l.paths.stopDiscovery()
		return path{}, fmt.Errorf("BGPPeer %q already connects this node to the same router; "+
			"delete one, or give them nodeSelectors that do not overlap", l.config.duplicateOf)
	}
	var inUse path
	if l.state == session.Established {
		inUse = l.path
	}
	return l.paths.find(l.params, inUse)
}

// readSession takes in the session's state and, if it has ended, its failure.
func (l *peerLoop) readSession() {
	if l.session == nil {
		return
	}
	status := l.session.Status()
	if status.Failure == nil {
		if status.State == session.Established && l.state != session.Established {
			l.exporter = exporter{router: status.Router}
		}
		l.setState(status.State)
		return
	}
	failure := *status.Failure
	l.dropSession()
	switch {
	case failure.WasEstablished:
		// The session may have come up and gone down again since the last reading.
		l.setState(session.Established)
		l.noteDown(failure.Message)
	case failure.Cause == session.Unanswered:
		l.bfdStartAt = time.Time{}
		failure.Message = cmp.Or(l.whyUnanswered(), failure.Message)
	default:
		l.bfdStartAt = cmp.Or(l.bfdStartAt, time.Now().Add(bfdDelayRejected))
	}
	l.setState(session.Active)
	l.attempts.schedule(failure, l.params, l.config.settings.ConnectTime)
	l.noteFailure(failure)
}

// noteFailure records why there is no session, and logs each new cause once.
func (l *peerLoop) noteFailure(failure session.Failure) {
	if l.attempts.note(failure) && !failure.WasEstablished {
		l.log.Warn("BGP session cannot be established", "why", failure.Message)
	}
}

// whyUnanswered explains a connection attempt that got no answer, if the node's own tables show the cause.
func (l *peerLoop) whyUnanswered() string {
	switch {
	case l.params.needsMultiHop(l.path):
		return fmt.Sprintf("%s is off-link, behind gateway %s, and eBGP reaches only a neighbour; "+
			"set ebgpMultiHop here and on the router", l.path.router, l.path.gateway)
	case !l.path.gateway.IsValid() && l.paths.neighbourMissing(l.path):
		return fmt.Sprintf("no host on the link answers for %s; check peerAddress, and that the router is up",
			l.path.router)
	}
	return ""
}

// disconnect ends the session, if there is one, for a cause of this node's own.
func (l *peerLoop) disconnect(code session.Cease, why string) {
	l.closeSession(code)
	if l.state == session.Established {
		l.noteDown(why)
	}
	if l.state != session.Idle {
		l.setState(session.Active)
	}
}

func (l *peerLoop) noteDown(why string) {
	l.log.Warn("BGP session is down", "why", why)
	l.whyDropped = why
}

func (l *peerLoop) closeSession(why session.Cease) {
	if l.session != nil {
		l.session.Close(why)
	}
	l.session = nil
}

func (l *peerLoop) dropSession() {
	if l.session != nil {
		l.session.Drop()
	}
	l.session = nil
}

// setState does what follows from the session coming up or going down.
func (l *peerLoop) setState(state session.State) {
	now := time.Now()
	switch wasUp, isUp := l.state == session.Established, state == session.Established; {
	case isUp && !wasUp:
		l.log.Info("BGP session is established", "router", l.path.router, "source", l.path.local)
		l.attempts.succeeded()
		l.since, l.bfdStartAt = now, now.Add(l.bfdDelay())
	case wasUp && !isUp:
		l.since, l.bfdStartAt = now, time.Time{}
		l.attempts.sessionEnded()
		l.drops++
	case state == session.OpenConfirm:
		l.bfdStartAt = cmp.Or(l.bfdStartAt, now.Add(bfdDelayRejected))
	}
	l.state = state
}

// bfdDelay returns how long BFD waits now that BGP is up.
func (l *peerLoop) bfdDelay() time.Duration {
	if l.bfd.running() {
		return 0
	}
	return max(bfdDelayEstablished, bfdDelayRestart-time.Since(l.restartedAt))
}
