package election

import (
	"fmt"
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

const (
	// Two owners question each other this often.
	contestInterval = 100 * time.Millisecond
	// Each step of patience leaves the less patient owner time for two questions.
	patienceStep = 250 * time.Millisecond
	// An owner that was cut off stays modest for this long after it is back, in case its rival's answers were lost.
	doubtTime = 3 * time.Second
	// A node that lost a contest, and still believes that it ranks higher, tries again after this, then twice as long.
	firstHold, longestHold = 2 * time.Second, 30 * time.Second
)

// hearRival takes in the news that another node answers for an address that this one owns. Only an answer shows that
// the rival still owns it and can hear, so only an answer ends a contest between equals.
func (m *Machine) hearRival(a *address, p *peer, answer bool) {
	if m.givesWayTo(a, p) {
		m.yield(a, p, false)
		return
	}
	if a.rival == nil {
		a.rivalSince = m.now
	}
	if a.rival == nil || hashesFirst(p.node.name, a.rival.node.name, a.plan.HashKey) {
		a.rival = p
	}
	if patience, limited := m.patience(a, p); answer && limited && m.now.Sub(a.rivalSince) >= patience {
		m.yield(a, p, false)
		return
	}
	if answer {
		m.closeInquiry(a)
		a.askBy(m.now.Add(contestInterval))
	} else {
		a.askBy(m.now)
	}
	m.announceSoon(a)
}

// givesWayTo reports whether this node's own view already says that a claimant should have the address.
func (m *Machine) givesWayTo(a *address, p *peer) bool {
	return a.tier == noTier || (a.tierOf(p.node.name) < a.tier && !p.down())
}

// patience is how long this node insists against a rival. Neither can see the other's state, so each waits according
// to its own, and the one with more cause for doubt is gone before the other's time is up: first one that was cut off,
// then one whose plan may be out of date. The hash alone orders equals, since their views of the tiers may differ.
func (m *Machine) patience(a *address, p *peer) (time.Duration, bool) {
	steps := 4
	switch {
	case a.unverified || m.now.Before(a.doubtUntil):
		steps = 0
	case m.apiSince.IsZero():
		steps = 2
	}
	if hashesFirst(m.self.name, p.node.name, a.plan.HashKey) {
		steps++
	}
	return time.Duration(steps) * patienceStep, steps < 5
}

func (m *Machine) yield(a *address, p *peer, presumed bool) {
	why := reason.Why{Reason: Yielded, Detail: fmt.Sprintf("node %s answers for it", p.node.name)}
	if presumed {
		why.Detail = fmt.Sprintf("node %s, which cannot be heard, reports that it answers for it", p.node.name)
	}
	m.release(a, why)
	m.follow(a, p, presumed)
	if a.tier < a.tierOf(p.node.name) {
		a.holdUntil = m.now.Add(min(longestHold, firstHold<<min(a.defeats, 4)))
		a.defeats++
	}
	// Asking makes the winner announce again, and shows at once if it has yielded too.
	a.recheck = true
	m.review(a)
}
