package speaker

import (
	"maps"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// witnesses is how many speakers record each outage: enough that one outlives the loss of a node, and so few that an
// outage does not cost a write on every node.
const witnesses = 2

// witness is the speaker's part in the history. It needs neither a controller nor the API server to see what happens.
type witness struct {
	log history.Log
	// dead are the nodes that were silent at the last look, and cluster is the one that it went by.
	dead    map[string]time.Time
	cluster *placement.Cluster
	// served has the Services that this speaker has seen served, and whether they are now. Only these can go dark.
	served map[view.Key]bool
}

// noteMove records that this node has taken an address of a Service from another.
func (s *speaker) noteMove(key view.Key, change election.Change) {
	if change.Link != "" && change.From != "" && change.From != s.node && change.Why.Reason != election.Resumed {
		s.witness.log.Moved(key, history.Transfer{
			Address: change.Address, From: change.From, To: s.node, Why: change.Why, Dark: change.Outage,
		}, time.Now())
	}
}

// keepHistory begins and ends the outages of the Services that may have changed, and stores what is new.
func (s *speaker) keepHistory(now time.Time) {
	w, dead := &s.witness, s.deadNodes()
	keys := maps.Keys(s.unchecked)
	if w.cluster != s.cluster || !maps.Equal(dead, w.dead) {
		keys = slices.Values(slices.AppendSeq(slices.Collect(keys), maps.Keys(s.services)))
	}
	w.dead, w.cluster = dead, s.cluster
	if w.served == nil {
		w.served = map[view.Key]bool{}
	}
	records := s.isWitness()
	for key := range keys {
		svc := s.services[key]
		if svc == nil {
			// A Service that has only lost its address is dark still, and the controller records that.
			w.log.EndOutage(key, now)
			delete(w.served, key)
			continue
		}
		why, since := s.whyDark(svc, now)
		switch wasServed, known := w.served[key]; {
		case why == nil:
			w.log.EndOutage(key, now)
			w.served[key] = true
		case known:
			if w.served[key] = false; records && wasServed {
				w.log.Dark(key, svc.Addresses, *why, since)
			}
		}
	}
	w.log.Save(s.history, now, func(key view.Key) bool { return s.services[key] != nil && !w.served[key] })
}

// isWitness reports whether this speaker is among the first by name of those that are up.
func (s *speaker) isWitness() bool {
	earlier := 0
	for _, node := range s.cluster.Nodes {
		if _, dead := s.witness.dead[node.Name]; node.Name < s.node && node.HasRunningSpeaker() && !dead {
			earlier++
		}
	}
	return earlier < witnesses
}

// whyDark returns why no client can reach one of a Service's addresses, and since when, or nil.
func (s *speaker) whyDark(svc *service, now time.Time) (*reason.Why, time.Time) {
	for _, addr := range svc.Addresses {
		if s.mirror.Endpoints(svc.Key, view.FamilyOf(addr)).Best == view.NoEndpoint {
			return new(placement.NoEndpoint(svc.Service, addr)), now
		}
	}
	return nil, now
}

func (s *speaker) deadNodes() map[string]time.Time { return nil }
