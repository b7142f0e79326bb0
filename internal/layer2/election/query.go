package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Three questions ride out loss, and take 120 ms: RFC 5227's seconds cannot sit in the path of a failover.
	questionsPerQuery = 3
	questionInterval  = 40 * time.Millisecond
)

// queryPhase is the state of an address's query. A recheck is a query that is owed at once, because frames may have
// been missed. It stays owed through changes of the address's State, until a query opens or this node claims.
type queryPhase uint8

const (
	queryIdle        queryPhase = iota // the next query starts when it is due, if ever
	queryOpen                          // its questions are going out
	recheckOwed                        // the next query is to start as soon as the link allows
	recheckOwedAfter                   // the open query began too early to count as the recheck, which follows it
)

// query asks everyone who has an address, a few times. An owner's answer ends it early.
type query struct {
	phase queryPhase
	// due is when it starts or, while it is open, takes its next step. It is zero while a question is queued.
	due time.Time

	queued   bool
	sent     int
	findings findings
}

// findings is what a query turned up besides an owner.
type findings struct {
	// recheck is true if the query was a recheck.
	recheck bool
	// standInForSelf is true if another node answered with this node's MAC. standInFor is the owner of any other MAC
	// with which a node answered.
	standInForSelf bool
	standInFor     *liveness.Peer
	// stranger is a MAC that no Speaker lists.
	stranger view.MAC
	// unfitOwner answered, but should not have the address.
	unfitOwner *liveness.Peer
}

func (q *query) open() bool { return q.phase == queryOpen || q.phase == recheckOwedAfter }

func (q *query) owesRecheck() bool { return q.phase == recheckOwed || q.phase == recheckOwedAfter }

func (q *query) oweRecheck() {
	if q.open() {
		q.phase = recheckOwedAfter
	} else {
		q.phase = recheckOwed
	}
}

func (q *query) cancel() {
	if q.owesRecheck() {
		*q = query{phase: recheckOwed}
	} else {
		*q = query{}
	}
}

// endQuery closes the query because this node now knows who has the address.
func (a *address) endQuery() {
	a.query.cancel()
	a.settle()
}

// advanceQuery takes the step that is due, and returns the event that this causes, if any.
func (a *address) advanceQuery() event {
	q := &a.query
	if q.sent == questionsPerQuery {
		defer a.endQuery()
		return queryEnded{q.findings}
	}
	var e event
	if !q.open() {
		*q, e = query{phase: queryOpen, findings: findings{recheck: q.owesRecheck()}}, queryStarted{}
	}
	q.due, q.queued = time.Time{}, true
	if p := &a.link.pacer; q.sent == 0 {
		p.questions = append(p.questions, a)
	} else {
		p.followUps = append(p.followUps, a)
	}
	return e
}

// sendQuestion is called when the pacer has room for a question that the address queued.
func (a *address) sendQuestion() {
	q, l := &a.query, a.link
	if !q.queued {
		return
	}
	if q.sent == 1 {
		// One of the questions gets past anti-spoofing. hearStranger allows for the proxy ARP that it draws.
		l.send(l.ServiceQuestion(a.ip, view.MAC{}))
	} else {
		l.send(l.DuplicateProbe(a.ip, view.MAC{}))
	}
	q.queued, q.sent, q.due = false, q.sent+1, a.m.now.Add(questionInterval)
}
