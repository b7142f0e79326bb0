package election

import (
	"maps"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// These are the numbers of records that show another node to be a live rival.
const (
	// One record may have outlived its writer. A second was written after this node had the first deleted.
	recordsOfARival = 2
	// A node that can be heard settles a contest on the wire, and its second record may be a write that came late.
	recordsIfHeard = 3
	// If its questions are heard too, and it goes on for about 3 s, a switch keeps those about this address from it.
	recordsDespiteQuestions = 6
	// The hash decides only after this many more, so that a node that just took the address gives it back first.
	recordsBeforeTheHash = 2
)

const (
	// For this long after a takeover, most of the address's connections are still those of the former owner.
	recentTakeover = 5 * time.Second
	// Records that come further apart than this belong to different contests.
	recordsMemory = 30 * time.Second
)

// displacedRecords counts the records of one other node that an owner has had deleted, and names the last.
type displacedRecords struct {
	count  int
	lastID string
	lastAt time.Time
}

// reviewRecords settles, through the API, a contest between owners that cannot hear each other, and returns the node
// to yield to, if any. An owner has every other node's record deleted. A node that writes another is alive and still
// claims the address.
func (o *ownership) reviewRecords(in *situation, current State) (actions []action, winner *liveness.Peer) {
	if (o.contest.rival != nil || current == Unverified) && !in.link.CutOff() {
		// A query is under way, and will settle it sooner.
		return nil, nil
	}
	for _, r := range in.plan.Records {
		if r.Node == in.node.Name || r.ID == o.displaced[r.Node].lastID {
			continue
		}
		count := 1
		if before := o.displaced[r.Node]; in.now.Sub(before.lastAt) < recordsMemory {
			count += before.count
		}
		c, _ := in.plan.candidate(r.Node)
		switch p := in.link.PeerNamed(c.Node, c.Link); {
		case p == nil || p.LeaseGone():
		case current == Unverified && !p.Failed():
			// This node is the one that is cut off.
			return actions, p
		case count >= in.recordsToBelieve(p):
			actions = append(actions, noteRecord{p})
			if o.losesTo(in, p, count) {
				return actions, p
			}
		}
		displaced := map[string]displacedRecords{}
		maps.Copy(displaced, o.displaced)
		displaced[r.Node], o.displaced = displacedRecords{count: count, lastID: r.ID, lastAt: in.now}, displaced
		// Clients may have heard the other node's claim.
		actions = append(actions, displace{r}, repeatAnnouncements{})
	}
	return actions, nil
}

// losesTo decides against a live rival that has written some records. Between equals the node that has the connections
// wins, since hand-over cannot pass between two that do not hear each other.
func (o *ownership) losesTo(in *situation, rival *liveness.Peer, records int) bool {
	if tier := in.plan.tierOf(rival.Node.Name); tier != in.tier {
		return tier < in.tier
	}
	if rival == o.takenFrom && in.now.Sub(o.takenAt) < recentTakeover {
		return true
	}
	return records >= in.recordsToBelieve(rival)+recordsBeforeTheHash &&
		in.plan.hashesFirst(rival.Node.Name, in.node.Name)
}

func (in *situation) recordsToBelieve(p *liveness.Peer) int {
	switch {
	case in.now.Sub(p.SpeakerAskedAt()) < overlapTime:
		return recordsDespiteQuestions
	case p.Heard() && !p.Failed():
		return recordsIfHeard
	}
	return recordsOfARival
}
