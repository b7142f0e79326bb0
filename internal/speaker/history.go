package speaker

import (
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// witnesses is how many speakers record each outage: enough that one outlives the loss of a node, and so few that an
// outage does not cost a write on every node.
const witnesses = 2

// witness is the speaker's part in the history. It needs neither a controller nor the API server to see what happens.
type witness struct {
	log history.Log
	// served has the Services that were served at the last look. Only these can go dark.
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

// darkness says why a Service's clients cannot reach an address, and since when.
type darkness struct {
	why   reason.Why
	since time.Time
}

// noteDarkness works out which holders of an address are dark, as far as a speaker can tell by itself.
func (s *speaker) noteDarkness(addr netip.Addr, holders []placement.Holder, ranked placement.Layer2) {
	a, unannounced := s.addresses[addr], s.whyUnannounced(addr, holders, ranked)
	before := a.dark
	a.dark = nil
	for _, h := range holders {
		key := h.Service.Key
		why, since := placement.LostPods(h.Endpoints, s.announcer.DeadNodes())
		switch {
		case h.Endpoints.Best == view.NoEndpoint:
			why, since = new(placement.NoEndpoint(h.Service, addr)), time.Now()
		case why == nil && unannounced != nil:
			why, since = unannounced, time.Now()
		}
		if _, was := before[key]; was != (why != nil) {
			s.unchecked[key] = struct{}{}
		}
		if why != nil {
			if a.dark == nil {
				a.dark = map[view.Key]darkness{}
			}
			a.dark[key] = darkness{*why, since}
		}
	}
}

// whyUnannounced returns nil if a node may answer for an address, or a session carries it.
func (s *speaker) whyUnannounced(addr netip.Addr, holders []placement.Holder, ranked placement.Layer2) *reason.Why {
	switch pool := s.cluster.Config.AnnouncingPool(addr); {
	// A node whose Lease has run out may answer still.
	case ranked.Refusal == nil, len(ranked.Lapsed) > 0, pool == nil, pool.AllocationOnly:
		return nil
	case len(pool.BGP) == 0:
		return ranked.Refusal
	case s.cluster.Carried(addr, holders, s.announcer.DeadNodes()):
		return nil
	}
	return &reason.Why{Reason: verdict.NoBGPSession, Detail: "no established BGP session carries " + addr.String()}
}

// keepHistory begins and ends the outages of the Services that may have changed, and stores what is new.
func (s *speaker) keepHistory(now time.Time) {
	w := &s.witness
	if w.served == nil {
		w.served = map[view.Key]bool{}
	}
	records := len(s.unchecked) > 0 && s.isWitness()
	for key := range s.unchecked {
		svc := s.services[key]
		if svc == nil {
			// A Service that has only lost its address is dark still, and the controller records that.
			w.log.EndOutage(key, now)
			delete(w.served, key)
			continue
		}
		dark, isDark := s.darknessOf(svc)
		switch {
		case !isDark:
			w.log.EndOutage(key, now)
		case records && w.served[key]:
			w.log.Dark(key, svc.Addresses, dark.why, dark.since)
		}
		w.served[key] = !isDark
	}
	w.log.Save(s.history, now, func(key view.Key) bool { return s.services[key] != nil && !w.served[key] })
}

// isWitness reports whether this speaker is among the first by name of those that are up.
func (s *speaker) isWitness() bool {
	earlier := 0
	for _, node := range s.cluster.Nodes {
		if _, dead := s.announcer.DeadNodes()[node.Name]; node.Name < s.node && node.HasRunningSpeaker() && !dead {
			earlier++
		}
	}
	return earlier < witnesses
}

func (s *speaker) darknessOf(svc *service) (darkness, bool) {
	for _, addr := range svc.Addresses {
		if dark, isDark := s.addresses[addr].dark[svc.Key]; isDark {
			return dark, true
		}
	}
	return darkness{}, false
}
