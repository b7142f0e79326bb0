package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

const (
	// Two owners question each other this often.
	contestInterval = 100 * time.Millisecond
	// If one owner holds out this much longer than the other, the other has time for two questions, and so yields first
	// even if one answer is lost.
	holdOutStep = 250 * time.Millisecond
	// An owner that was Unverified is as quick to yield for this long after, in case its rival's answers were lost.
	recentlyVerified = 3 * time.Second
	// A node that lost a contest, and still believes that it ranks higher, tries again after this, then twice as long.
	firstBackoff, longestBackoff = 2 * time.Second, 30 * time.Second
	// This many doublings take the first backoff past the longest. Many more would overflow.
	backoffDoublings = 4
)

// holdOut is how long an owner goes on against a rival, by whether the hash puts it second or first of the two.
type holdOut struct{ second, first time.Duration }

// Neither owner can see the other's state, so each holds out according to its own. The times rise down this list, by a
// step at least, so the owner with more cause for doubt yields before the other's time is up, and the hash orders
// equals. The last two rows, whose owners have no cause to yield, take steps of a second: loss or a busy node must not
// make both do so.
var (
	holdOutIfUnverified   = holdOut{second: 0, first: holdOutStep}
	holdOutWithoutAPI     = holdOut{second: 2 * holdOutStep, first: 3 * holdOutStep}
	holdOutIfSound        = holdOut{second: time.Second, first: 2 * time.Second}
	holdOutAgainstAnUnfit = holdOut{second: 3 * time.Second, first: 4 * time.Second}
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

// hearRival takes in another node's claim. Only an answer shows that the rival still owns the address and can hear, so
// only an answer ends a contest between equals.
func (o ownership) hearRival(in *situation, heard claimHeard, current State) outcome {
	if in.ranksBelow(heard.peer) {
		return yield(in, heard.peer, false)
	}
	c := &o.contest
	if c.rival == nil {
		c.since = in.now
	}
	if c.rival == nil || in.plan.hashesFirst(heard.peer.Node.Name, c.rival.Node.Name) {
		c.rival = heard.peer
	}
	switch {
	case !heard.answer:
		return o.stay(current, askBy{in.now}, announceSoon{})
	case in.now.Sub(c.since) >= o.holdsOutFor(in, heard.peer, current):
		return yield(in, heard.peer, false)
	}
	return o.stay(current, endQuery{}, askBy{in.now.Add(contestInterval)}, announceSoon{})
}

// ranksBelow reports whether this node's own view already says that a rival should have the address.
func (in *situation) ranksBelow(rival *liveness.Peer) bool {
	return in.tier == noTier || (in.takesFrom(rival.Node, in.node) && !rival.LosesTraffic() && !rival.Unfit())
}

// holdsOutFor is how long this node goes on against a rival. It rests little on the tiers: their views may differ.
func (o ownership) holdsOutFor(in *situation, rival *liveness.Peer, current State) time.Duration {
	times := holdOutIfSound
	switch {
	case current == Unverified || in.now.Sub(o.verifiedAt) < recentlyVerified:
		times = holdOutIfUnverified
		// A rival that ranks lower yields as soon as it hears this node, and their answers may cross.
		if in.takesFrom(in.node, rival.Node) {
			return times.first
		}
	case rival.Unfit():
		times = holdOutAgainstAnUnfit
	case !in.hasAPI:
		times = holdOutWithoutAPI
	}
	if in.plan.hashesFirst(in.node.Name, rival.Node.Name) {
		return times.first
	}
	return times.second
}

// yield leaves the address to another owner, which is presumed if only its record tells of it.
func yield(in *situation, winner *liveness.Peer, presumed bool) outcome {
	// The recheck makes the winner announce again, and shows at once if it has yielded too.
	actions := append(release(in, causeYielded(winner, presumed)), clearConflict{}, noteWinner{winner}, recheck{})
	if in.takesFrom(in.node, winner.Node) || winner.Lapsed() || winner.Unattended() {
		wait := min(longestBackoff, firstBackoff<<min(in.backoff.defeats, backoffDoublings))
		if winner.EchoesJustStopped() {
			// A new firewall on this node may be why it lost, and each new attempt would cut clients off.
			wait = longestBackoff
		}
		actions = append(actions, setBackoff{backoff{defeats: in.backoff.defeats + 1, until: in.now.Add(wait)}})
	}
	known := ownerInfo{owner: winner, presumed: presumed, heardAt: in.now, yielded: true}
	return enter(listening{known}, actions...).andReview()
}
