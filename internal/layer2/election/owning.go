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
	// verifiedAt is when this node last went from Unverified to Owning.
	verifiedAt time.Time
	// defendedAt is when it last reacted to a stranger.
	defendedAt time.Time
	// displaced holds, for each other node, the records of the address that this one has had deleted.
	displaced map[string]displacedRecords
}

// claim makes this node the owner.
func (a *address) claim(before sighting, why reason.Why) state {
	change := Change{Address: a.ip, Link: a.link.Name, Why: why}
	if last := before.lastOwner(); last != nil && why.Reason != Resumed {
		change.From = last.Node.Name
		if since := last.SilentSince(); !since.IsZero() {
			change.Outage = a.m.now.Sub(since)
		}
	}
	a.m.actions.Changes = append(a.m.actions.Changes, change)
	if p := before.owner; p != nil && before.presumed && !p.Failed() {
		// The last owner may only be cut off, and then its return must be noticed.
		p.Suspect()
	}
	a.endQuery()
	a.query.recheck, a.backoff.until = false, time.Time{}
	gaps := takeoverGaps
	if why.Reason == Vacant && a.plan.Strangers == DeferToStrangers {
		gaps = newAddressGaps
	}
	a.announcer = announcer{}
	a.announcer.start(a.m.now, gaps)
	return owning{}
}

// release ends this node's ownership, and returns what it knows as a follower.
func (a *address) release(why reason.Why) following {
	a.m.actions.Changes = append(a.m.actions.Changes, Change{Address: a.ip, Why: why})
	a.endQuery()
	a.announcer.stop()
	return following{sighting: sighting{heardAt: a.m.now}}
}

func (s owning) next(a *address, e event) (state, event) {
	switch e := e.(type) {
	case interrupted:
		// A node that may have been replaced must not draw traffic back, least of all if it can send but not receive.
		a.announcer.stop()
		return unverified(s), nil
	case questionHeard:
		// The answer reaches the asker alone. Whatever made it ask may have left other speakers and hosts in doubt too.
		a.announcer.hasten(a.m.now)
	case queryEnded:
		if next := a.yieldToStranger(e.findings); next != nil {
			return next, review{}
		}
		if !a.link.CutOff() && (e.recheck || s.contest.rival != nil) {
			a.announcer.start(a.m.now, takeoverGaps)
			s.contest = contest{}
		}
		return s, review{}
	default:
		if next := s.defend(a, e); next != nil {
			return next, review{}
		}
	}
	return s, nil
}

func (s unverified) next(a *address, e event) (state, event) {
	if e, ended := e.(queryEnded); ended {
		if next := a.yieldToStranger(e.findings); next != nil {
			return next, review{}
		}
		if a.link.CutOff() {
			return s, review{}
		}
		a.announcer.start(a.m.now, takeoverGaps)
		s.contest, s.verifiedAt = contest{}, a.m.now
		return owning(s), review{}
	}
	if next := s.defend(a, e); next != nil {
		return next, review{}
	}
	return s, nil
}

func (s leaving) next(a *address, e event) (state, event) {
	switch e := e.(type) {
	case review:
		if a.tier != noTier {
			// It has announced nothing meanwhile, and a successor may have claimed unheard.
			return unverified{}, review{}
		}
		a.monitor(liveness.Interest{Successor: a.firstSuccessor()})
	case claimHeard:
		return a.yield(e.peer, false), review{}
	case timeUp:
		delete(a.m.conflicts, a.ip)
		return a.release(causeNoLongerCandidate).resume(a), review{}
	}
	return s, nil
}

// defend handles the events that Owning and Unverified treat alike. It returns nil if the state stays.
func (o *ownership) defend(a *address, e event) state {
	switch e := e.(type) {
	case review:
		return o.review(a)
	case claimHeard:
		if o.losesTo(a, e) {
			return a.yield(e.peer, false)
		}
	case strangerHeard:
		if a.m.now.Sub(o.defendedAt) >= conflictInterval {
			o.defendedAt = a.m.now
			a.query.startBy(a.m.now)
			if !e.answer && a.plan.Strangers != DeferToStrangers {
				a.announcer.hasten(a.m.now)
			}
		}
	}
	return nil
}

// review decides whether to go on owning the address, and when to ask next. It returns nil if the state stays.
func (o *ownership) review(a *address) state {
	now := a.m.now
	a.monitor(liveness.Interest{Owned: true, Successor: a.firstSuccessor()})
	if rival := o.contest.rival; rival != nil && a.ranksBelow(rival) {
		return a.yield(rival, false)
	}
	if a.tier == noTier {
		a.query.cancel()
		a.announcer.stop()
		return leaving{until: now.Add(overlapTime)}
	}
	if winner := o.reviewRecords(a); winner != nil {
		return a.yield(winner, true)
	}
	if _, conflict := a.m.conflicts[a.ip]; conflict {
		// Only asking shows that the stranger has gone.
		a.query.startBy(now.Add(conflictInterval))
	}
	if (a.query.recheck || a.state.name() == Unverified) && !a.link.CutOff() {
		a.query.startBy(now)
	}
	return nil
}
