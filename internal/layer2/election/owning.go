package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// This file has the states of an owner, a node that answers with its own MAC: Owning, Unverified and Leaving.
// contest.go and records.go say what happens when two nodes own one address.

// ownership is the data of an owner that means to keep the address.
type ownership struct {
	contest contest
	// claimedAt is when this node took the address, and predecessors are those to which it would soon give it back.
	claimedAt    time.Time
	predecessors []string
	// verifiedAt is when this node last went from Unverified to Owning.
	verifiedAt time.Time
	// defendedAt is when it last reacted to a stranger.
	defendedAt time.Time
	// displaced holds, for each other node, the records of the address that this one has had deleted.
	displaced map[string]displacedRecords
}

// claim makes this node the owner.
func claim(in *situation, before ownerInfo, why reason.Why) outcome {
	change := Change{Address: in.ip, Link: in.linkName, Why: why}
	o := ownership{claimedAt: in.now, predecessors: in.predecessors(before.lastOwner())}
	if last := before.lastOwner(); last != nil && why.Reason != Resumed {
		change.From = last.Node.Name
		if since := last.SilentSince(); !since.IsZero() {
			change.Outage = in.now.Sub(since)
		}
	}
	gaps := takeoverGaps
	if why.Reason == Vacant && in.plan.Strangers == DeferToStrangers {
		gaps = newAddressGaps
	}
	out := enter(owning{o}, report{change}, takeOver{gaps}).andReview()
	if p := before.owner; p != nil && before.presumed && !p.Failed() {
		// The last owner may only be cut off, and then its return must be noticed.
		return out.after(check{p})
	}
	return out
}

// release returns the actions that end this node's ownership.
func release(in *situation, why reason.Why) []action {
	return []action{report{Change{Address: in.ip, Why: why}}, endQuery{}, stopAnnouncing{}}
}

// yieldToStranger ends this node's ownership in favour of a host that is no speaker.
func yieldToStranger(in *situation, why reason.Why) outcome {
	f := follower{ownerInfo: ownerInfo{heardAt: in.now, yielded: true}}
	f.leaveToStranger(in)
	return enter(waiting{f}, release(in, why)...).andReview()
}

func (s owning) next(in *situation, e event) outcome {
	switch e := e.(type) {
	case interrupted:
		// A node that may have been replaced must not draw traffic back, least of all if it can send but not receive.
		return enter(unverified(s), stopAnnouncing{})
	case questionHeard:
		// The answer reaches the asker alone. Whatever made it ask may have left other speakers and hosts in doubt too.
		return enter(s, announceSoon{})
	case queryEnded:
		noted, why, taken := in.takenByStranger(e.findings)
		if taken {
			return yieldToStranger(in, why).after(noted...)
		}
		if !in.link.CutOff() && (e.recheck || s.contest.rival != nil) {
			s.contest, noted = contest{}, append(noted, announceAgain{})
		}
		return enter(s, noted...).andReview()
	}
	return s.defend(in, e, Owning)
}

func (s unverified) next(in *situation, e event) outcome {
	ended, ok := e.(queryEnded)
	if !ok {
		return s.defend(in, e, Unverified)
	}
	noted, why, taken := in.takenByStranger(ended.findings)
	switch {
	case taken:
		return yieldToStranger(in, why).after(noted...)
	case in.link.CutOff():
		return enter(s, noted...).andReview()
	}
	s.contest, s.verifiedAt = contest{}, in.now
	return enter(owning(s), announceAgain{}).after(noted...).andReview()
}

func (s leaving) next(in *situation, e event) outcome {
	switch e := e.(type) {
	case review:
		if in.tier != noTier {
			// It has announced nothing meanwhile, and a successor may have claimed unheard.
			return enter(unverified{}).andReview()
		}
		return enter(s, watch{liveness.Interest{Successor: in.firstSuccessor()}})
	case claimHeard:
		return yield(in, e.peer, false)
	case timeUp:
		return enter(listening{ownerInfo{heardAt: in.now}}, clearConflict{}).
			after(release(in, causeNoLongerCandidate)...).andReview()
	}
	return enter(s)
}

// stay returns the state, Owning or Unverified, with this data.
func (o ownership) stay(current State, actions ...action) outcome {
	if current == Unverified {
		return enter(unverified{o}, actions...)
	}
	return enter(owning{o}, actions...)
}

// defend handles the events that Owning and Unverified treat alike.
func (o ownership) defend(in *situation, e event, current State) outcome {
	switch e := e.(type) {
	case review:
		watched := watch{liveness.Interest{Successor: in.firstSuccessor()}}
		return o.review(in, current).after(watched)
	case claimHeard:
		return o.hearRival(in, e, current)
	case strangerHeard:
		if in.now.Sub(o.defendedAt) < conflictInterval {
			break
		}
		if o.defendedAt = in.now; !e.answer && in.plan.Strangers != DeferToStrangers {
			return o.stay(current, askBy{in.now}, announceSoon{})
		}
		return o.stay(current, askBy{in.now})
	}
	return o.stay(current)
}

// review decides whether to go on owning the address, and when to ask next.
func (o ownership) review(in *situation, current State) outcome {
	if rival := o.contest.rival; rival != nil && in.ranksBelow(rival) {
		return yield(in, rival, false)
	}
	if in.tier == noTier {
		return enter(leaving{until: in.now.Add(overlapTime)}, cancelQuery{}, stopAnnouncing{}).andReview()
	}
	actions, winner := o.reviewRecords(in, current)
	if winner != nil {
		return yield(in, winner, true).after(actions...)
	}
	if in.hasConflict {
		// Only asking shows that the stranger has gone.
		actions = append(actions, askBy{in.now.Add(conflictInterval)})
	}
	if (in.query.owesRecheck() || current == Unverified) && !in.link.CutOff() {
		actions = append(actions, askBy{in.now})
	}
	return o.stay(current, actions...)
}
