package election

import (
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// outcome is a state's answer to an event.
type outcome struct {
	state state
	// actions are carried out in order.
	actions []action
	// then is another event to handle in the new state, or nil.
	then event
}

func enter(s state, actions ...action) outcome { return outcome{state: s, actions: actions} }

// after puts some actions before the outcome's own.
func (o outcome) after(actions ...action) outcome {
	o.actions = slices.Concat(actions, o.actions)
	return o
}

// andReview has the new state look at the address afresh.
func (o outcome) andReview() outcome {
	o.then = review{}
	return o
}

// An action is something that a state wants done.
type action interface{ isAction() }

type (
	// report and displace go to the Machine's caller.
	report   struct{ Change }
	displace struct{ Record }

	// askAt sets the start of the next query, and askBy brings it forward. Neither touches an open query.
	askAt struct{ time time.Time }
	askBy struct{ time time.Time }
	// cancelQuery closes the query. So does endQuery, which also says that this node knows all that it can.
	cancelQuery struct{}
	endQuery    struct{}
	// recheck has a new query owed at once.
	recheck struct{}
	// askNode sends one question to a peer's MAC, outside any query.
	askNode struct{ peer *liveness.Peer }

	// takeOver ends all asking, and starts a new owner's announcements with these gaps.
	takeOver struct{ gaps []time.Duration }
	// announceAgain starts a takeover's run afresh, and repeatAnnouncements goes through its repeats again.
	announceAgain       struct{}
	repeatAnnouncements struct{}
	announceSoon        struct{}
	stopAnnouncing      struct{}

	setBackoff    struct{ backoff }
	noteConflict  struct{ conflict }
	clearConflict struct{}

	// watch says which peers the address depends on from now on, and check has one probed until it next answers.
	watch struct{ liveness.Interest }
	check struct{ peer *liveness.Peer }
	// noteRecord and noteWinner are evidence for liveness: the peer has just written a record, or won a contest.
	noteRecord struct{ peer *liveness.Peer }
	noteWinner struct{ peer *liveness.Peer }
)

func (report) isAction()              {}
func (displace) isAction()            {}
func (askAt) isAction()               {}
func (askBy) isAction()               {}
func (cancelQuery) isAction()         {}
func (endQuery) isAction()            {}
func (recheck) isAction()             {}
func (askNode) isAction()             {}
func (takeOver) isAction()            {}
func (announceAgain) isAction()       {}
func (repeatAnnouncements) isAction() {}
func (announceSoon) isAction()        {}
func (stopAnnouncing) isAction()      {}
func (setBackoff) isAction()          {}
func (noteConflict) isAction()        {}
func (clearConflict) isAction()       {}
func (watch) isAction()               {}
func (check) isAction()               {}
func (noteRecord) isAction()          {}
func (noteWinner) isAction()          {}

// apply carries out an action.
func (a *address) apply(act action) {
	m := a.m
	switch act := act.(type) {
	case report:
		m.actions.Changes = append(m.actions.Changes, act.Change)
	case displace:
		m.actions.Displaced = append(m.actions.Displaced, Displacement{Address: a.ip, Record: act.Record})
	case askAt:
		if !a.query.open() {
			a.query.due = act.time
		}
	case askBy:
		if !a.query.open() {
			a.query.due = earliest(a.query.due, act.time)
		}
	case cancelQuery:
		a.query.cancel()
	case endQuery:
		a.endQuery()
	case recheck:
		a.query.oweRecheck()
	case askNode:
		a.link.send(a.link.ServiceQuestion(a.ip, act.peer.MAC))
	case takeOver:
		a.settle()
		a.query, a.announcer, a.backoff.until = query{}, announcer{}, time.Time{}
		a.announcer.start(m.now, act.gaps)
	case announceAgain:
		a.announcer.start(m.now, takeoverGaps)
	case repeatAnnouncements:
		a.announcer.repeatRun(m.now)
	case announceSoon:
		a.announcer.hasten(m.now)
	case stopAnnouncing:
		a.announcer.stop()
	case setBackoff:
		a.backoff = act.backoff
	case noteConflict:
		m.conflicts[a.ip] = act.conflict
	case clearConflict:
		delete(m.conflicts, a.ip)
	case watch:
		a.monitor(act.Interest)
	case check:
		a.link.Check(act.peer)
	case noteRecord:
		a.link.HearRecord(act.peer)
	case noteWinner:
		a.link.HearWinner(act.peer)
	}
}
