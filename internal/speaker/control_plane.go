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
		if !heard.From.IsLoopback() && reporterOf(heard, s.cluster.Nodes) != s.node {
			continue
		}
		plane := v1alpha1.ControlPlane{Address: heard.Address.String(), Holder: heard.Holder, Problems: heard.Problems}
		for _, m := range heard.Members {
			plane.Members = append(plane.Members, v1alpha1.ControlPlaneMember{
				Name: m.Name, Address: m.Address.String(), Running: m.Running, Server: string(m.Server),
			})
		}
		all = append(all, plane)
	}
	return all
}

// reporterOf names the one speaker that is to publish a report from another machine: the first on its subnet. There is
// none if a member has a speaker of its own, or if the sender is no Node, as for another cluster on the same LAN.
func reporterOf(heard report.Heard, nodes []*view.Node) (reporter string) {
	ofThisCluster := false
	for _, node := range nodes {
		isMember := slices.ContainsFunc(heard.Members, func(m report.Member) bool { return m.Name == node.Name })
		ofThisCluster = ofThisCluster || slices.Contains(node.Addresses, heard.From)
		switch {
		case !node.HasRunningSpeaker():
		case isMember:
			return ""
		case reporter == "" && isNeighbour(node, heard.From):
			reporter = node.Name
		}
	}
	if !ofThisCluster {
		return ""
	}
	return reporter
}

func isNeighbour(node *view.Node, addr netip.Addr) bool {
	other := view.Link{Addresses: []netip.Prefix{netip.PrefixFrom(addr, addr.BitLen())}}
	return slices.ContainsFunc(node.Speaker.Links, other.SharesSubnet)
}
