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

// conflict is a node's report that a host outside the cluster answers for an address.
type conflict struct {
	view.Conflict
	node string
}

func reportedConflicts(cluster *placement.Cluster) map[netip.Addr]conflict {
	conflicts := map[netip.Addr]conflict{}
	for _, node := range cluster.Nodes {
		if !node.HasRunningSpeaker() {
			continue
		}
		for _, reported := range node.Speaker.Conflicts {
			pool := cluster.Config.AnnouncingPool(reported.Address)
			if _, known := conflicts[reported.Address]; !known && pool != nil && !pool.SkipConflictCheck {
				conflicts[reported.Address] = conflict{reported, node.Name}
			}
		}
	}
	return conflicts
}

// avoidConflicts moves the Services that were given another host's address by choice, or that can go back to
// the one that they had, unless it is in service.
func (e *Evaluator) avoidConflicts(now time.Time) {
	for addr, c := range e.conflicts {
		if _, avoided := e.avoidedUntil[addr]; avoided {
			continue
		}
		movable, inService, proxied := false, false, false
		for _, key := range e.allocator.Holders(addr) {
			assignment := e.allocator.Assignment(key)
			inService = inService || !slices.Contains(assignment.Provisional, addr)
			if assignment.Pins(addr) {
				movable = movable || e.allocator.CanGoBack(key, addr)
			} else {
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

// suspectsProxy notes that a host answers for one more address of the Service, and reports whether to stop trying
// others. The stored condition carries that over a restart.
func (s *service) suspectsProxy(c conflict) bool {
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

func (c conflict) host() string {
	return fmt.Sprintf("the host with MAC %s, heard on %s of node %q", c.MAC, c.Link, c.node)
}

// waiting says why a Service stays on a provisional address that the other host uses.
func (c conflict) waiting(pinned bool, pool string) *reason.Why {
	if pinned {
		return &reason.Why{
			Reason: ipam.AddressConflict,
			Detail: fmt.Sprintf("%s is in use by %s", c.Address, c.host()),
			Fix: "it is announced as soon as that host gives it up; if the host has gone, clear the switch's ARP " +
				"cache; or ask for another address",
		}
	}
	return &reason.Why{
		Reason: ProxyARPSuspected,
		Detail: fmt.Sprintf("%s, answers for %s as it did for the addresses tried before, which looks like proxy ARP",
			c.host(), c.Address),
		Fix: fmt.Sprintf(`if it is a router, annotate pool %q with %s: "false"; `+
			"if it does use them, ask for another address", pool, v1alpha1.ConflictCheckAnnotation),
	}
}

// inService is the warning for an address that is announced although the other host answers for it too.
func (c conflict) inService() reason.Why {
	return reason.Why{
		Reason: ipam.AddressConflict,
		Detail: fmt.Sprintf("%s is in service, and is also answered for by %s", c.Address, c.host()),
		Fix:    "take the address off that host, or ask for another",
	}
}
