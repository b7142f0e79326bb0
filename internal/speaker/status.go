package speaker

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// unknownNode is the reason for the warning that the cluster has no Node of the speaker's name.
const unknownNode reason.Reason = "UnknownNode"

// addressesShown bounds each list of addresses in the Speaker object, which every speaker watches.
const addressesShown = 64

// problems are what is wrong with the speaker as a whole.
type problems struct {
	warnings  []reason.Why
	conflicts []view.Conflict
}

// reportSpeaker logs new problems, and brings the node's Speaker object up to date.
func (s *speaker) reportSpeaker() {
	state := s.announcer.Status()
	if s.cluster.Node(s.node) == nil {
		state.Warnings = slices.Insert(state.Warnings, 0, reason.Why{
			Reason: unknownNode,
			Detail: fmt.Sprintf("the cluster has no Node %q, so this speaker announces nothing", s.node),
			Fix:    "give --node-name a name that kubectl get nodes lists",
		})
	}
	now := problems{warnings: state.Warnings, conflicts: state.Conflicts}
	s.logProblems(now)
	s.problems = now
	if s.cluster.Node(s.node) != nil && !s.awaitsMembers() {
		s.reports.SetSpeaker(s.status(state))
	}
}

func (s *speaker) status(state announce.Status) v1alpha1.SpeakerStatus {
	status := v1alpha1.SpeakerStatus{
		Version: version.String(), LoadBalancerClass: s.options.LBClass.Name,
		DefaultLoadBalancer: s.options.LBClass.Default,
		IgnoresExcludeLabel: s.options.IgnoreExcludeLabel, Peers: state.Peers, Sessions: countSessions(state.Peers),
		DHCPLeases: s.leaseReports(), DHCPSearches: s.leasing.searchReports(),
		KubeProxyHealthy: state.KubeProxyHealthy, HandOver: handOverStatus(state.HandOver),
	}
	status.ControlPlanes = s.controlPlanes()
	for _, owned := range state.Owned {
		status.AnnouncedCount += int32(len(owned))
	}
	status.DeadNodes = state.DeadNodes
	for _, f := range state.Faults {
		status.Faults = append(status.Faults, v1alpha1.Fault{
			Node: f.Node, Addresses: texts(f.Addresses), Family: string(f.Family), Note: f.Why.Note(),
		})
	}
	for _, link := range state.Links {
		status.Links = append(status.Links, v1alpha1.Link{
			Name: link.Name, MAC: link.MAC.String(), NoCarrier: link.NoCarrier, Default: link.Default,
			Isolated:  slices.Contains(state.Isolated, link.Name),
			Addresses: texts(link.Addresses), Gateways: texts(link.Gateways),
			Announced: lowest(state.Owned[link.Name]),
			PortMACs:  texts(link.PortMACs), DeprecatedAddresses: texts(link.Deprecated),
		})
	}
	for _, c := range state.Conflicts {
		conflict := v1alpha1.Conflict{Address: c.Address.String(), MAC: c.MAC.String(), Link: c.Link}
		status.Conflicts = append(status.Conflicts, conflict)
	}
	for _, w := range state.Warnings {
		status.Warnings = append(status.Warnings, w.Note())
	}
	return status
}

func handOverStatus(state handover.Status) *v1alpha1.HandOverStatus {
	status := &v1alpha1.HandOverStatus{Enabled: state.Off == nil, Unreached: state.Unreached}
	if state.Off != nil {
		status.Off = new(state.Off.Note())
	}
	if state.Connections != nil {
		status.Connections = new(int32(*state.Connections))
	}
	for _, h := range state.InProgress {
		status.InProgress = append(status.InProgress, v1alpha1.HandOver{
			From: h.From, Count: int32(len(h.Addresses)), Addresses: lowest(slices.Clone(h.Addresses)),
		})
	}
	return status
}

// lowest sorts addresses, and returns those that the Speaker object has room for.
func lowest(addrs []netip.Addr) []string {
	slices.SortFunc(addrs, netip.Addr.Compare)
	return texts(addrs[:min(len(addrs), addressesShown)])
}

func countSessions(peers []v1alpha1.Peer) string {
	if len(peers) == 0 {
		return ""
	}
	established := 0
	for _, peer := range peers {
		if peer.State == v1alpha1.PeerEstablished {
			established++
		}
	}
	return fmt.Sprintf("%d/%d", established, len(peers))
}

func texts[T fmt.Stringer](values []T) []string {
	var all []string
	for _, value := range values {
		all = append(all, value.String())
	}
	return all
}

// logProblems logs how the problems differ from the last, so that the log says each once.
func (s *speaker) logProblems(now problems) {
	for _, w := range now.warnings {
		if !slices.Contains(s.problems.warnings, w) {
			s.log.Warn(w.Message(), "reason", w.Reason)
		}
	}
	for _, w := range s.problems.warnings {
		if !slices.ContainsFunc(now.warnings, func(other reason.Why) bool { return other.Reason == w.Reason }) {
			s.log.Info("a warning no longer holds", "reason", w.Reason)
		}
	}
	for _, c := range now.conflicts {
		if !slices.Contains(s.problems.conflicts, c) {
			s.log.Warn("another host answers for a Service address",
				"address", c.Address, "mac", c.MAC.String(), "link", c.Link)
		}
	}
}
