package speaker

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/layer2"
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
	if s.cluster == nil {
		return
	}
	peers := s.router.Peers()
	now := problems{warnings: s.hostWarnings(peers)}
	if s.machine != nil {
		now.warnings, now.conflicts = append(now.warnings, s.machine.Warnings()...), s.machine.Conflicts()
	}
	s.logProblems(now)
	s.problems = now
	if s.cluster.Node(s.node) != nil {
		s.reports.SetSpeaker(s.status(peers))
	}
}

func (s *speaker) status(peers []v1alpha1.Peer) v1alpha1.SpeakerStatus {
	status := v1alpha1.SpeakerStatus{
		Version: version.String(), LoadBalancerClass: s.options.LBClass,
		IgnoresExcludeLabel: s.options.IgnoreExcludeLabel, Peers: peers, Sessions: countSessions(peers),
		DHCPLeases: s.leaseReports(), KubeProxyHealthy: s.kubeProxyHealthy, Faults: s.faults(),
		HandOver: &v1alpha1.HandOverStatus{Enabled: s.handsOver(), InProgress: s.handOversInProgress()},
	}
	if why := s.handOverOff; why != nil {
		status.HandOver.Off = new(why.Note())
	}
	owned := map[string][]netip.Addr{}
	for addr, a := range s.addresses {
		if a.link != "" {
			owned[a.link] = append(owned[a.link], addr)
			status.AnnouncedCount++
		}
	}
	for _, link := range s.links {
		status.Links = append(status.Links, v1alpha1.Link{
			Name: link.Name, MAC: link.MAC.String(), NoCarrier: link.NoCarrier, Default: link.Default,
			Addresses: texts(link.Addresses), Gateways: texts(link.Gateways), Announced: lowest(owned[link.Name]),
			PortMACs: texts(link.PortMACs), DeprecatedAddresses: texts(link.Deprecated),
		})
	}
	for _, c := range s.problems.conflicts {
		conflict := v1alpha1.Conflict{Address: c.Address.String(), MAC: c.MAC.String(), Link: c.Link}
		status.Conflicts = append(status.Conflicts, conflict)
	}
	for _, w := range s.problems.warnings {
		status.Warnings = append(status.Warnings, w.Note())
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

func (s *speaker) hostWarnings(peers []v1alpha1.Peer) []reason.Why {
	var warnings []reason.Why
	if s.cluster.Node(s.node) == nil {
		warnings = append(warnings, reason.Why{
			Reason: unknownNode,
			Detail: fmt.Sprintf("the cluster has no Node %q, so this speaker announces nothing", s.node),
			Fix:    "give --node-name a name that kubectl get nodes lists",
		})
	}
	for _, err := range s.linkErrors {
		warnings = append(warnings, layer2.UnavailableWarning(err))
	}
	for _, i := range s.interfaces {
		if i.Wireless && s.mayAnswerOn(i.Name, netip.Addr.IsValid) {
			warnings = append(warnings, layer2.WirelessWarning(i))
		}
		why, drops := layer2.ReversePathWarning(i, s.interfaces)
		if drops && (s.mayAnswerOn(i.Name, netip.Addr.Is4) || routesIPv4Through(i, peers)) {
			warnings = append(warnings, why)
		}
	}
	for addr := range s.kernelAnswered {
		if a := s.addresses[addr]; a != nil && a.elected {
			return append(warnings, layer2.KernelAnswersWarning())
		}
	}
	return warnings
}

// mayAnswerOn reports whether this node owns an address of some kind on a link, or would take one over there.
func (s *speaker) mayAnswerOn(link string, kind func(netip.Addr) bool) bool {
	for addr, a := range s.addresses {
		if (a.link == link || a.candidateOn == link) && kind(addr) {
			return true
		}
	}
	return false
}

// routesIPv4Through reports whether a BGP peer on one of an interface's subnets has IPv4 routes to this node.
func routesIPv4Through(i layer2.Interface, peers []v1alpha1.Peer) bool {
	return slices.ContainsFunc(peers, func(peer v1alpha1.Peer) bool {
		addr, _ := netip.ParseAddr(peer.Address) // no subnet holds the zero address
		return peer.PrefixesSent > 0 && slices.Contains(peer.Families, v1alpha1.FamilyIPv4) &&
			slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool { return p.Contains(addr) })
	})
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
