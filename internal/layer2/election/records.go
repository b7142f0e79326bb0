package election

import (
	"maps"
	"slices"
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

// displacedRecords counts the records of one other node that an owner has had deleted in one contest, and names the
// last.
type displacedRecords struct {
	count           int
	lastID          string
	firstAt, lastAt time.Time
}

// with counts one more record of a peer, which may be nil. One that has stopped writing and been heard since had given
// up, so its record begins another contest.
func (d displacedRecords) with(r Record, p *liveness.Peer, now time.Time) displacedRecords {
	pause := now.Sub(d.lastAt)
	if pause > recordsMemory || (pause > recordWait && p != nil && p.AnsweredAt().After(d.lastAt)) {
		d = displacedRecords{firstAt: now}
	}
	d.count, d.lastID, d.lastAt = d.count+1, r.ID, now
	return d
}

// writerOf returns the peer that wrote a record, or nil if that is this node or no candidate.
func (in *situation) writerOf(r Record) *liveness.Peer {
	c, _ := in.plan.candidate(r.Node)
	return in.link.PeerNamed(c.Node, c.Link)
}

// predecessors names the nodes out of this one's hearing that had or reported an address as this one claims it.
func (in *situation) predecessors(last *liveness.Peer) (names []string) {
	if last != nil && last.Silent() {
		names = append(names, last.Node.Name)
	}
	for _, r := range in.plan.Records {
		if p := in.writerOf(r); p != nil && p.Silent() {
			names = append(names, r.Node)
		}
	}
	return names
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
		p := in.writerOf(r)
		records := o.displaced[r.Node].with(r, p, in.now)
		switch {
		case p == nil || p.LeaseGone():
		case current == Unverified && !p.Failed():
			// This node is the one that is cut off.
			return actions, p
		case records.count >= in.recordsToBelieve(p, records):
			actions = append(actions, noteRecord{p})
			if o.losesTo(in, p, records) {
				return actions, p
			}
		}
		displaced := map[string]displacedRecords{}
		maps.Copy(displaced, o.displaced)
		displaced[r.Node], o.displaced = records, displaced
		// Clients may have heard the other node's claim.
		actions = append(actions, displace{r}, repeatAnnouncements{})
	}
	return actions, nil
}

// losesTo decides against a live rival that has written some records. Between equals the node that has the connections
// wins, since hand-over cannot pass between two that do not hear each other.
func (o *ownership) losesTo(in *situation, rival *liveness.Peer, records displacedRecords) bool {
	if tier := in.plan.tierOf(rival.Node.Name); tier != in.tier {
		return tier < in.tier
	}
	if in.now.Sub(o.claimedAt) < recentTakeover && slices.Contains(o.predecessors, rival.Node.Name) {
		return true
	}
	if records.firstAt.Sub(o.claimedAt) > recentTakeover && in.now.Sub(records.firstAt) < recentTakeover {
		// This node has the connections, and the rival may yet give the address back, however slowly it learns.
		return false
	}
	return records.count >= in.recordsToBelieve(rival, records)+recordsBeforeTheHash &&
		in.plan.hashesFirst(rival.Node.Name, in.node.Name)
}

func (in *situation) recordsToBelieve(p *liveness.Peer, records displacedRecords) int {
	switch asked := p.SpeakerAskedAt(); {
	case in.now.Sub(asked) < overlapTime && (asked.After(records.firstAt) || !p.Silent()):
		return recordsDespiteQuestions
	case p.Heard() && !p.Failed():
		return recordsIfHeard
	}
	return recordsOfARival
}

// noteRecords compares the records of a new plan with the present one's. A node whose record went after it fell silent,
// and came back, is alive, whoever had it deleted.
func (a *address) noteRecords(next []Record) {
	if a.link == nil || slices.Equal(a.plan.Records, next) {
		return
	}
	for _, r := range a.plan.Records {
		if !slices.Contains(next, r) {
			if a.recordWentAt == nil {
				a.recordWentAt = map[string]time.Time{}
			}
			a.recordWentAt[r.Node] = a.m.now
		}
	}
	for _, r := range next {
		if went, ok := a.recordWentAt[r.Node]; ok {
			delete(a.recordWentAt, r.Node)
			if p := a.situation().writerOf(r); p != nil && went.After(p.AnsweredAt()) {
				a.link.HearRecord(p)
			}
		}
	}
}
