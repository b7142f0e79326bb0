package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// State names what this node does about one address.
type State string

// The states. docs/internals/election.md draws the transitions, and a test checks the drawing.
const (
	Unlinked   State = "Unlinked"   // this node has no link to the address's network
	Listening  State = "Listening"  // it has no cause to claim the address
	Waiting    State = "Waiting"    // it has cause to claim it, and waits for its turn
	Asking     State = "Asking"     // it asks who has the address
	StandingIn State = "StandingIn" // it answers with the MAC of an owner whose speaker is away
	Owning     State = "Owning"     // it answers and announces
	Unverified State = "Unverified" // it answers, but may have been replaced, so it asks before it announces again
	Leaving    State = "Leaving"    // it is no candidate any more, and answers only until its successor does
)

// A state is a State with its data. Those of a follower are in following.go, and those of an owner in owning.go.
type state interface {
	name() State
	// next returns the state that an event leads to, and another event to handle there, if any.
	next(a *address, e event) (state, event)
}

type (
	unlinked  struct{}
	listening struct{ sighting }
	waiting   struct{ following }
	asking    struct{ following }
	// standingIn has an end, until, once the owner's speaker is back or the address is about to move.
	standingIn struct {
		following
		until time.Time
	}
	owning     struct{ ownership }
	unverified struct{ ownership }
	leaving    struct{ until time.Time }
)

func (unlinked) name() State   { return Unlinked }
func (listening) name() State  { return Listening }
func (waiting) name() State    { return Waiting }
func (asking) name() State     { return Asking }
func (standingIn) name() State { return StandingIn }
func (owning) name() State     { return Owning }
func (unverified) name() State { return Unverified }
func (leaving) name() State    { return Leaving }

// An event is something that happens to one address. A state ignores those that mean nothing to it.
type event interface{ isEvent() }

type (
	// review: the plan, or a verdict on a peer or a link, may have changed.
	review struct{}
	// withdrawn: the address is no longer to be announced.
	withdrawn struct{}
	// interrupted: other nodes may have given this one up for dead.
	interrupted struct{}
	// timeUp: the time in which the state was to end has come.
	timeUp struct{}
	// queryStarted and queryEnded enclose a query that no owner has answered.
	queryStarted struct{}
	queryEnded   struct{ findings }
	// claimHeard: a node announced the address as its own, or answered for it.
	claimHeard struct {
		peer   *liveness.Peer
		answer bool
	}
	// questionHeard: another speaker asked everyone for the address.
	questionHeard struct{}
	// strangerHeard: outside a query, a host that is no node announced the address, or answered for it.
	strangerHeard struct{ answer bool }
)

func (review) isEvent()        {}
func (withdrawn) isEvent()     {}
func (interrupted) isEvent()   {}
func (timeUp) isEvent()        {}
func (queryStarted) isEvent()  {}
func (queryEnded) isEvent()    {}
func (claimHeard) isEvent()    {}
func (questionHeard) isEvent() {}
func (strangerHeard) isEvent() {}

// handle is the one place where an address's state changes. Nothing that it calls calls it: a state that needs more
// done returns the next event.
func (a *address) handle(e event) {
	for e != nil {
		from := a.state.name()
		a.state, e = a.next(e)
		if to := a.state.name(); to != from {
			a.m.actions.Transitions = append(a.m.actions.Transitions, Transition{Address: a.ip, From: from, To: to})
		}
	}
	a.publish()
	a.schedule()
}

// next deals with what is the same in every state, the loss or change of the link, and leaves the rest to the state.
func (a *address) next(e event) (state, event) {
	switch e.(type) {
	case withdrawn:
		return a.moveTo(nil, causeWithdrawn), review{}
	case review:
		if l := a.chooseLink(); l != a.link {
			return a.moveTo(l, causeLinkChanged(a.link, a.tier != noTier)), review{}
		}
	}
	return a.state.next(a, e)
}

func (s unlinked) next(a *address, _ event) (state, event) {
	a.monitor(liveness.Interest{})
	a.settle()
	return s, nil
}
