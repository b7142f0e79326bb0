package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

const (
	// Two owners question each other this often.
	contestInterval = 100 * time.Millisecond
	// Each step of patience leaves the less patient owner time for two questions.
	patienceStep = 250 * time.Millisecond
	// An owner that was Unverified is as quick to yield for this long after, in case its rival's answers were lost.
	probation = 3 * time.Second
	// A node that lost a contest, and still believes that it ranks higher, tries again after this, then twice as long.
	firstBackoff, longestBackoff = 2 * time.Second, 30 * time.Second
)

// contest is an owner's knowledge that another node answers too. Both ask again and again until one yields.
type contest struct {
	rival *liveness.Peer
	since time.Time
}

// backoff keeps a node that has lost contests under the present plan from starting the next at once.
type backoff struct {
	defeats int
	until   time.Time
}

// losesTo takes in another node's claim, and reports whether this one must yield. Only an answer shows that the rival
// still owns the address and can hear, so only an answer ends a contest between equals.
func (o *ownership) losesTo(a *address, claim claimHeard) bool {
	if a.ranksBelow(claim.peer) {
		return true
	}
	now, c := a.m.now, &o.contest
	if c.rival == nil {
		c.since = now
	}
	if c.rival == nil || a.plan.hashesFirst(claim.peer.Node.Name, c.rival.Node.Name) {
		c.rival = claim.peer
	}
	if claim.answer {
		if now.Sub(c.since) >= o.patience(a, claim.peer) {
			return true
		}
		a.endQuery()
		a.query.startBy(now.Add(contestInterval))
	} else {
		a.query.startBy(now)
	}
	a.announcer.hasten(now)
	return false
}

// contestedBy reports whether this node owns the address, and a peer's speaker is asking as a rival would.
func (a *address) contestedBy(p *liveness.Peer) bool {
	return a.owned() && a.m.now.Sub(p.SpeakerAskedAt()) < 2*patienceStep
}

// ranksBelow reports whether this node's own view already says that a rival should have the address.
func (a *address) ranksBelow(rival *liveness.Peer) bool {
	return a.tier == noTier || (a.plan.tierOf(rival.Node.Name) < a.tier && !rival.LosesTraffic() && !rival.Unfit())
}

// patience is how long this node holds out against a rival. Neither can see the other's state, so each waits
// according to its own, and the one with more cause for doubt yields before the other's time is up. The hash alone
// orders equals, whose views of the tiers may differ.
func (o *ownership) patience(a *address, rival *liveness.Peer) time.Duration {
	var steps, stepsIfFirst time.Duration
	switch {
	case a.state.name() == Unverified || a.m.now.Sub(o.verifiedAt) < probation:
		steps, stepsIfFirst = 0, 1
	case rival.Unfit():
		steps, stepsIfFirst = 12, 16
	case !a.m.monitor.HasAPI():
		steps, stepsIfFirst = 2, 3
	default:
		steps, stepsIfFirst = 4, 8
	}
	if a.plan.hashesFirst(a.m.options.Node, rival.Node.Name) {
		return stepsIfFirst * patienceStep
	}
	return steps * patienceStep
}

// yield leaves the address to another owner, which is presumed if only its record tells of it.
func (a *address) yield(winner *liveness.Peer, presumed bool) state {
	f := a.release(causeYielded(winner, presumed))
	f.follow(a, winner, presumed)
	winner.DismissTests()
	if a.tier < a.plan.tierOf(winner.Node.Name) || winner.Unfit() {
		wait := min(longestBackoff, firstBackoff<<min(a.backoff.defeats, 4))
		if winner.EchoesJustStopped() {
			// A new firewall on this node may be why it lost, and each new attempt would cut clients off.
			wait = longestBackoff
		}
		a.backoff = backoff{defeats: a.backoff.defeats + 1, until: a.m.now.Add(wait)}
	}
	// Asking makes the winner announce again, and shows at once if it has yielded too.
	a.query.recheck = true
	return f.resume(a)
}
