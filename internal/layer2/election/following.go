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

// sighting is what a follower knows of the owner.
type sighting struct {
	// owner is nil if none is known. former is the last that was.
	owner, former *liveness.Peer
	// presumed is true if the owner has not answered, and only its record or its past says that it owns the address.
	presumed bool
	// heardAt is when the owner was last heard, or last asked for.
	heardAt time.Time
	// notBefore puts off the next query, after one that found the address taken or could not tell.
	notBefore time.Time
}

func (s sighting) knownOwner() *liveness.Peer { return s.owner }

// following is the data of a follower that may have cause to claim the address.
type following struct {
	sighting
	// wantedSince is when it came to have cause. It is zero if it has none.
	wantedSince time.Time
}

func (s listening) next(a *address, e event) (state, event) {
	if claim, ok := e.(claimHeard); ok && claim.peer == s.owner && !s.presumed {
		// Most frames only confirm what is known, and need no review: they put off the next query.
		a.query.due, s.heardAt = a.query.due.Add(a.m.now.Sub(s.heardAt)), a.m.now
		return s, nil
	}
	return following{sighting: s.sighting}.next(a, e)
}

func (s standingIn) next(a *address, e event) (state, event) {
	switch e := e.(type) {
	case review:
		return s.review(a, s)
	case claimHeard:
		return s.hearOwner(a, e.peer), review{}
	case timeUp:
		return s.resume(a), nil
	case queryEnded:
		owner := s.owner
		// While it stands in with no end, this node is the one that would have answered: silence says nothing.
		if why, claims := s.conclude(a, e.findings, s.until.IsZero()); claims {
			return a.claim(s.sighting, why), review{}
		}
		if s.heardAt = a.m.now; s.owner != owner {
			return s.resume(a), review{}
		}
		return s, review{}
	}
	return s, nil
}

// next serves the states Listening, Waiting and Asking, between which resume chooses.
func (f following) next(a *address, e event) (state, event) {
	switch e := e.(type) {
	case review:
		return f.review(a, a.state)
	case claimHeard:
		return f.hearOwner(a, e.peer), review{}
	case queryStarted:
		return asking{f}, nil
	case queryEnded:
		if why, claims := f.conclude(a, e.findings, false); claims {
			return a.claim(f.sighting, why), review{}
		}
		if f.owner == nil || f.presumed || !f.wants(a) {
			f.heardAt = a.m.now
		}
		return f.resume(a), review{}
	}
	return a.state, nil
}

// resume returns the state of a follower that does not stand in.
func (f following) resume(a *address) state {
	switch {
	case a.query.open:
		return asking{f}
	case !f.wantedSince.IsZero():
		return waiting{f}
	}
	return listening{f.sighting}
}

// review decides whom to watch, whether to take over at once or to stand in, and when to ask next.
func (f following) review(a *address, current state) (state, event) {
	place := watchers
	if f.owner != nil && !a.plan.KernelsAnswer {
		place = a.placeInSuccession(f.owner)
	}
	if place < watchers && !f.owner.Removed() {
		a.monitor(liveness.Interest{Owner: f.owner})
	} else {
		a.monitor(liveness.Interest{})
	}
	if a.link.NoCarrier {
		a.query.cancel()
		a.settle()
		return f.resume(a), nil
	}
	if place == 0 && a.tier != noTier && f.owner.Failed() && !a.link.Isolated() &&
		slices.Contains(a.m.backlog.failed, f.owner) {
		// The first successor needs no query: the probes have just asked all that there is to ask.
		return a.claim(f.sighting, f.causeOfClaim(a)), review{}
	}
	f.planQuery(a, place)
	if until, standsIn := f.standsIn(a, current); standsIn {
		return standingIn{f, until}, nil
	}
	return f.resume(a), nil
}

// standsIn decides whether to answer with the owner's MAC, and until when. While an owner's speaker is away its kernel
// still forwards, so the address has no need to move.
func (f following) standsIn(a *address, current state) (until time.Time, standsIn bool) {
	if f.owner == nil || !a.m.options.StandIn || a.link.CutOff() || a.plan.KernelsAnswer {
		return time.Time{}, false
	}
	verdict := f.owner.Verdict()
	if verdict == liveness.SpeakerAway && a.interest.Owner != nil && a.plan.tierOf(f.owner.Node.Name) != noTier {
		return time.Time{}, true
	}
	s, standsIn := current.(standingIn)
	if !standsIn || verdict == liveness.Unknown || f.owner.LosesTraffic() {
		return time.Time{}, false
	}
	return earliest(s.until, a.m.now.Add(overlapTime)), true
}

// hearOwner takes in a node's claim to the address.
func (f following) hearOwner(a *address, owner *liveness.Peer) state {
	asked := a.query.open
	a.endQuery()
	f.follow(a, owner, false)
	if owner.LosesTraffic() {
		// It is heard, so Kubernetes or the probes are behind, and need time.
		f.notBefore = a.m.now.Add(retryInterval)
	} else if asked && f.turnHasCome(a) {
		return a.claim(f.sighting, f.causeOfClaim(a))
	}
	return f.resume(a)
}

// follow notes who owns the address.
func (f *following) follow(a *address, owner *liveness.Peer, presumed bool) {
	if owner != f.owner {
		f.forgetOwner()
		f.wantedSince, f.notBefore = time.Time{}, time.Time{}
	}
	f.owner, f.heardAt, f.presumed = owner, a.m.now, presumed
	delete(a.m.conflicts, a.ip)
}

func (s *sighting) forgetOwner() { s.owner, s.former = nil, s.lastOwner() }

// lastOwner returns the owner or, if none is known, the last that was. It may be nil.
func (s sighting) lastOwner() *liveness.Peer {
	if s.owner != nil {
		return s.owner
	}
	return s.former
}
