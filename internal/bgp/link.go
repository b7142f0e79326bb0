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
	// The node's addresses and routes are looked at this often while a session is down, and while it is up.
	surveyWhileDown = time.Second
	surveyWhileUp   = 10 * time.Second
	// redialDelay follows a failure that we found rather than GoBGP, and matches its own idle time.
	redialDelay = 5 * time.Second
	// FRR replaces its BFD session just after BGP comes up, and if the old one was up it takes that for a failure.
	bfdAfterEstablished = time.Second
	// A router in BFD's strict mode turns BGP away until BFD is up. One that is merely starting does not take this long.
	bfdAfterRebuffed = 15 * time.Second
)

// link keeps one peer's sessions in step with its orders. It belongs to that peer's goroutine.
type link struct {
	host *host
	peer *peer
	log  *slog.Logger

	orders  orders
	plan    plan
	finder  finder
	session *gobgp.Session
	export  exporter
	watch   watch

	// path is the zero path while the router cannot be reached.
	path       path
	surveyedAt time.Time
	redialAt   time.Time
	// bfdFrom is when BFD is to start, or the zero Time while the router does not answer.
	bfdFrom time.Time

	state gobgp.State
	// offer outlives the connection that brought it, so that the next one starts with the right next hops.
	offer *gobgp.Offer
	story story

	tally     tally
	countedAt time.Time
}

func newLink(h *host, p *peer) *link {
	log := h.log.With("peer", p.name)
	session := h.sessions.Get(log)
	return &link{
		host: h, peer: p, log: log, session: session, state: gobgp.Idle,
		finder: finder{wake: p.wake},
		export: exporter{table: p.table, session: session},
		watch:  watch{ports: &h.ports, wake: p.wake, log: log},
		story:  story{since: time.Now()},
	}
}

func (l *link) run(ctx context.Context) {
	defer l.finder.close()
	for {
		o := l.peer.orders()
		if o.retired || ctx.Err() != nil {
			l.stop(!o.retired && l.plan.gracefulRestart)
			return
		}
		l.obey(o)
		l.converge(ctx)
		select {
		case <-ctx.Done():
		case <-l.peer.wake:
		case <-l.session.Changed():
			l.readSession()
		case <-time.After(min(l.publish(), l.untilDue())):
		}
	}
}

func (l *link) stop(gracefully bool) {
	// Any Cease would make the router drop the routes that graceful restart is there to keep.
	if gracefully {
		l.watch.park()
		return
	}
	l.check(l.session.HangUp())
	l.watch.close()
	l.check(l.host.sessions.Put(l.session))
}

// obey restarts the session only for a change that it cannot take while up. BFD settings and selectors are not such.
func (l *link) obey(o orders) {
	if next := planOf(o.settings); next != l.plan || o.rival != l.orders.rival {
		l.hangUp("its BGPPeer or its password was changed")
		l.plan, l.path, l.offer = next, path{}, nil
		l.surveyedAt, l.redialAt = time.Time{}, time.Time{}
		l.story.failure = ""
	}
	l.orders = o
}

func (l *link) converge(ctx context.Context) {
	if l.watch.failed() && l.state == gobgp.Established {
		l.hangUp("BFD lost contact with the router; check the link, and that neither end is too busy for the BFD intervals")
	}
	if !time.Now().Before(l.nextSurvey()) || l.finder.news() {
		l.survey()
	}
	l.watch.converge(l.plan.bfdPath(l.path), l.orders.settings.BFD, !l.bfdFrom.IsZero() && !time.Now().Before(l.bfdFrom))
	if !l.path.valid() {
		return
	}
	dial := !l.session.Dialled() && !time.Now().Before(l.redialAt)
	if identity := l.plan.identity(l.path, l.host.node); dial && identity != l.session.Identity() {
		if !l.check(l.export.reset(identity)) {
			return
		}
	}
	l.export.flush(ctx, l.plan.nextHops(l.path, l.offer))
	if dial && ctx.Err() == nil {
		l.check(l.session.Dial(l.plan.peer(l.path)))
	}
}

// untilDue says how soon converge has work that no event will announce.
func (l *link) untilDue() time.Duration {
	wait := time.Until(l.nextSurvey())
	if l.watch.profile != nil && !l.watch.running() && !l.bfdFrom.IsZero() {
		return min(wait, cmp.Or(max(time.Until(l.bfdFrom), 0), reopenDelay))
	}
	return wait
}

