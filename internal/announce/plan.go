package announce

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Plan is what a Role wants done about one address.
type Plan struct {
	// Layer2 is nil unless an election is to decide who answers ARP or NDP. The Announcer sets its KernelsAnswer.
	Layer2 *election.Plan
	// Carried names the link of this node that has the address as its own, so that there is nothing to elect
	// and no Change to report.
	Carried string
	// Routes are those that this node is to advertise by BGP.
	Routes []placement.Route
	// Ports stay open while this node announces the address. The others are refused.
	Ports []view.Port
	// Avoid are the pods that new connections are to be kept from, while this node announces the address.
	Avoid []view.PodPort
	// OnInterface is true if some node has the address on an interface, where it answers like a host unaided.
	OnInterface bool
}

// address is an address that has a plan.
type address struct {
	plan Plan
	// link is where the election has given it to this node, or empty.
	link string
}

// answeredOn is the link on which this node answers for the address, itself or by its kernel, or empty.
func (a *address) answeredOn() string { return cmp.Or(a.plan.Carried, a.link) }

// Replan has the Role asked for an address's plan soon.
func (a *Announcer) Replan(addr netip.Addr) { a.pending[addr] = struct{}{} }

func (a *Announcer) replanAll() {
	for addr := range a.addresses {
		a.Replan(addr)
	}
}

// Planning reports whether some address still waits for its plan.
func (a *Announcer) Planning() bool { return len(a.pending) > 0 }

// Link returns the link on which this node answers for an address. It is empty if it does not.
func (a *Announcer) Link(addr netip.Addr) string {
	if known := a.addresses[addr]; known != nil {
		return known.answeredOn()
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
	known.plan = plan
	if plan.Layer2 != nil {
		plan.Layer2.KernelsAnswer = a.kernelAnswered[addr]
		a.machine.SetAddress(now, addr, *plan.Layer2)
	} else {
		a.machine.RemoveAddress(now, addr)
	}
	a.devices.Advertiser.SetRoutes(addr, plan.Routes)
	a.answerLikeAHost(addr, known)
	a.avoidPods(addr, known)
	a.expectRules(addr, plan)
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
