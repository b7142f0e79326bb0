package election

import (
	"cmp"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Announcements go on for good at this interval: they are how speakers know that an address still has its owner.
const steadyInterval = 30 * time.Second

// announcementGaps are the times between the announcements that follow a claim. The first is short, because a client
// that misses the claim is cut off until the next.
var announcementGaps = []time.Duration{
	100 * time.Millisecond, 400 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second,
}

// debutGaps are for an address that has just been given out. No client waits for it, and every host on the LAN pays for
// each broadcast, so it gets one repeat, for a cache that remembers an earlier holder.
var debutGaps = []time.Duration{time.Second}

const (
	// An announcement that another's frame provokes waits this long, so that a node about to yield has done so.
	provokedDelay = 200 * time.Millisecond
	// Nor does it follow the last within this time, so that two owners cannot make a storm.
	provokedInterval = 500 * time.Millisecond
)

// ownership is what a node knows of an address that it owns.
type ownership struct {
	// announced counts the announcements since the claim, and debut is true while they follow debutGaps.
	announced          int
	debut              bool
	announcedAt        time.Time
	announcementQueued bool
	// unverified is true from when this node may have been given up for dead until it has asked who else answers. It
	// answers meanwhile, as it may be the only node, but announces nothing. doubtUntil keeps it modest a while longer.
	unverified bool
	doubtUntil time.Time
	// reannounce asks for a new run of announcements once an inquiry has found no rival.
	reannounce bool
	// guard is the first successor.
	guard *peer
	// rival is another node that answers too.
	rival      *peer
	rivalSince time.Time
	strangerAt time.Time
	// strikes holds, for each other node, what has become of its records.
	strikes map[string]strikes
}

func (m *Machine) claim(a *address, why reason.Why) {
	var outage time.Duration
	if p := cmp.Or(a.owner, a.former); p != nil && p.gone() && !p.stream.missedAt.IsZero() {
		outage = m.now.Sub(p.stream.missedAt)
	}
	if p := a.owner; p != nil && !p.gone() && a.presumed {
		// If it is only cut off, its return must be noticed.
		p.suspect = true
	}
	a.unfollow()
	a.setGuard(nil)
	m.closeInquiry(a)
	a.owned, a.ownership, a.recheck = true, ownership{}, false
	a.following = following{defeats: a.defeats}
	a.announceAt, a.debut = m.now, why.Reason == Vacant && a.plan.Strangers == DeferToStrangers
	m.actions.Changes = append(m.actions.Changes, Change{Address: a.ip, Link: a.link.Name, Why: why, Outage: outage})
	m.reviewOwned(a)
}

func (m *Machine) release(a *address, why reason.Why) {
	a.setGuard(nil)
	m.closeInquiry(a)
	a.owned, a.ownership = false, ownership{}
	a.announceAt, a.dropAt, a.heardAt = time.Time{}, time.Time{}, m.now
	delete(m.conflicts, a.ip)
	m.actions.Changes = append(m.actions.Changes, Change{Address: a.ip, Why: why})
}

func (a *address) setGuard(p *peer) {
	if a.guard != nil {
		a.guard.guards--
	}
	if a.guard = p; p != nil {
		p.guards++
	}
}

func (m *Machine) reviewOwned(a *address) {
	a.setGuard(m.firstSuccessor(a))
	if _, conflict := m.conflicts[a.ip]; conflict {
		// Only asking shows that the stranger has gone.
		a.askBy(m.now.Add(conflictInterval))
	}
	if a.tier != noTier {
		a.dropAt = time.Time{}
	} else if a.dropAt.IsZero() {
		a.dropAt = m.now.Add(handoverTime)
	}
	if a.rival != nil && m.givesWayTo(a, a.rival) {
		m.yield(a, a.rival, false)
		return
	}
	if m.reviewRecords(a); !a.owned {
		return
	}
	if a.recheck {
		a.reannounce = true
	}
	if (a.recheck || a.unverified) && !a.link.cutOff() {
		a.askBy(m.now)
	}
}

// verified follows an inquiry in which no other node answered for an address that this one owns.
func (m *Machine) verified(a *address) {
	if a.link.cutOff() {
		return
	}
	if a.unverified {
		a.doubtUntil = m.now.Add(doubtTime)
	}
	if a.unverified || a.reannounce || a.rival != nil {
		a.announceAfresh(m.now)
	}
	a.unverified, a.reannounce, a.rival = false, false, nil
}

func (a *address) announceAfresh(now time.Time) {
	a.announced, a.announceAt, a.announcementQueued, a.debut = 0, now, false, false
}

// announceSoon brings the next announcement forward.
func (m *Machine) announceSoon(a *address) {
	if !a.announcementQueued {
		a.announceAt = earliest(a.announceAt, latest(m.now.Add(provokedDelay), a.announcedAt.Add(provokedInterval)))
	}
}

func (m *Machine) sendAnnouncement(a *address) {
	a.announcementQueued = false
	gaps := announcementGaps
	if a.debut {
		gaps = debutGaps
	}
	steady := a.announced >= len(gaps)
	if steady {
		a.announceAt = m.now.Add(steadyInterval)
	} else {
		a.announceAt = m.now.Add(gaps[a.announced])
	}
	a.announced++
	// A node that may have been replaced must not draw traffic back, least of all if it can send but not receive.
	if a.unverified || a.tier == noTier {
		return
	}
	f := frame.Frame{Kind: frame.Announcement, Address: a.ip, MAC: a.link.MAC}
	m.send(a.link, f)
	switch {
	case !steady && a.ip.Is4():
		if a.announced == 1 && a.link.pacer.behind() {
			// Other addresses are still cut off. The few hosts that heed only a reply get it with the next announcement.
			break
		}
		f.AsReply = true
		m.send(a.link, f)
	case steady && m.now.Sub(a.announcedAt) >= steadyInterval:
		// A host that has since been given the address by hand speaks up only when asked.
		m.send(a.link, addressQuestion(a, view.MAC{}))
	}
	a.announcedAt = m.now
}
