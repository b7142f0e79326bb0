package speaker

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// service is a Service that holds addresses.
type service struct {
	*view.Service
	// advertised is true while this node reports that it advertises the Service by BGP.
	advertised bool
}

// address is an address that Services hold.
type address struct {
	// holders has the oldest first.
	holders []*service
	// link is where this node owns it, or empty.
	link string
	// gained says why this node took it. It is nil once an Event has said so.
	gained *reason.Why
	// candidateOn is the link on which this node may own it, if it may.
	candidateOn string
	// carried is true if the link has the address as its own, so that there is nothing to elect.
	carried bool
	// elected is true while the election decides who answers for it.
	elected bool
	// peers holds, for each holder that this node advertises by BGP, the peers that are to hear of it.
	peers map[view.Key][]string
}

// carriedByNode is the cause for which a node reports an address that its kernel answers for.
const carriedByNode reason.Reason = "NodeAddress"

func (s *speaker) readService(key view.Key) {
	s.unchecked[key] = struct{}{}
	old, now := s.services[key], s.mirror.Service(key)
	current := &service{Service: now}
	if old != nil {
		current.advertised = old.advertised
		for _, addr := range old.Addresses {
			a := s.addresses[addr]
			a.holders = slices.DeleteFunc(a.holders, func(h *service) bool { return h == old })
			s.pending[addr] = struct{}{}
		}
		if now == nil || !slices.Equal(now.Addresses, old.Addresses) {
			s.changed[key] = struct{}{}
		}
	}
	if now == nil || len(now.Addresses) == 0 {
		delete(s.services, key)
		return
	}
	s.services[key] = current
	for _, addr := range now.Addresses {
		a := s.addresses[addr]
		if a == nil {
			a = &address{}
			s.addresses[addr] = a
		}
		i, _ := slices.BinarySearchFunc(a.holders, current, func(x, y *service) int {
			return cmp.Or(x.Created.Compare(y.Created), x.Key.Compare(y.Key))
		})
		a.holders = slices.Insert(a.holders, i, current)
		s.pending[addr] = struct{}{}
		if a.link != "" && (old == nil || !slices.Contains(old.Addresses, addr)) {
			s.changed[key] = struct{}{}
		}
	}
}

// planPending brings plans up to date until the deadline.
func (s *speaker) planPending(deadline time.Time) {
	for addr := range s.pending {
		now := time.Now()
		if now.After(deadline) {
			return
		}
		delete(s.pending, addr)
		a := s.addresses[addr]
		holders := s.holdersOf(addr, a)
		s.planLayer2(now, addr, a, holders)
		s.planBGP(addr, a, holders)
		s.answerLikeAHost(addr, a)
		if len(holders) == 0 {
			s.handOvers.Forget(addr)
			delete(s.addresses, addr)
		}
	}
}

func (s *speaker) holdersOf(addr netip.Addr, a *address) []placement.Holder {
	holders := make([]placement.Holder, len(a.holders))
	for i, h := range a.holders {
		holders[i] = placement.Holder{Service: h.Service, Endpoints: s.mirror.Endpoints(h.Key, view.FamilyOf(addr))}
	}
	return holders
}

func (s *speaker) planLayer2(now time.Time, addr netip.Addr, a *address, holders []placement.Holder) {
	var verdict placement.Layer2
	if len(holders) > 0 {
		verdict = s.cluster.Layer2(addr, holders)
	}
	switch carried := verdict.Carrier == s.node; {
	case carried && !a.carried:
		s.machine.RemoveAddress(now, addr)
		s.act(s.machine.Tick(now))
		why := reason.Why{Reason: carriedByNode, Detail: "it is the node's own, so its kernel answers"}
		s.noteOwnership(election.Change{Address: addr, Link: verdict.Candidates[0].Link, Why: why})
	case !carried && a.carried:
		why := reason.Why{Reason: election.Withdrawn, Detail: "it is no longer both the node's and a Service's"}
		s.noteOwnership(election.Change{Address: addr, Why: why})
	}
	a.carried, a.elected = verdict.Carrier == s.node, verdict.Advertised && verdict.Carrier == ""
	a.candidateOn = ""
	for _, c := range verdict.Candidates {
		if c.Node == s.node {
			a.candidateOn = c.Link
		}
	}
	if !a.elected {
		s.machine.RemoveAddress(now, addr)
		return
	}
	plan := election.Plan{
		HashKey:       a.holders[0].Addresses[0],
		Candidates:    s.rankings.share(slices.Concat(verdict.Candidates, verdict.Lapsed)),
		FurtherLinks:  verdict.FurtherLinks,
		Port:          testPort(holders),
		KernelsAnswer: s.kernelAnswered[addr],
	}
	// The reports on one holder do for all, and keep the records to one a node.
	for _, status := range s.statusesOf(a.holders[0].Key, addr) {
		plan.Records = append(plan.Records, election.Record{Node: status.Node, ID: status.UID})
	}
	switch {
	case verdict.IgnoreConflict:
		plan.Strangers = election.IgnoreStrangers
	case verdict.CheckConflict:
		plan.Strangers = election.DeferToStrangers
	}
	s.machine.SetAddress(now, addr, plan)
}

// rankings are the lists of candidates that were last made. Most addresses have the same, and a copy for each would
// make memory grow with nodes times addresses.
type rankings [8][]placement.Candidate

// share returns a known list that equals candidates, or else candidates, and keeps it as the most recent.
func (r *rankings) share(candidates []placement.Candidate) []placement.Candidate {
	i := slices.IndexFunc(r[:], func(known []placement.Candidate) bool { return slices.Equal(known, candidates) })
	if i >= 0 {
		candidates = r[i]
	} else {
		i = len(r) - 1
	}
	copy(r[1:], r[:i])
	r[0] = candidates
	return candidates
}

// statusesOf returns the reports on a Service that name an address.
func (s *speaker) statusesOf(key view.Key, addr netip.Addr) []view.L2Status {
	var statuses []view.L2Status
	for _, status := range s.mirror.L2Statuses(key) {
		if len(status.Addresses) == 0 || slices.Contains(status.Addresses, addr) {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

func (s *speaker) planBGP(addr netip.Addr, a *address, holders []placement.Holder) {
	was, routes := a.peers, s.cluster.Routes(s.node, addr, holders)
	s.router.SetRoutes(addr, routes)
	a.peers = map[view.Key][]string{}
	for _, h := range a.holders {
		if len(routes) > 0 {
			a.peers[h.Key] = placement.PeersOf(routes)
		}
		if !slices.Equal(was[h.Key], a.peers[h.Key]) {
			s.changed[h.Key] = struct{}{}
		}
	}
}
