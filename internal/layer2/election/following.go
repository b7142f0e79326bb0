package election

import (
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// This file has the states of a follower, a node that does not own the address: Listening, Waiting, Asking and
// StandingIn. turn.go says when a follower claims.

// A node that should no longer answer, as the owner or as a stand-in, does so for this long, so that the node that
// takes its place leaves no gap.
const overlapTime = 2 * time.Second

// ownerInfo is what a follower knows of the owner.
type ownerInfo struct {
	// owner is nil if none is known. former is the last that was.
	owner, former *liveness.Peer
	// presumed is true if the owner has not answered, and only its record or its past says that it owns the address.
	presumed bool
	// heardAt is when the owner was last heard, or last asked for.
	heardAt time.Time
	// notBefore puts off the next query, after one that found the address taken or could not tell.
	notBefore time.Time
	// yielded is true from when this node gave the address up until it hears the winner again.
	yielded bool
	metalLB metalLBAnswers
}

func (s ownerInfo) knownOwner() *liveness.Peer { return s.owner }

// follower is the data of a follower that may have cause to claim the address.
type follower struct {
	ownerInfo
	// wantedSince is when it came to have cause. It is zero if it has none.
	wantedSince time.Time
}

func (s listening) next(in *situation, e event) outcome {
	f := follower{ownerInfo: s.ownerInfo}
	switch e := e.(type) {
	case review:
		return f.review(in, follower.idle)
	case claimHeard:
		if e.peer != s.owner || s.presumed || s.yielded || in.plan.firstOwner == in.node.Name {
			return f.hearOwner(in, e.peer)
		}
		// Most frames only confirm what is known, and need no review: they put off the next query.
		s.heardAt = in.now
		return enter(s, askAt{in.query.due.Add(in.now.Sub(f.heardAt))})
	case takenForOwner:
		// One of the two is wrong. The query shows which, and makes any owner announce.
		return enter(s, recheck{}).andReview()
	case queryStarted:
		return enter(asking{f})
	}
	return enter(s)
}

func (s waiting) next(in *situation, e event) outcome {
	switch e := e.(type) {
	case review:
		return s.review(in, follower.idle)
	case claimHeard:
		return s.hearOwner(in, e.peer)
	case queryStarted:
		return enter(asking(s))
	}
	return enter(s)
}

func (s asking) next(in *situation, e event) outcome {
	switch e := e.(type) {
	case review:
		return s.review(in, func(f follower) state { return asking{f} })
	case claimHeard:
		return s.hearAnswer(in, e.peer)
	case queryEnded:
		return s.conclude(in, e.findings, false, func(f follower) state {
			if f.owner == nil || f.presumed || !f.wants(in) {
				f.heardAt = in.now
			}
			return f.idle()
		})
	}
	return enter(s)
}

// next goes on with the address's queries, as the other followers do, but without leaving the state for them.
func (s standingIn) next(in *situation, e event) outcome {
	switch e := e.(type) {
	case review:
		return s.review(in, func(f follower) state {
			if !f.mayStandIn(in) || f.owner.Status() == liveness.Unknown || f.owner.LosesTraffic() {
				return f.afterStandingIn(in)
			}
			return standingIn{f, earliest(s.until, in.now.Add(overlapTime))}
		})
	case claimHeard:
		if in.query.open() {
			return s.hearAnswer(in, e.peer)
		}
		return s.hearOwner(in, e.peer)
	case timeUp:
		return enter(s.afterStandingIn(in))
	case queryEnded:
		// Until the owner's speaker is back only its stand-ins answer, so silence is expected.
		return s.conclude(in, e.findings, s.until.IsZero(), func(f follower) state {
			if f.heardAt = in.now; f.owner != s.owner {
				return f.idle()
			}
			return standingIn{f, s.until}
		})
	}
	return enter(s)
}

// idle returns the state of a follower between queries.
func (f follower) idle() state {
	if f.wantedSince.IsZero() {
		return listening{f.ownerInfo}
	}
	return waiting{f}
}

func (f follower) afterStandingIn(in *situation) state {
	if in.query.open() {
		return asking{f}
	}
	return f.idle()
}

// review decides whom to watch, whether to take over at once or to stand in, and when to ask next. If neither, the
// calling state chooses the next with otherwise.
func (f follower) review(in *situation, otherwise func(follower) state) outcome {
	place := watchers
	if f.owner != nil && !in.plan.KernelsAnswer {
		place = in.placeInSuccession(f.owner)
	}
	var watched watch
	if place < watchers && !f.owner.Removed() {
		watched.Owner = f.owner
	}
	if in.noCarrier {
		return enter(f.idle(), watched, endQuery{})
	}
	if place == 0 && in.tier != noTier && f.owner.Failed() && !in.link.Isolated() &&
		slices.Contains(in.justFailed, f.owner) {
		// The first successor needs no query: the probes have just asked all that there is to ask.
		return claim(in, f.ownerInfo, f.causeOfClaim(in)).after(watched)
	}
	next := askAt{f.planQuery(in, place)}
	if watched.Owner != nil && f.mayStandIn(in) && f.owner.Status() == liveness.SpeakerAway &&
		in.plan.tierOf(f.owner.Node.Name) != noTier {
		// While an owner's speaker is away its kernel still forwards, so the address has no need to move.
		return enter(standingIn{follower: f}, watched, next)
	}
	return enter(otherwise(f), watched, next)
}

func (f follower) mayStandIn(in *situation) bool {
	return f.owner != nil && in.mayStandIn && !in.link.CutOff() && !in.plan.KernelsAnswer
}

// hearOwner takes in a node's claim to the address.
func (f follower) hearOwner(in *situation, owner *liveness.Peer) outcome {
	f.follow(in, owner, false)
	if owner.LosesTraffic() {
		// It is heard, so Kubernetes or the probes are behind, and need time.
		f.notBefore = in.now.Add(retryInterval)
	}
	actions := []action{endQuery{}, clearConflict{}}
	if f.yielded {
		// The answers may be those of MetalLB on that node, whose speaker cannot hear them and still follows this one.
		f.yielded, actions = false, append(actions, askNode{owner})
	}
	return enter(f.idle(), actions...).andReview()
}

// hearAnswer is hearOwner during a query, which it ends. This node may then take the address from that owner.
func (f follower) hearAnswer(in *situation, owner *liveness.Peer) outcome {
	if f.follow(in, owner, false); !owner.LosesTraffic() && f.turnHasCome(in) {
		return claim(in, f.ownerInfo, f.causeOfClaim(in)).after(clearConflict{})
	}
	return f.hearOwner(in, owner)
}

// follow notes who owns the address.
func (f *follower) follow(in *situation, owner *liveness.Peer, presumed bool) {
	if owner != f.owner {
		f.forgetOwner()
		f.wantedSince, f.notBefore = time.Time{}, time.Time{}
	}
	f.owner, f.heardAt, f.presumed = owner, in.now, presumed
}

func (s *ownerInfo) forgetOwner() { s.owner, s.former = nil, s.lastOwner() }

// lastOwner returns the owner or, if none is known, the last that was. It may be nil.
func (s ownerInfo) lastOwner() *liveness.Peer {
	if s.owner != nil {
		return s.owner
	}
	return s.former
}
