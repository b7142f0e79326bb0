package election

import "github.com/fairlead-lb/fairlead/internal/layer2/liveness"

// A node whose questions are heard should settle a contest on the wire. If it has written this many records all the
// same, over about 3 s, a switch keeps the two owners' questions about this address from each other.
const recordsDespiteQuestions = 6

// displacedRecords counts the records of one other node that an owner has had deleted, and names the last.
type displacedRecords struct {
	count  int
	lastID string
}

// reviewRecords settles, through the API, a contest between owners that cannot hear each other, and returns the node
// to yield to, if any. An owner has every other node's record deleted. A record may outlive its writer, so one says
// nothing; but a node that writes another is alive and still claims the address, and then rank decides.
func (o *ownership) reviewRecords(a *address) *liveness.Peer {
	if (o.contest.rival != nil || a.state.name() == Unverified) && !a.link.CutOff() {
		// The wire is about to tell.
		return nil
	}
	for _, r := range a.plan.Records {
		displaced := o.displaced[r.Node]
		if r.Node == a.m.options.Node || r.ID == displaced.lastID {
			continue
		}
		displaced = displacedRecords{count: displaced.count + 1, lastID: r.ID}
		if winner := a.winnerByRecords(r.Node, displaced.count); winner != nil {
			return winner
		}
		if o.displaced == nil {
			o.displaced = map[string]displacedRecords{}
		}
		o.displaced[r.Node] = displaced
		a.m.actions.Displaced = append(a.m.actions.Displaced, Displacement{Address: a.ip, Record: r})
		// Clients may have heard the other node's claim.
		a.announcer.repeatRun(a.m.now)
	}
	return nil
}

// winnerByRecords returns a node that has written so many records, if this one should leave the address to it.
func (a *address) winnerByRecords(node string, records int) *liveness.Peer {
	c, _ := a.plan.candidate(node)
	p := a.link.PeerNamed(c.Node, c.Link)
	switch {
	case p == nil || p.LeaseGone():
		return nil
	case a.state.name() == Unverified && !p.Failed():
		// This node is the one that is cut off.
		return p
	case records < 2:
		return nil
	case records < 3 && p.Heard() && !p.Failed():
		// A node that can be heard settles this on the wire, and its second record may be a write that came late.
		return nil
	case records < recordsDespiteQuestions && a.m.now.Sub(p.SpeakerAskedAt()) < overlapTime:
		return nil
	}
	p.ProvenAlive()
	if c.Tier < a.tier || (c.Tier == a.tier && a.plan.hashesFirst(node, a.m.options.Node)) {
		return p
	}
	return nil
}