func (l *link) nextSurvey() time.Time {
	if l.state == gobgp.Established {
		return l.surveyedAt.Add(surveyWhileUp)
	}
	return l.surveyedAt.Add(surveyWhileDown)
}

// survey finds the way to the router. An established session keeps its ends for as long as the node has its address.
func (l *link) survey() {
	l.surveyedAt = time.Now()
	found, err := l.findPath()
	switch {
	case errors.Is(err, errTryAgain):
	case err == nil:
		if !found.sameEnds(l.path) {
			l.hangUp("the way to the router changed")
		}
		l.path = found
	case l.state != gobgp.Established || errors.Is(err, errNoSuchAddress):
		l.hangUp(err.Error())
		l.fail(err.Error())
		l.path = path{}
	}
}

func (l *link) findPath() (path, error) {
	if l.orders.rival != "" {
		l.finder.close()
		return path{}, fmt.Errorf("BGPPeer %q already connects this node to the same router; delete one, or give them nodeSelectors that do not overlap", l.orders.rival)
	}
	if l.plan.link != "" {
		return l.finder.find(l.plan.link, l.state == gobgp.Established)
	}
	l.finder.close()
	source := l.plan.source
	if l.state == gobgp.Established {
		source = l.path.local
	}
	found, err := findPath(l.plan.router, source, l.plan.vrf)
	// GoBGP sends with a TTL of 1 only if it knows the router's ASN.
	if err == nil && l.plan.peerASN == 0 && l.plan.outOfReach(found) {
		return path{}, errors.New(offLink(found))
	}
	return found, err
}

func (l *link) readSession() {
	status, err := l.session.Status()
	if !l.check(err) {
		return
	}
	l.offer = cmp.Or(status.Offer, l.offer)
	if status.Failure != nil && status.Failure.WasEstablished {
		l.enter(gobgp.Established)
		l.hangUp(status.Failure.Message)
		return
	}
	l.enter(status.State)
	if status.Failure != nil {
		l.attemptFailed(*status.Failure)
	}
}

func (l *link) attemptFailed(failure gobgp.Failure) {
	if failure.Unanswered {
		l.bfdFrom = time.Time{}
		l.fail(cmp.Or(l.plan.whyUnanswered(l.path), failure.Message))
		return
	}
	l.bfdFrom = cmp.Or(l.bfdFrom, time.Now().Add(bfdAfterRebuffed))
	switch {
	case !l.session.Dialled():
		l.redialAt = time.Now().Add(redialDelay)
	case l.state == gobgp.Idle && failure.Message != l.story.failure:
		// A router that is starting turns the first connection away, so only a repeated failure earns a rest.
		l.hangUp(failure.Message)
	}
	l.fail(failure.Message)
}

// hangUp ends the connection, if any. The next converge dials afresh, which skips the five seconds for which GoBGP
// would idle.
func (l *link) hangUp(why string) {
	if l.state == gobgp.Established {
		l.log.Warn("BGP session is down", "why", why)
		l.story.dropped, l.story.failure = why, ""
	}
	l.check(l.session.HangUp())
	l.enter(gobgp.Idle)
}

func (l *link) enter(state gobgp.State) {
	if (state == gobgp.Established) != (l.state == gobgp.Established) {
		l.story.since, l.bfdFrom = time.Now(), time.Time{}
		if state == gobgp.Established {
			if l.bfdFrom = time.Now(); !l.watch.running() {
				l.bfdFrom = l.bfdFrom.Add(bfdAfterEstablished)
			}
			l.log.Info("BGP session is established", "router", l.path.router, "source", l.path.local)
			l.story.failure = ""
		} else {
			l.tally.drops++
		}
	}
	if state == gobgp.OpenConfirm {
		l.bfdFrom = cmp.Or(l.bfdFrom, time.Now().Add(bfdAfterRebuffed))
	}
	l.state = state
}

func (l *link) fail(why string) {
	if why != l.story.failure {
		l.log.Warn("BGP session cannot be established", "why", why)
	}
	l.story.failure = why
}

// check reports an error of GoBGP's, which no configuration should be able to cause, and says whether there was none.
func (l *link) check(err error) bool {
	if err != nil {
		l.fail(err.Error())
	}
	return err == nil
}

// router returns the router's address as far as it is known.
func (l *link) router() netip.Addr { return cmp.Or(l.plan.router, l.path.router) }
