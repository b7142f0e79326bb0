package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// This file says when a follower asks for an address, and when it claims it.

const (
	// An address is asked about when its announcement is this late.
	announcementOverdue = steadyInterval + 5*time.Second
	// Speakers that start together take about this long to see each other, and the first must not take everything.
	startupWait = 2 * time.Second
	// A candidate that cannot be heard gets this long to record its claim in the API.
	recordWait = 3 * time.Second
	// While something keeps a candidate from a vacant address, it looks again this often.
	retryInterval = time.Second
)

// wants reports whether this node has cause to claim the address, unless a candidate ahead of it does.
func (s sighting) wants(a *address) bool {
	p := s.owner
	switch {
	case a.tier == noTier:
		return false
	case p == nil || p.LosesTraffic() || p.Unfit():
		return true
	case a.tier < a.plan.tierOf(p.Node.Name) && (a.m.monitor.HasAPI() || a.backoff.defeats == 0):
		// A node that has lost both the API server and a contest has cause to doubt its tiers, and its rules.
		return true
	case s.presumed:
		return p.LeaseGone() || !a.plan.recorded(p.Node.Name)
	}
	// Without the API server, a speaker that is heard on the wire is live whatever its Lease last said.
	return p.LeaseGone() && (p.SpeakerSilent() || !s.heardAt.After(p.Node.LeaseEndedAt))
}

// planQuery notes whether this node wants the address, and sets the time of the next query. Its place is that among
// the owner's successors.
func (f *following) planQuery(a *address, place int) {
	now := a.m.now
	due := f.heardAt.Add(announcementOverdue + stagger(place))
	if f.wants(a) {
		f.wantedSince = earliest(f.wantedSince, now)
		// Ranking costs a hash for each candidate, so it is left to the few addresses that this node wants.
		due = latest(f.turn(a, a.rank()), f.notBefore)
	} else {
		f.wantedSince = time.Time{}
	}
	switch {
	case a.query.open:
		return
	case a.query.recheck:
		due = now
	case f.heardAt.IsZero() && (len(a.plan.Records) > 0 || now.Sub(a.m.started) < startupWait):
		// It may have an owner already, whose next announcement is a long way off.
		due = now
	case f.heardAt.IsZero() && a.tier == noTier:
		due = earliest(a.query.due, now.Add(recordWait))
	}
	a.query.due = latest(due, now)
}

// turn is when this node may claim an address that it wants.
func (f *following) turn(a *address, r rank) time.Time {
	last := f.lastOwner()
	if last != nil && last.Failed() {
		// The first successor has claimed by now if it can, so the second need only ask.
		return f.wantedSince.Add(stagger(max(0, a.placeInSuccession(last)-1)))
	}
	wait := stagger(r.ahead)
	if r.unheardAhead {
		wait += recordWait
	}
	turn := f.wantedSince.Add(wait)
	switch {
	case f.owner != nil && !f.owner.LosesTraffic() && (!f.owner.LeaseGone() || f.ownerAnswers()):
		return latest(turn, a.backoff.until)
	case last != nil || len(a.plan.Records) > 0:
		return turn
	case r.ahead > 0:
		// The candidates ahead may have started later, and be waiting themselves.
		return latest(turn, a.m.started.Add(2*startupWait+wait))
	case a.m.speakersMissing:
		return latest(turn, a.m.started.Add(startupWait))
	}
	return turn
}

func (s sighting) ownerAnswers() bool { return !s.presumed && !s.owner.SpeakerSilent() }

// turnHasCome reports, at the end of a query, whether this node wants the address and may claim it now.
func (f *following) turnHasCome(a *address) bool {
	if !f.wants(a) {
		return false
	}
	f.wantedSince = earliest(f.wantedSince, a.m.now)
	if a.recordedByMetalLB() {
		f.notBefore = a.m.now.Add(retryInterval)
		return false
	}
	r := a.rank()
	if (a.link.Isolated() && r.others > 0) || (r.unheardAhead && !a.m.monitor.HasAPI()) {
		// Neither the wire nor the API could tell this node of another's claim.
		f.notBefore = a.m.now.Add(retryInterval)
		return false
	}
	return !a.m.now.Before(f.turn(a, r))
}

// conclude acts on a query that no owner answered, and says whether to claim the address, and why. If this node
// stands in, the lack of any answer is no news.
func (f *following) conclude(a *address, found findings, standsIn bool) (why reason.Why, claims bool) {
	if _, taken := a.takenByStranger(found); taken {
		f.leaveToStranger(a)
		return reason.Why{}, false
	}
	switch p := found.standInFor; {
	case found.standInForSelf && a.tier != noTier:
		return causeStoodIn, true
	case p != nil && !p.LosesTraffic() && !p.LeaseGone():
		f.follow(a, p, false)
	case standsIn:
	case f.presumeRecordedOwner(a):
		return reason.Why{}, false
	case found.unfitOwner != nil:
		f.follow(a, found.unfitOwner, false)
	case f.owner != nil && !f.presumed && !f.wants(a):
		f.presumed = true
		f.owner.Suspect()
	}
	if !f.turnHasCome(a) {
		return reason.Why{}, false
	}
	return f.causeOfClaim(a), true
}

// presumeRecordedOwner leaves a silent address to the node whose record says that it owns it, if there is one. Its
// speaker may be restarting, or unreachable from here: probes will tell if the node has failed, and else its Lease.
func (f *following) presumeRecordedOwner(a *address) bool {
	recorded := a.recordedOwner()
	if recorded == nil || (f.owner != nil && f.owner.Failed() && recorded.Heard()) {
		return false
	}
	f.follow(a, recorded, true)
	recorded.Suspect()
	return true
}

func (f *following) leaveToStranger(a *address) {
	f.forgetOwner()
	f.wantedSince, f.notBefore = a.m.now, a.m.now.Add(retryInterval/2)
}
