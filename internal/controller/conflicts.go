package controller

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// shunFor is how long an address for which another host answered is passed over. Trying it again costs one more
	// renumbering of a new Service; never trying it again would shrink the pool for good.
	shunFor = 5 * time.Minute
	// A host that answers for this many of a Service's addresses in a row probably answers for any.
	proxyARPTries = 3
)

// conflicts is what the controller knows of addresses for which hosts outside the cluster answer.
type conflicts struct {
	strangers    map[netip.Addr]stranger
	shunnedUntil map[netip.Addr]time.Time
}

type stranger struct {
	view.Conflict
	heardBy string
}

func (s stranger) String() string {
	return fmt.Sprintf("the host with MAC %s, heard on %s of node %q", s.MAC, s.Link, s.heardBy)
}

func (c *controller) readConflicts() {
	c.strangers = map[netip.Addr]stranger{}
	for _, node := range c.cluster.Nodes {
		if !node.HasRunningSpeaker() {
			continue
		}
		for _, conflict := range node.Speaker.Conflicts {
			pool := c.cluster.Config.AnnouncingPool(conflict.Address)
			if _, heard := c.strangers[conflict.Address]; !heard && pool != nil && !pool.SkipConflictCheck {
				c.strangers[conflict.Address] = stranger{conflict, node.Name}
			}
		}
	}
}

// shun moves the Services that were given a stranger's address by choice, unless it is in service.
func (c *controller) shun(now time.Time) {
	for addr, host := range c.strangers {
		if _, shunned := c.shunnedUntil[addr]; shunned {
			continue
		}
		movable, inService, suspected := false, false, false
		for _, key := range c.allocator.Holders(addr) {
			assignment := c.allocator.Assignment(key)
			inService = inService || !slices.Contains(assignment.Provisional, addr)
			if !assignment.Pinned {
				movable = true
				suspected = c.services[key].suspectsProxy(host) || suspected
			}
		}
		if movable && !inService && !suspected {
			c.allocator.MarkConflict(addr, host.MAC)
			c.shunnedUntil[addr] = now.Add(shunFor)
		}
	}
}

// suspectsProxy counts a try, and reports whether it is time to stop trying. The condition carries that over a restart.
func (s *service) suspectsProxy(host stranger) bool {
	if s.tries == nil {
		s.tries = map[view.MAC][]netip.Addr{}
	}
	if !slices.Contains(s.tries[host.MAC], host.Address) {
		s.tries[host.MAC] = append(s.tries[host.MAC], host.Address)
	}
	return len(s.tries[host.MAC]) >= proxyARPTries || s.record.Status.Ready.Reason == string(ProxyARPSuspected)
}

func (c *controller) pardon(now time.Time) {
	for addr, until := range c.shunnedUntil {
		if now.After(until) {
			delete(c.shunnedUntil, addr)
			c.allocator.ClearConflict(addr)
		}
	}
}

// waitingFor says why a Service stays on a provisional address that a stranger uses.
func waitingFor(host stranger, pinned bool, pool string) *reason.Why {
	if pinned {
		return &reason.Why{
			Reason: ipam.AddressConflict,
			Detail: fmt.Sprintf("%s is in use by %s", host.Address, host),
			Fix:    "it is announced as soon as that host gives it up; or ask for another address",
		}
	}
	return &reason.Why{
		Reason: ProxyARPSuspected,
		Detail: fmt.Sprintf("%s, answers for %s as it did for the addresses tried before, which looks like proxy ARP", host, host.Address),
		Fix:    fmt.Sprintf("if it is a router, annotate pool %q with %s: \"false\"; if it does use them, ask for another address", pool, v1alpha1.ConflictCheckAnnotation),
	}
}

func contested(host stranger) reason.Why {
	return reason.Why{
		Reason: ipam.AddressConflict,
		Detail: fmt.Sprintf("%s is in service, and is also answered for by %s", host.Address, host),
		Fix:    "take the address off that host, or ask for another",
	}
}
