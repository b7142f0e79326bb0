package verdict

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// placed is where an address may be announced, as the speakers will see it once its holders' statuses are written.
type placed struct {
	l2  placement.Layer2
	bgp placement.BGP
}

// place works out where an address may be announced, unless that is in the cache.
func (e *Evaluator) place(addr netip.Addr, cache map[netip.Addr]placed) placed {
	where, cached := cache[addr]
	if !cached {
		holders := e.Holders(addr)
		where = placed{e.cluster.Layer2(addr, holders), e.cluster.BGP(addr, holders)}
		cache[addr] = where
	}
	return where
}

// addressState is how things stand with one address of a Service.
type addressState struct {
	// ready is true if clients can reach the address. why then says how, and otherwise why not.
	ready bool
	why   reason.Why
	// confirmed is true if the address need be provisional no longer.
	confirmed bool
	warnings  []reason.Why
}

// evaluate gives the verdict on a Service that Fairlead serves. It is Ready if it has all the addresses that it
// requires, and each of them is. placements caches what Services that share an address have in common.
func (e *Evaluator) evaluate(s *service, placements map[netip.Addr]placed) Verdict {
	key := s.record.Key
	v := Verdict{Record: s.record, Assignment: e.allocator.Assignment(key)}
	v.Warnings = slices.Concat(v.Assignment.Warnings, e.heldBack(v.Assignment))
	if v.Assignment.Refusal != nil {
		v.Why = *v.Assignment.Refusal
		return v
	}
	var ready, problems []reason.Why
	if v.Assignment.Incomplete != nil {
		problems = append(problems, *v.Assignment.Incomplete)
	}
	for _, addr := range v.Assignment.Addresses {
		a := e.evaluateAddress(key, addr, e.place(addr, placements), v.Assignment)
		// An address can be announced for a Service that shares it, or by another program.
		endpoints := e.source.Endpoints(key, view.FamilyOf(addr))
		if a.ready && endpoints.Best == view.NoEndpoint {
			a.ready, a.why = false, placement.NoEndpoint(s.record.Service, addr)
		}
		if lost, _ := placement.LostPods(endpoints, e.dead); lost != nil && (a.ready || a.why.Reason == Announcing) {
			a.ready, a.why = false, *lost
		}
		if v.Warnings = append(v.Warnings, a.warnings...); a.ready {
			ready = append(ready, a.why)
		} else {
			problems = append(problems, a.why)
		}
	}
	if len(problems) == 0 {
		v.Ready, v.Why = true, allReady(ready)
		return v
	}
	inNoPool := func(why reason.Why) bool { return why.Reason == placement.NotInPool }
	if s.record.OtherWriter != "" && slices.ContainsFunc(problems, inNoPool) {
		v.Warnings = append(v.Warnings, writtenByOther(s.record))
	}
	// A cause that the user can fix says more than a wait. The other address's cause is told only if it differs.
	v.Why = problems[max(0, slices.IndexFunc(problems, func(why reason.Why) bool { return why.Reason != Announcing }))]
	for _, why := range problems {
		if why.Reason != v.Why.Reason && why.Reason != Announcing {
			v.Warnings = append(v.Warnings, why)
		}
	}
	return v
}

func allReady(addresses []reason.Why) reason.Why {
	details := make([]string, len(addresses))
	for i, why := range addresses {
		details[i] = why.Detail
	}
	return reason.Why{Reason: addresses[0].Reason, Detail: strings.Join(details, ", and ")}
}

// onlyAllocated is the state of an address that something else announces.
func onlyAllocated(addr netip.Addr, pool *config.Pool) addressState {
	return addressState{ready: true, confirmed: true, why: reason.Why{
		Reason: Allocated,
		Detail: fmt.Sprintf("%s is allocated, and pool %q leaves announcing it to another program", addr, pool.Name),
	}}
}

