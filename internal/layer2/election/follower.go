package election

import (
	"time"
)

const (
	// An address is asked about when its announcement is this late.
	announcementOverdue = steadyInterval + 5*time.Second
	// Speakers that start together take about this long to see each other; the first must not take everything.
	startupWait = 2 * time.Second
	// A candidate that cannot be heard gets this long to record its claim in the API.
	recordWait = 3 * time.Second
	// While something keeps a candidate from a vacant address, it looks again this often.
	retryInterval = time.Second
)

// following is what a node knows of an address that it does not own.
type following struct {
	// owner is nil if none is known. former is the last that was.
	owner, former *peer
	// heardAt is when the owner was last heard, or last asked for. presumed is true if only its record says it owns.
	heardAt  time.Time
	presumed bool
	// vacantSince is when this node first had cause to think that it should claim.
	vacantSince time.Time
	// blockedUntil puts off the next inquiry, after one that found the address taken or could not tell.
	blockedUntil time.Time
	// defeats counts the contests lost under the present plan, and holdUntil keeps the next from following at once.
	defeats   int
	holdUntil time.Time

	watching   bool
	watchIndex int
	standingIn bool
}

func (m *Machine) follow(a *address, p *peer, presumed bool) {
	if p != a.owner {
		a.unfollow()
		a.vacantSince, a.blockedUntil = time.Time{}, time.Time{}
	}
	a.owner, a.heardAt, a.presumed = p, m.now, presumed
	delete(m.conflicts, a.ip)
}

func (a *address) unfollow() {
	if a.owner != nil {
		a.watch(false)
		a.former = a.owner
	}
	a.owner, a.standingIn, a.dropAt = nil, false, time.Time{}
}

func (m *Machine) reviewFollowed(a *address) {
	place := watchers
	if a.owner != nil && !a.plan.KernelsAnswer {
		place = m.placeInSuccession(a, a.owner)
	}
	if a.owner != nil {
		a.watch(place < watchers && !a.owner.removed)
	}
	m.reviewStandIn(a, a.owner != nil && a.tierOf(a.owner.node.name) != noTier)
	if a.link.NoCarrier {
		a.inquiry, a.askAt = inquiry{}, time.Time{}
		m.settle(a)
		return
	}
	if place == 0 && a.tier != noTier && a.owner.gone() && !a.link.isolated && m.now.Equal(a.owner.goneAt) {
		// The probes have just asked all that there is to ask.
		m.claim(a, m.causeOfClaim(a))
		return
	}

	// Ranking costs a hash for each candidate, so it is left to the few addresses that this node wants.
	askAt := a.heardAt.Add(announcementOverdue + stagger(place))
	if m.wants(a) {
		if a.vacantSince.IsZero() {
			a.vacantSince = m.now
		}
		askAt = latest(m.claimTime(a, m.rivalry(a)), a.blockedUntil)
	} else {
		a.vacantSince = time.Time{}
	}
	switch {
	case a.inquiry.open:
		return
	case a.recheck:
		askAt = m.now
	case a.heardAt.IsZero() && (len(a.plan.Records) > 0 || m.starting()):
		// It may have an owner already, whose next announcement is a long way off.
		askAt = m.now
	case a.heardAt.IsZero() && a.tier == noTier:
		askAt = earliest(a.askAt, m.now.Add(recordWait))
	}
	a.askAt = latest(askAt, m.now)
}

func (m *Machine) starting() bool { return m.now.Sub(m.started) < startupWait }

// wants reports whether this node has cause to claim an address, unless one ahead of it does.
func (m *Machine) wants(a *address) bool {
	p := a.owner
	switch {
	case a.tier == noTier:
		return false
	case p == nil || p.down() || a.tier < a.tierOf(p.node.name):
		return true
	case a.presumed:
		return p.lapsed() || !a.recorded(p.node.name)
	}
	// A speaker that is heard on the wire is live, whatever its Lease says.
	return p.lapsed() && (p.pulse.silent() || !a.heardAt.After(p.node.lapsedAt))
}

// claimTime is when this node's turn comes to claim an address that it wants.
func (m *Machine) claimTime(a *address, r rivalry) time.Time {
	p := a.owner
	if p == nil {
		p = a.former
	}
	if p != nil && p.gone() {
		// The first successor has claimed by now if it can, so the second need only ask.
		return a.vacantSince.Add(stagger(max(0, m.placeInSuccession(a, p)-1)))
	}
	wait := stagger(r.ahead)
	if r.unheardAhead {
		wait += recordWait
	}
	t := a.vacantSince.Add(wait)
	if a.owner != nil && !a.owner.down() && !a.owner.lapsed() {
		t = latest(t, a.holdUntil)
	}
	if p == nil && len(a.plan.Records) == 0 {
		switch {
		case r.ahead > 0:
			// Those ahead may have started later, and be waiting themselves.
			t = latest(t, m.started.Add(2*startupWait+wait))
		case m.awaited:
			t = latest(t, m.started.Add(startupWait))
		}
	}
	return t
}

// claimInTurn claims an address if this node wants it and its turn has come.
func (m *Machine) claimInTurn(a *address) {
	if !m.wants(a) {
		return
	}
	if a.vacantSince.IsZero() {
		a.vacantSince = m.now
	}
	r := m.rivalry(a)
	switch {
	case a.link.isolated && r.others > 0, r.unheardAhead && m.apiSince.IsZero():
		// Neither the wire nor the API could tell of another's claim.
		a.blockedUntil = m.now.Add(retryInterval)
	case !m.now.Before(m.claimTime(a, r)):
		m.claim(a, m.causeOfClaim(a))
	}
}

// onSilence follows an inquiry that no node answered.
func (m *Machine) onSilence(a *address) {
	p := a.owner
	if a.standingIn && a.dropAt.IsZero() {
		// This node is the one that would have answered.
		m.claimInTurn(a)
		return
	}
	if recorded := m.recordedOwner(a); recorded != nil && (p == nil || !p.gone() || !recorded.heard) {
		// Its speaker may be restarting, or out of earshot. Probes will tell if the node is gone, else its Lease.
		m.follow(a, recorded, true)
		recorded.suspect = true
		return
	}
	if p != nil && !a.presumed && !m.wants(a) {
		a.presumed, p.suspect = true, true
	}
	m.claimInTurn(a)
}
