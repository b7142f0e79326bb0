package announce

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// nodeAddress is the cause for which a node reports an address that its kernel answers for.
const nodeAddress reason.Reason = "NodeAddress"

// Plan is what a Role wants done about one address.
type Plan struct {
	// Layer2 is nil unless an election is to decide who answers ARP or NDP. The Announcer sets its KernelsAnswer.
	Layer2 *election.Plan
	// Carried names the link of this node that has the address as its own, so that there is nothing to elect.
	Carried string
	// Routes are those that this node is to advertise by BGP.
	Routes []placement.Route
	// Ports stay open while this node announces the address. The others are refused.
	Ports []view.Port
	// Avoid are the pods that new connections are to be kept from, while this node announces the address.
	Avoid []netip.Addr
	// OnInterface is true if some node has the address on an interface, where it answers like a host unaided.
	OnInterface bool
}

// address is an address that has a plan.
type address struct {
	plan Plan
	// link is where this node owns it, or empty.
	link string
}

// Replan has the Role asked for an address's plan soon.
func (a *Announcer) Replan(addr netip.Addr) { a.pending[addr] = struct{}{} }

func (a *Announcer) replanAll() {
	for addr := range a.addresses {
		a.Replan(addr)
	}
}

// Planning reports whether some address still waits for its plan.
func (a *Announcer) Planning() bool { return len(a.pending) > 0 }

// Link returns the link on which this node owns an address. It is empty if it does not.
func (a *Announcer) Link(addr netip.Addr) string {
	if known := a.addresses[addr]; known != nil {
		return known.link
	}
	return ""
}

// Unverified reports whether this node answers for an address but may have been replaced.
func (a *Announcer) Unverified(addr netip.Addr) bool {
	return a.machine != nil && a.machine.Unverified(addr)
}

// planPending brings plans up to date until the deadline.
func (a *Announcer) planPending(deadline time.Time) {
	for addr := range a.pending {
		now := time.Now()
		if now.After(deadline) {
			return
		}
		delete(a.pending, addr)
		if a.addresses[addr] == nil {
			a.addresses[addr] = &address{}
		}
		plan, wanted := a.role.Plan(addr)
		if a.health != nil && !slices.Equal(plan.Ports, a.addresses[addr].plan.Ports) {
			a.health.PortsChanged(now, addr)
		}
		a.apply(now, addr, plan)
		a.notePlan(now, addr, wanted)
		if !wanted {
			a.devices.Table.Forget(addr)
			a.devices.Table.RemoveAnnounced(addr)
			delete(a.addresses, addr)
		}
	}
}

func (a *Announcer) apply(now time.Time, addr netip.Addr, plan Plan) {
	known := a.addresses[addr]
	wasCarried := known.plan.Carried
	known.plan = plan
	if plan.Layer2 != nil {
		plan.Layer2.KernelsAnswer = a.kernelAnswered[addr]
		a.machine.SetAddress(now, addr, *plan.Layer2)
	} else {
		a.machine.RemoveAddress(now, addr)
	}
	if plan.Carried != wasCarried {
		a.applyCarried(now, addr, plan.Carried)
	}
	a.devices.Advertiser.SetRoutes(addr, plan.Routes)
	a.answerLikeAHost(addr, known)
	a.avoidPods(addr, known)
}

// applyCarried reports that the kernel has begun to answer for an address on a link, or with no link has ceased to.
func (a *Announcer) applyCarried(now time.Time, addr netip.Addr, link string) {
	why := reason.Why{Reason: election.Withdrawn, Detail: "it is no longer both the node's and a Service's"}
	if link != "" {
		// If the election had given it to this node, that loss comes first.
		a.act(a.machine.Tick(now))
		why = reason.Why{Reason: nodeAddress, Detail: "it is the node's own, so its kernel answers"}
	}
	a.noteOwnership(election.Change{Address: addr, Link: link, Why: why})
}

func (a *Announcer) noteOwnership(change election.Change) {
	a.failovers.count(change)
	if known := a.addresses[change.Address]; known != nil {
		known.link = change.Link
		a.answerLikeAHost(change.Address, known)
		a.avoidPods(change.Address, known)
	}
	a.outcomes.Changes = append(a.outcomes.Changes, change)
}

// elected reports whether the election decides who answers for an address.
func (a *Announcer) elected(addr netip.Addr) bool {
	known := a.addresses[addr]
	return known != nil && known.plan.Layer2 != nil
}