// evaluateAddress sets the speakers' reports on an address against where it may be announced. Either protocol is
// enough. It names no node while all is well, so that a failover rewrites no Service.
func (e *Evaluator) evaluateAddress(
	key view.Key, addr netip.Addr, where placed, assignment ipam.Assignment,
) addressState {
	if pool := e.cluster.Config.AnnouncingPool(addr); pool != nil && pool.AllocationOnly {
		return onlyAllocated(addr, pool)
	}
	var l2Problem, bgpProblem, problem *reason.Why
	if where.l2.Advertised {
		l2Problem = e.layer2Problem(key, addr, where.l2, assignment)
	}
	if where.bgp.Advertised {
		bgpProblem = e.bgpProblem(key, addr, where.bgp)
	}
	onL2, byBGP := where.l2.Advertised && l2Problem == nil, where.bgp.Advertised && bgpProblem == nil
	a := addressState{
		ready: onL2 || byBGP,
		// Only layer 2 checks that no other host has the address, so BGP confirms it only where there is no layer 2.
		confirmed: onL2 || byBGP && !where.l2.Advertised,
		warnings:  slices.Concat(where.l2.Warnings, where.bgp.Warnings),
	}
	if where.bgp.Advertised && !where.l2.Advertised {
		if why := e.cluster.AddressOnLAN(addr); why != nil {
			a.warnings = append(a.warnings, *why)
		}
	}
	// A holder that is not served says so as its problem, and the others as a warning.
	for _, unserved := range []placement.Unserved{where.l2.Unserved, where.bgp.Unserved} {
		if len(unserved.Services) > 0 && !slices.Contains(unserved.Services, key) {
			a.warnings = append(a.warnings, unserved.Why)
			break
		}
	}
	if a.ready {
		a.why = announced(addr, onL2, byBGP)
	} else {
		problem = cmp.Or(l2Problem, bgpProblem, e.whyNotAdvertised(addr, where))
		a.why = *problem
	}
	for _, other := range []*reason.Why{l2Problem, bgpProblem} {
		if other != nil && (problem == nil || *other != *problem) && other.Reason != Announcing {
			a.warnings = append(a.warnings, *other)
		}
	}
	if c, reported := e.cluster.Conflicts()[addr]; reported && where.l2.Advertised && !where.l2.CheckConflict {
		a.warnings = append(a.warnings, conflictInService(c))
	}
	if where.l2.Carrier != "" {
		a.warnings = append(a.warnings, reason.Why{
			Reason: NodeAddress,
			Detail: fmt.Sprintf("%s is an address of node %q, whose kernel answers for it, "+
				"so it cannot move to another node", addr, where.l2.Carrier),
		})
	}
	return a
}

func announced(addr netip.Addr, onL2, byBGP bool) reason.Why {
	how := "by BGP"
	if onL2 && byBGP {
		how = "on layer 2 and by BGP"
	} else if onL2 {
		how = "on layer 2"
	}
	return reason.Why{Reason: Announced, Detail: fmt.Sprintf("%s is announced %s", addr, how)}
}

// whyNotAdvertised picks the refusal of the protocol that the pool has advertisements for.
func (e *Evaluator) whyNotAdvertised(addr netip.Addr, where placed) *reason.Why {
	if pool := e.cluster.Config.AnnouncingPool(addr); pool != nil && len(pool.BGP) > 0 {
		return where.bgp.Refusal
	}
	return where.l2.Refusal
}

