package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Three questions ride out loss, and take 120 ms: RFC 5227's seconds cannot sit in the path of a failover.
	questionsPerQuery = 3
	questionInterval  = 40 * time.Millisecond
)

// query asks everyone who has an address, a few times. An owner's answer ends it early.
type query struct {
	// due is when it starts or, while it is open, takes its next step. It is zero while a question is queued.
	due time.Time
	// recheck asks for a new query as soon as possible, since frames may have been missed.
	recheck bool

	open, queued bool
	sent         int
	findings     findings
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
	// asked is the MAC to which the questions went, or zero for everyone. echoed is true if an echo was answered.
	asked  view.MAC
	echoed bool
}

// startBy has a query start no later than t, unless one is open.
func (q *query) startBy(t time.Time) {
	if !q.open {
		q.due = earliest(q.due, t)
	}
}

func (q *query) cancel() { *q = query{recheck: q.recheck} }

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
	if !q.open {
		*q, e = query{open: true, findings: findings{recheck: q.recheck, asked: a.whomToAsk()}}, queryStarted{}
	}
	q.due, q.queued = time.Time{}, true
	a.link.pacer.questions = append(a.link.pacer.questions, a)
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
		l.send(l.ServiceQuestion(a.ip, q.findings.asked))
	} else {
		l.send(l.DuplicateProbe(a.ip, q.findings.asked))
	}
	if q.findings.asked == nobody {
		l.transmit(frame.Frame{Kind: frame.Echo, Address: a.ip})
	}
	q.queued, q.sent, q.due = false, q.sent+1, a.m.now.Add(questionInterval)
}
