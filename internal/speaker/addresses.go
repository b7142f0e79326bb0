package speaker

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/announce"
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
	// gained says why this node took it. It is nil once an Event has said so.
	gained *reason.Why
	// behind says why each node that reports owning it should not, so that the cause of a move can say so.
	behind map[string]string
	// dark has the holders whose clients cannot reach it, as of its last plan.
	dark map[view.Key]darkness
	// peers are those that are to hear of it from this node by BGP.
	peers []string
	// ownLink has the address as this node's own, as of its last plan.
	ownLink string
}

func (s *speaker) readService(key view.Key) {
	s.unchecked[key] = struct{}{}
	old, now := s.services[key], s.mirror.Service(key)
	current := &service{Service: now}
	if old != nil {
		current.advertised = old.advertised
		for _, addr := range old.Claims() {
			a := s.addresses[addr]
			a.holders = slices.DeleteFunc(a.holders, func(h *service) bool { return h == old })
			s.announcer.Replan(addr)
		}
		if now == nil || !slices.Equal(now.Claims(), old.Claims()) {
			s.changed[key] = struct{}{}
		}
	}
	if now == nil || len(now.Addresses) == 0 {
		delete(s.services, key)
		return
	}
	s.services[key] = current
	for _, addr := range now.Claims() {
		a := s.addresses[addr]
		if a == nil {
			a = &address{}
			s.addresses[addr] = a
		}
		i, _ := slices.BinarySearchFunc(a.holders, current, func(x, y *service) int {
			return cmp.Or(x.Created.Compare(y.Created), x.Key.Compare(y.Key))
		})
		a.holders = slices.Insert(a.holders, i, current)
		s.announcer.Replan(addr)
		if s.announcer.Link(addr) != "" && (old == nil || !slices.Contains(old.Claims(), addr)) {
			s.changed[key] = struct{}{}
		}
	}
}

// Plan runs placement for an address. It is wanted for as long as a Service holds it.
func (s *speaker) Plan(addr netip.Addr) (plan announce.Plan, wanted bool) {
	a := s.addresses[addr]
	if len(a.holders) == 0 {
		delete(s.addresses, addr)
		return plan, false
	}
	if s.leasing.hasEnded(addr) {
		a.peers, a.ownLink = nil, ""
		for _, h := range a.holders {
			s.changed[h.Key] = struct{}{}
		}
		return plan, true
	}
	holders := s.holdersOf(addr, a)
	verdict := s.cluster.Layer2(addr, holders)
	s.noteDarkness(addr, holders, verdict)
	switch {
	case verdict.Carrier == s.node:
		plan.Carried = verdict.Candidates[0].Link
	case verdict.Advertised && verdict.Carrier == "":
		plan.Layer2 = s.electionPlan(addr, holders, verdict)
		a.noteBehind(plan.Layer2.Records, verdict)
	}
	s.noteOwnLink(a, plan.Carried)
	if a.isNext(addr) {
		return plan, true
	}
	plan.Routes = s.cluster.Routes(s.node, addr, holders)
	plan.Avoid = placement.PodsToAvoid(holders, s.announcer.DeadNodes())
	plan.OnInterface = s.cluster.Reserved()[addr].Node != ""
	// A route leads to the address, and so to every Service that shares it.
	peers := placement.PeersOf(plan.Routes)
	for _, h := range a.holders {
		plan.Ports = append(plan.Ports, h.Ports...)
		if !slices.Equal(a.peers, peers) || (len(peers) > 0 && !h.advertised) {
			s.changed[h.Key] = struct{}{}
		}
	}
	a.peers = peers
	return plan, true
}

// isNext reports whether the address is only claimed, to learn whether another host has it. It is in no status yet, so
// kube-proxy has no rules for it.
func (a *address) isNext(addr netip.Addr) bool {
	return !slices.ContainsFunc(a.holders, func(h *service) bool { return !slices.Contains(h.Next, addr) })
}

func (a *address) noteBehind(records []election.Record, ranked placement.Layer2) {
	a.behind = nil
	for _, record := range records {
		if why := ranked.Behind(record.Node); why != "" {
			if a.behind == nil {
				a.behind = map[string]string{}
			}
			a.behind[record.Node] = why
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

func (s *speaker) electionPlan(addr netip.Addr, holders []placement.Holder, verdict placement.Layer2) *election.Plan {
	oldest := holders[0].Service
	plan := &election.Plan{
		HashKey:      oldest.Addresses[0],
		Candidates:   s.rankings.share(slices.Concat(verdict.Candidates, verdict.Lapsed)),
		FurtherLinks: verdict.FurtherLinks,
	}
	// The reports on one holder do for all, and keep the records to one a node.
	for _, status := range s.statusesOf(oldest.Key, addr) {
		plan.Records = append(plan.Records,
			election.Record{Node: status.Node, ID: status.UID, ByMetalLB: len(status.Addresses) == 0})
	}
	switch {
	case verdict.IgnoreConflict:
		plan.Strangers = election.IgnoreStrangers
	case verdict.CheckConflict:
		plan.Strangers = election.DeferToStrangers
	}
	return plan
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