// layer2Problem returns why no node answers for an address, or nil if one does.
func (e *Evaluator) layer2Problem(
	key view.Key, addr netip.Addr, where placement.Layer2, assignment ipam.Assignment,
) *reason.Why {
	if slices.Contains(where.Unserved.Services, key) {
		return &where.Unserved.Why
	}
	if len(where.Candidates) == 0 || where.Carrier != "" {
		return where.Refusal
	}
	// While any candidate has carrier the address is about to move there, which is not worth a write.
	if !slices.ContainsFunc(where.Candidates, e.hasCarrier) {
		first := where.Candidates[0]
		return &reason.Why{
			Reason: placement.NoCarrier,
			Detail: fmt.Sprintf("%s of node %q has no carrier, and no other node that may announce %s has",
				first.Link, first.Node, addr),
			Fix: "check its cable and switch port, or let the L2Advertisement use another interface or node",
		}
	}
	if owner, answered := e.Owner(key, addr); answered {
		return cmp.Or(e.cluster.Fault(owner.Node, addr), e.isolation(addr, where.Candidates))
	}
	if c, reported := e.cluster.Conflicts()[addr]; reported && where.CheckConflict {
		return conflictWaiting(c, assignment.Pins(addr), e.cluster.Config.AnnouncingPool(addr).Name)
	}
	return &reason.Why{Reason: Announcing, Detail: fmt.Sprintf("waiting for a speaker to answer for %s", addr)}
}

// isolation says that no candidate with carrier hears anyone, or is nil. While one does, the address moves there.
func (e *Evaluator) isolation(addr netip.Addr, candidates []placement.Candidate) *reason.Why {
	isolated := func(c placement.Candidate) bool {
		return slices.Contains(e.cluster.Node(c.Node).Speaker.IsolatedLinks, c.Link)
	}
	if slices.ContainsFunc(candidates, func(c placement.Candidate) bool { return e.hasCarrier(c) && !isolated(c) }) {
		return nil
	}
	first := candidates[slices.IndexFunc(candidates, e.hasCarrier)]
	return &reason.Why{
		Reason: liveness.LinkIsolated,
		Detail: fmt.Sprintf("%s of node %q hears no one, and no other node that may announce %s does",
			first.Link, first.Node, addr),
		Fix: "check its switch port, or let the L2Advertisement use another interface or node",
	}
}

func (e *Evaluator) hasCarrier(candidate placement.Candidate) bool {
	return slices.ContainsFunc(e.cluster.Node(candidate.Node).Speaker.Links, func(link view.Link) bool {
		return link.Name == candidate.Link && !link.NoCarrier
	})
}

// bgpProblem returns why no established session carries an address, or nil if one does.
func (e *Evaluator) bgpProblem(key view.Key, addr netip.Addr, where placement.BGP) *reason.Why {
	if len(where.Nodes) == 0 {
		return where.Refusal
	}
	if slices.Contains(where.Unserved.Services, key) {
		return &where.Unserved.Why
	}
	sentTo := e.sentTo(key)
	var failure, fault *reason.Why
	open := false
	for _, advertiser := range where.Nodes {
		for _, peer := range e.cluster.Node(advertiser.Node).Speaker.Peers {
			switch {
			case !slices.Contains(advertiser.Peers, peer.Name):
			case carries(peer, addr) && slices.Contains(sentTo[advertiser.Node], peer.Name):
				if fault = e.cluster.Fault(advertiser.Node, addr); fault == nil {
					return nil
				}
			case carries(peer, addr):
				open = true
			case failure == nil && (peer.Established || peer.Problem != ""):
				failure = noSession(addr, advertiser.Node, peer)
			}
		}
	}
	if fault != nil {
		return fault
	}
	if failure != nil && !open {
		return failure
	}
	return &reason.Why{
		Reason: Announcing, Detail: fmt.Sprintf("waiting for an established BGP session to carry %s", addr),
	}
}

func noSession(addr netip.Addr, node string, peer view.Peer) *reason.Why {
	cause := cmp.Or(peer.Problem, fmt.Sprintf("the session takes no %s routes", view.FamilyOf(addr)))
	return &reason.Why{
		Reason: NoBGPSession,
		Detail: fmt.Sprintf("no established BGP session carries %s: peer %q of node %q: %s",
			addr, peer.Name, node, cause),
		Fix: "fairlead status shows every session",
	}
}
