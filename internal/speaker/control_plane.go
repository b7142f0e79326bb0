package speaker

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// reportsHeardAfter is a little more than the time between the reports of a member of the control plane.
const reportsHeardAfter = 600 * time.Millisecond

// members is what a speaker hears from the members of the control plane.
type members struct {
	report.Listener
	// heard is true once a member that runs has had time to report.
	heard bool
}

// listenToMembers runs until the context ends.
func (s *speaker) listenToMembers(ctx context.Context) {
	if err := s.members.Run(ctx); err != nil {
		s.log.Warn("cannot hear the members of fairlead control-plane, if there are any", "error", err)
	}
}

// hearMembers ends the wait for the members' first reports.
func (s *speaker) hearMembers() {
	if s.members.heard = true; s.cluster != nil {
		s.reportSpeaker()
	}
}

// awaitsMembers holds back a report that might lack the API server's address, which a Service could then be given.
func (s *speaker) awaitsMembers() bool {
	own := s.mirror.Nodes()[s.node]
	return !s.members.heard && own != nil && (own.Speaker == nil || len(own.Speaker.ControlPlanes) > 0)
}

// controlPlanes returns the reports that this speaker is to publish.
func (s *speaker) controlPlanes() (all []v1alpha1.ControlPlane) {
	for _, heard := range s.members.Current() {
		if heard.From.IsLoopback() || reporterOf(heard.From, s.cluster.Nodes) == s.node {
			all = append(all, heard.ControlPlane)
		}
	}
	return all
}

// reporterOf names the one speaker that is to publish a report from another machine: the first on its subnet. There is
// none if the sender has a speaker of its own, or if it is no Node, as for another cluster on the same LAN.
func reporterOf(sender netip.Addr, nodes []*view.Node) string {
	from := slices.IndexFunc(nodes, func(n *view.Node) bool { return slices.Contains(n.Addresses, sender) })
	first := slices.IndexFunc(nodes, func(n *view.Node) bool { return n.HasRunningSpeaker() && isNeighbour(n, sender) })
	if from < 0 || first < 0 || nodes[from].HasRunningSpeaker() {
		return ""
	}
	return nodes[first].Name
}

func isNeighbour(node *view.Node, addr netip.Addr) bool {
	other := view.Link{Addresses: []netip.Prefix{netip.PrefixFrom(addr, addr.BitLen())}}
	return slices.ContainsFunc(node.Speaker.Links, other.SharesSubnet)
}
