package verdict

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// avoidFor is how long an address for which another host answered is passed over. Trying it again costs one more
	// renumbering of a new Service; never trying it again would shrink the pool for good.
	avoidFor = 5 * time.Minute
	// A host that answers for this many of a Service's addresses in a row probably answers for any.
	proxyARPTries = 3
)

// avoidConflicts moves the Services that were given another host's address by choice, unless it is in service.
func (e *Evaluator) avoidConflicts(now time.Time) {
	for addr, c := range e.cluster.Conflicts() {
		if _, avoided := e.avoidedUntil[addr]; avoided {
			continue
		}
		movable, inService, proxied := false, false, false
		for _, key := range append(e.allocator.Holders(addr), e.allocator.NextHolders(addr)...) {
			assignment := e.allocator.Assignment(key)
			inService = inService || !slices.Contains(slices.Concat(assignment.Provisional, assignment.Next), addr)
			if !assignment.Pins(addr) {
				movable = true
				proxied = e.services[key].suspectsProxy(c) || proxied
			}
		}
		if movable && !inService && !proxied {
			e.allocator.MarkConflict(addr, c.MAC)
			e.avoidedUntil[addr] = now.Add(avoidFor)
		}
	}
}

// checkNext lets a Service go on to each next address that a speaker has claimed, or that none can claim now.
func (e *Evaluator) checkNext(key view.Key) {
	next := e.allocator.Assignment(key).Next
	for _, addr := range next {
		holder := e.holder(key, addr)
		where := e.cluster.Layer2(addr, append(e.Holders(addr), holder))
		claimed := slices.ContainsFunc(e.source.L2Statuses(key), func(status view.L2Status) bool {
			return slices.Contains(status.Addresses, addr)
		})
		if !claimed && where.CheckConflict && len(where.Candidates) > 0 {
			return
		}
	}
	e.allocator.Checked(key, next)
}

// heldBack warns a Service of each next address that another host answers for.
func (e *Evaluator) heldBack(a ipam.Assignment) (warnings []reason.Why) {
	for _, addr := range a.Next {
		if c, reported := e.cluster.Conflicts()[addr]; reported {
			why := conflictWaiting(c, a.Pins(addr), e.cluster.Config.AnnouncingPool(addr).Name)
			why.Reason, why.Detail = ipam.RequestIgnored, "keeping "+ipam.List(a.Addresses)+": "+why.Detail
			warnings = append(warnings, *why)
		}
	}
	return warnings
}

// suspectsProxy notes that a host answers for one more address of the Service, and reports whether to stop trying
// others. The stored condition carries that over a restart.
func (s *service) suspectsProxy(c placement.Conflict) bool {
	if s.tried == nil {
		s.tried = map[view.MAC][]netip.Addr{}
	}
	if !slices.Contains(s.tried[c.MAC], c.Address) {
		s.tried[c.MAC] = append(s.tried[c.MAC], c.Address)
	}
	return len(s.tried[c.MAC]) >= proxyARPTries || s.record.Status.Ready.Reason == string(ProxyARPSuspected)
}

func (e *Evaluator) expireConflicts(now time.Time) {
	for addr, until := range e.avoidedUntil {
		if now.After(until) {
			delete(e.avoidedUntil, addr)
			e.allocator.ClearConflict(addr)
		}
	}
}

func conflictHost(c placement.Conflict) string {
	return fmt.Sprintf("the host with MAC %s, heard on %s of node %q", c.MAC, c.Link, c.Node)
}

// conflictWaiting says why a Service waits for an address that the other host uses.
func conflictWaiting(c placement.Conflict, pinned bool, pool string) *reason.Why {
	if pinned {
		return &reason.Why{
			Reason: ipam.AddressConflict,
			Detail: fmt.Sprintf("%s is in use by %s", c.Address, conflictHost(c)),
			Fix: "it is announced as soon as that host gives it up; if the host has gone, clear the switch's ARP " +
				"cache; or ask for another address",
		}
	}
	return &reason.Why{
		Reason: ProxyARPSuspected,
		Detail: fmt.Sprintf("%s, answers for %s as it did for the addresses tried before, which looks like proxy ARP",
			conflictHost(c), c.Address),
		Fix: fmt.Sprintf(`if it is a router, annotate pool %q with %s: "false"; `+
			"if it does use them, ask for another address", pool, v1alpha1.ConflictCheckAnnotation),
	}
}

// conflictInService is the warning for an address that is announced although the other host answers for it too.
func conflictInService(c placement.Conflict) reason.Why {
	return reason.Why{
		Reason: ipam.AddressConflict,
		Detail: fmt.Sprintf("%s is in service, and is also answered for by %s", c.Address, conflictHost(c)),
		Fix:    "take the address off that host, or ask for another",
	}
}
