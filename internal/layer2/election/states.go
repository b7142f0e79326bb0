package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/reason"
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

// owns reports whether the node answers with its own MAC.
func (s State) owns() bool { return s == Owning || s == Unverified || s == Leaving }

// A state is a State with its data. Those of a follower are in following.go, and those of an owner in owning.go.
type state interface {
	name() State
	// next says what an event leads to. It changes nothing.
	next(in *situation, e event) outcome
}

type (
	unlinked  struct{}
	listening struct{ ownerInfo }
	waiting   struct{ follower }
	asking    struct{ follower }
	// standingIn has an end, until, once the owner's speaker is back or the address is about to move.
	standingIn struct {
		follower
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
	// review: the plan, or the status of a peer or a link, may have changed.
	review struct{}
	// withdrawn: the address is no longer to be announced.
	withdrawn struct{}
	// linkChanged: the address belongs on another link now, or on none.
	linkChanged struct{ why reason.Why }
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
	// takenForOwner: another speaker asked this node by its MAC, and so believes that it owns the address.
	takenForOwner struct{}
	// strangerHeard: outside a query, a host that is no node announced the address, or answered for it.
	strangerHeard struct{ answer bool }
)

func (review) isEvent()        {}
func (withdrawn) isEvent()     {}
func (linkChanged) isEvent()   {}
func (interrupted) isEvent()   {}
func (timeUp) isEvent()        {}
func (queryStarted) isEvent()  {}
func (queryEnded) isEvent()    {}
func (claimHeard) isEvent()    {}
func (questionHeard) isEvent() {}
func (takenForOwner) isEvent() {}
func (strangerHeard) isEvent() {}

// transition deals with what is the same in every state, the loss or change of the link, and leaves the rest to the
// state.
func transition(s state, in *situation, e event) outcome {
	changed, ok := e.(linkChanged)
	if !ok {
		return s.next(in, e)
	}
	owns, linked := s.name().owns(), in.link != nil
	if owns && linked && in.tier != noTier {
		// It takes the address along.
		return claim(in, ownerInfo{}, changed.why)
	}
	out := enter(unlinked{}, cancelQuery{}, setBackoff{}, clearConflict{}).andReview()
	if linked {
		out.state = listening{}
	}
	if owns {
		return out.after(release(in, changed.why)...)
	}
	return out
}

func (s unlinked) next(*situation, event) outcome { return enter(s, watch{}, endQuery{}) }
