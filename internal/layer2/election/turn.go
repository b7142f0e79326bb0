package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// This file says when a follower asks for an address, and when it claims it.

const (
	// An address is asked about when its announcement is this late.
	announcementOverdue = steadyInterval + 5*time.Second
	// Speakers that start together take about this long to see each other, and the first must not take everything.
	startupWait = 2 * time.Second
	// A candidate gets this long to claim if it has the address's connections, and to record its claim in the API if it
	// cannot be heard.
	recordWait = 3 * time.Second
	// While something keeps a candidate from a vacant address, it looks again this often.
	retryInterval = time.Second
)

// wants reports whether this node has cause to claim the address, unless a candidate ahead of it does.
func (s ownerInfo) wants(in *situation) bool {
	p := s.owner
	switch {
	case in.tier == noTier:
		return false
	case p == nil || p.LosesTraffic() || p.Unfit() || p.Unattended():
		return true
	case in.takesFrom(in.node, p.Node) && (in.hasAPI || in.backoff.defeats == 0):
		// A node that has lost both the API server and a contest has cause to doubt its tiers, and its rules.
		return true
	case s.presumed:
		return p.LeaseGone() || !in.plan.recorded(p.Node.Name)
	}
	// Without the API server, a speaker that is heard on the wire is live whatever its Lease last said.
	return p.LeaseGone() && (p.SpeakerSilent() || !s.heardAt.After(p.Node.LeaseEndedAt))
}

// planQuery notes whether this node wants the address, and returns the time of the next query. Its place is that
// among the owner's successors.
func (f *follower) planQuery(in *situation, place int) time.Time {
	now := in.now
	due := f.heardAt.Add(announcementOverdue + stagger(place))
	if f.wants(in) {
		f.wantedSince = earliest(f.wantedSince, now)
		// Ranking costs a hash for each candidate, so it is left to the few addresses that this node wants.
		due = latest(f.turn(in, in.rank()), f.notBefore)
	} else {
		f.wantedSince = time.Time{}
	}
	switch {
	case in.query.owesRecheck():
		due = now
	case f.heardAt.IsZero() && (len(in.plan.Records) > 0 || now.Sub(in.started) < startupWait):
		// It may have an owner already, whose next announcement is a long way off.
		due = now
	case f.heardAt.IsZero() && in.tier == noTier:
		due = earliest(in.query.due, now.Add(recordWait))
	}
	return latest(due, now)
}

// turn is when this node may claim an address that it wants.
func (f *follower) turn(in *situation, r rank) time.Time {
	last := f.lastOwner()
	if last != nil && last.Failed() {
		// The first successor has claimed by now if it can, so the second need only ask.
		return f.wantedSince.Add(stagger(max(0, in.placeInSuccession(last)-1)))
	}
	if last != nil && last.Unattended() {
		return latest(f.wantedSince.Add(stagger(in.placeInSuccession(last))), in.backoff.until)
	}
	wait := stagger(r.ahead)
	if r.unheardAhead || r.incumbentAhead || f.ownerMayRecordAgain(in) {
		wait += recordWait
	}
	turn := f.wantedSince.Add(wait)
	switch {
	case f.owner != nil && !f.owner.LosesTraffic() && (!f.owner.LeaseGone() || f.ownerAnswers()):
		return latest(turn, in.backoff.until)
	case last != nil || len(in.plan.Records) > 0:
		return turn
	case r.ahead > 0:
		// The candidates ahead may have started later, and be waiting themselves.
		return latest(turn, in.started.Add(2*startupWait+wait))
	case in.speakersMissing:
		return latest(turn, in.started.Add(startupWait))
	}
	return turn
}

// ownerMayRecordAgain reports whether an owner that cannot be heard may lack its record only because a rival has just
// had it deleted.
func (s ownerInfo) ownerMayRecordAgain(in *situation) bool {
	return s.presumed && s.owner != nil && s.owner.Silent() && !s.owner.LeaseGone() &&
		in.plan.tierOf(s.owner.Node.Name) <= in.tier
}

func (s ownerInfo) ownerAnswers() bool { return !s.presumed && !s.owner.SpeakerSilent() }

// turnHasCome reports, at the end of a query, whether this node wants the address and may claim it now.
func (f *follower) turnHasCome(in *situation) bool {
	if !f.wants(in) {
		return false
	}
	f.wantedSince = earliest(f.wantedSince, in.now)
	if f.leftToMetalLB(in) {
		f.notBefore = in.now.Add(retryInterval)
		return false
	}
	r := in.rank()
	if (in.link.Isolated() && r.others > 0) || (r.unheardAhead && !in.hasAPI) {
		// Neither the wire nor the API could tell this node of another's claim.
		f.notBefore = in.now.Add(retryInterval)
		return false
	}
	return !in.now.Before(f.turn(in, r))
}

// conclude acts on a query that no owner answered. Unless this node claims the address, the calling state chooses the
// next with otherwise.
func (f follower) conclude(
	in *situation, found findings, silenceExpected bool, otherwise func(follower) state,
) outcome {
	actions, _, taken := in.takenByStranger(found)
	// A stranger that has proved to be a node since it answered is heard as the owner in the next query.
	provedANode := found.stranger != (view.MAC{}) && in.isListed(found.stranger)
	_, speakerless := in.speakerlessMACs[found.stranger]
	f.metalLB.noteQuery(speakerless || provedANode, in.now)
	if taken || provedANode {
		f.leaveToStranger(in)
		return enter(otherwise(f), actions...).andReview()
	}
	switch p := found.standInFor; {
	case found.standInForSelf && in.tier != noTier:
		return claim(in, f.ownerInfo, causeStoodIn).after(actions...)
	case p != nil && !p.LosesTraffic() && !p.LeaseGone():
		f.follow(in, p, false)
		actions = append(actions, clearConflict{})
	case silenceExpected:
	case f.presumeRecordedOwner(in):
		return enter(otherwise(f), clearConflict{}, check{f.owner}).andReview()
	case found.unfitOwner != nil:
		f.follow(in, found.unfitOwner, false)
		actions = append(actions, clearConflict{})
	case f.owner != nil && !f.presumed && !f.wants(in):
		f.presumed = true
		actions = append(actions, check{f.owner})
	}
	if f.turnHasCome(in) {
		return claim(in, f.ownerInfo, f.causeOfClaim(in)).after(actions...)
	}
	return enter(otherwise(f), actions...).andReview()
}

// presumeRecordedOwner leaves a silent address to the node whose record says that it owns it, if there is one. Its
// speaker may be restarting, or unreachable from here: probes will tell if the node has failed, and else its Lease.
func (f *follower) presumeRecordedOwner(in *situation) bool {
	recorded := in.recordedOwner()
	if recorded == nil || (f.owner != nil && f.owner.Failed() && recorded.Heard()) {
		return false
	}
	f.follow(in, recorded, true)
	return true
}

func (f *follower) leaveToStranger(in *situation) {
	f.forgetOwner()
	f.wantedSince, f.notBefore = in.now, in.now.Add(retryInterval/2)
}
