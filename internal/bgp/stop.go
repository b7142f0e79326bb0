package bgp

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
)

const (
	// reopenTime is how long a stopping speaker tries to get its session back. GoBGP turns a node away for 5 s, and the
	// pod has 10 s of grace.
	reopenTime = 7 * time.Second
	// routerReadTime lets a router take in the table. If a session ends before that, the router drops the routes that
	// it had kept from the one before (RFC 4724, section 4.2), and BGP has no acknowledgement to wait for.
	routerReadTime = time.Second
	// reopenStep is how often the session is looked at meanwhile, if no event comes.
	reopenStep = 20 * time.Millisecond
)

// stop withdraws the routes, unless the router is to keep them through a graceful restart: in an upgrade, or always if
// the BGPPeer says so. A speaker that stops on a cordoned node is taken to go down with the node, so its routes are
// never kept.
func (l *peerLoop) stop(c peerConfig, upgraded func() bool) {
	switch {
	case c.removed:
		l.closeSession(session.Deconfigured)
	case !c.cordoned && l.params.gracefulRestart:
		l.leaveRoutes()
	case !c.cordoned && l.routerKeepsRoutes() && upgraded():
		l.lengthenRestartTime()
		l.leaveRoutes()
	default:
		l.closeSession(session.Shutdown)
	}
	l.bfd.close()
}

func (l *peerLoop) routerKeepsRoutes() bool {
	return l.state == session.Established && l.exporter.router.GracefulRestart
}

// leaveRoutes ends BGP and BFD in such a way that a router with graceful restart keeps the routes.
func (l *peerLoop) leaveRoutes() {
	l.bfd.park(l.params.restartTime())
	l.dropSession()
	l.restartedAt = time.Now()
}

// lengthenRestartTime has the router wait for as long as pulling an image may take. Only an OPEN carries the restart
// time, so this restarts the session once, gracefully.
func (l *peerLoop) lengthenRestartTime() {
	if l.session.Status().Routes == 0 {
		return
	}
	l.log.Info("asking the router to keep the routes through the upgrade", "for", longRestartTime)
	hadBFD := l.bfd.status.State == bfd.Up
	l.params.gracefulRestart = true
	l.leaveRoutes()
	l.setState(session.Active)
	for limit := time.Now().Add(reopenTime); !reached(limit) || l.state == session.Established; {
		l.readSession()
		l.reconcile()
		awaitsBFD := hadBFD && l.bfd.status.State != bfd.Up && !reached(limit)
		if l.state == session.Established && reached(l.since.Add(routerReadTime)) && !awaitsBFD {
			return
		}
		select {
		case <-l.peer.wake:
		case <-time.After(reopenStep):
		}
	}
	l.log.Warn("the session did not come back in time, so the router may drop the routes before the upgrade is done")
}
