package election

import (
	"maps"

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
)

// displacedRecords counts the records of one other node that an owner has had deleted, and names the last.
type displacedRecords struct {
	count  int
	lastID string
}

// reviewRecords settles, through the API, a contest between owners that cannot hear each other, and returns the node
// to yield to, if any. An owner has every other node's record deleted. A node that writes another is alive and still
// claims the address, and then rank decides.
func (o *ownership) reviewRecords(in *situation, current State) (actions []action, winner *liveness.Peer) {
	if (o.contest.rival != nil || current == Unverified) && !in.link.CutOff() {
		// A query is under way, and will settle it sooner.
		return nil, nil
	}
	for _, r := range in.plan.Records {
		if r.Node == in.node.Name || r.ID == o.displaced[r.Node].lastID {
			continue
		}
		count := o.displaced[r.Node].count + 1
		c, _ := in.plan.candidate(r.Node)
		switch p := in.link.PeerNamed(c.Node, c.Link); {
		case p == nil || p.LeaseGone():
		case current == Unverified && !p.Failed():
			// This node is the one that is cut off.
			return actions, p
		case count >= in.recordsToBelieve(p):
			actions = append(actions, noteRecord{p})
			if c.Tier < in.tier || (c.Tier == in.tier && in.plan.hashesFirst(r.Node, in.node.Name)) {
				return actions, p
			}
		}
		displaced := map[string]displacedRecords{}
		maps.Copy(displaced, o.displaced)
		displaced[r.Node], o.displaced = displacedRecords{count: count, lastID: r.ID}, displaced
		// Clients may have heard the other node's claim.
		actions = append(actions, displace{r}, repeatAnnouncements{})
	}
	return actions, nil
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
