package announce

import (
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Status is the state of an Announcer as a whole.
type Status struct {
	Links []view.Link
	// Owned holds this node's layer 2 addresses by link, in no order.
	Owned map[string][]netip.Addr
	Peers []v1alpha1.Peer

	Warnings  []reason.Why
	Conflicts []view.Conflict

	Faults           []view.Fault
	KubeProxyHealthy bool
	// Isolated names the links that hear nobody. DeadNodes are those of the dead that this node is to publish.
	Isolated, DeadNodes []string

	HandOver handover.Status
}

// Status looks at every address, so it is not for every event.
func (a *Announcer) Status() Status {
	status := Status{
		Links: a.links, Owned: map[string][]netip.Addr{}, Peers: a.devices.Advertiser.Peers(),
		HandOver: a.handOverStatus,
	}
	// A count from before an address was lost must not be shown beside that loss.
	status.HandOver.Connections = a.devices.Table.HandOver().Connections
	for addr, known := range a.addresses {
		if link := known.answeredOn(); link != "" {
			status.Owned[link] = append(status.Owned[link], addr)
		}
	}
	status.Warnings = a.hostWarnings(status.Peers)
	if a.machine != nil {
		status.Warnings = append(status.Warnings, a.machine.Warnings()...)
		status.Conflicts, status.Faults = a.machine.Conflicts(), a.machine.Faults()
	}
	a.addHealth(&status)
	return status
}

func (a *Announcer) hostWarnings(peers []v1alpha1.Peer) []reason.Why {
	var warnings []reason.Why
	for _, err := range a.linkErrors {
		warnings = append(warnings, host.UnavailableWarning(err))
	}
	for _, i := range a.interfaces {
		if i.Wireless && a.mayAnswerOn(i.Name, netip.Addr.IsValid) {
			warnings = append(warnings, host.WirelessWarning(i))
		}
		why, drops := host.ReversePathWarning(i, a.interfaces)
		if drops && (a.mayAnswerOn(i.Name, netip.Addr.Is4) || routesIPv4Through(i, peers)) {
			warnings = append(warnings, why)
		}
	}
	for addr := range a.kernelAnswered {
		if known := a.addresses[addr]; known != nil && known.plan.Layer2 != nil {
			return append(warnings, host.KernelAnswersWarning())
		}
	}
	return warnings
}

// mayAnswerOn reports whether this node owns an address of some kind on a link, or would take one over there.
func (a *Announcer) mayAnswerOn(link string, kind func(netip.Addr) bool) bool {
	isSelf := func(c placement.Candidate) bool { return c.Node == a.options.Node && c.Link == link }
	for addr, known := range a.addresses {
		plan := known.plan.Layer2
		mayTake := plan != nil &&
			(slices.ContainsFunc(plan.Candidates, isSelf) || slices.Contains(plan.FurtherLinks[a.options.Node], link))
		if kind(addr) && (known.answeredOn() == link || mayTake) {
			return true
		}
	}
	return false
}

// routesIPv4Through reports whether a BGP peer on one of an interface's subnets has IPv4 routes to this node.
func routesIPv4Through(i host.Interface, peers []v1alpha1.Peer) bool {
	return slices.ContainsFunc(peers, func(peer v1alpha1.Peer) bool {
		addr, _ := netip.ParseAddr(peer.Address) // no subnet holds the zero address
		return peer.PrefixesSent > 0 && slices.Contains(peer.Families, v1alpha1.FamilyIPv4) &&
			slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool { return p.Contains(addr) })
	})
}
