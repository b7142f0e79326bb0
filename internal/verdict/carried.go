package verdict

import (
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/placement"
)

// carriedFor is how long an address stays withheld after the last node has dropped it. A floating address, such as
// kube-vip's, is on no node while it fails over, and for as long as a reboot takes if no other node is fit to have it.
const carriedFor = 10 * time.Minute

// carried remembers which node had which address.
type carried struct {
	addresses map[netip.Addr]carrier
	// next is when the first of them is to be forgotten, if any is.
	next time.Time
}

type carrier struct {
	node string
	// until is zero while the node has the address.
	until time.Time
}

// rememberCarried starts from what an earlier controller has stored. The time then counts afresh, since nobody knows
// what the nodes had while none ran.
func rememberCarried(stored map[netip.Addr]string) carried {
	c := carried{addresses: map[netip.Addr]carrier{}}
	for addr, node := range stored {
		c.addresses[addr] = carrier{node: node}
	}
	return c
}

func (c *carried) expired(now time.Time) bool { return !c.next.IsZero() && !now.Before(c.next) }

// update takes in the addresses that the nodes use now, and returns them together with those that they lately had.
func (c *carried) update(
	inUse map[netip.Addr]placement.Reservation, now time.Time,
) map[netip.Addr]placement.Reservation {
	for addr, use := range inUse {
		if use.Node != "" {
			c.addresses[addr] = carrier{node: use.Node}
		}
	}
	reserved := maps.Clone(inUse)
	c.next = time.Time{}
	for addr, last := range c.addresses {
		if inUse[addr].Node != "" || inUse[addr].ControlPlane {
			continue
		}
		if last.until.IsZero() {
			last.until = now.Add(carriedFor)
			c.addresses[addr] = last
		}
		if !now.Before(last.until) {
			delete(c.addresses, addr)
			continue
		}
		if c.next.IsZero() || last.until.Before(c.next) {
			c.next = last.until
		}
		reserved[addr] = placement.Reservation{
			What: fmt.Sprintf("an address that node %q had within the last %.0f minutes",
				last.node, carriedFor.Minutes()),
			Node: last.node,
		}
	}
	return reserved
}

// Carried returns the pools' addresses that nodes have or lately had, for the next controller to start from.
func (e *Evaluator) Carried() map[netip.Addr]string {
	nodes := map[netip.Addr]string{}
	for addr, last := range e.carried.addresses {
		if e.cluster.Config.PoolOf(addr) != nil {
			nodes[addr] = last.node
		}
	}
	return nodes
}
