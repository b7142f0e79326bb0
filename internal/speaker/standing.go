package speaker

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/version"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for a speaker's warnings about its own node.
const (
	unknownNode     reason.Reason = "UnknownNode"
	linkUnavailable reason.Reason = "LinkUnavailable"
	kernelAnswers   reason.Reason = "KernelAnswers"
	wirelessLink    reason.Reason = "WirelessLink"
)

// announcedShown keeps the Speaker object small, since every speaker watches it.
const announcedShown = 64

// standing is what has been said about the speaker as a whole, so that the log says it once.
type standing struct {
	warnings  []reason.Why
	conflicts []view.Conflict
}

// reportStanding brings the node's Speaker object up to date.
func (s *speaker) reportStanding() {
	if s.cluster == nil {
		return
	}
	now := standing{warnings: s.hostWarnings()}
	if s.machine != nil {
		now.warnings, now.conflicts = append(now.warnings, s.machine.Warnings()...), s.machine.Conflicts()
	}
	s.logStanding(now)
	if s.cluster.Node(s.node) == nil {
		return
	}

	status := v1alpha1.SpeakerStatus{Version: version.String(), IgnoresExcludeLabel: s.options.IgnoreExcludeLabel, Peers: s.router.Peers()}
	status.LoadBalancerClass = s.options.LBClass
	owned := map[string][]netip.Addr{}
	for addr, a := range s.addresses {
		if a.link != "" {
			owned[a.link] = append(owned[a.link], addr)
			status.AnnouncedCount++
		}
	}
	for _, link := range s.links {
		announced := owned[link.Name]
		slices.SortFunc(announced, netip.Addr.Compare)
		status.Links = append(status.Links, v1alpha1.Link{
			Name: link.Name, MAC: link.MAC.String(), NoCarrier: link.NoCarrier, Default: link.Default,
			Addresses: texts(link.Addresses), Gateways: texts(link.Gateways), Announced: texts(announced[:min(len(announced), announcedShown)]),
		})
	}
	for _, c := range now.conflicts {
		status.Conflicts = append(status.Conflicts, v1alpha1.Conflict{Address: c.Address.String(), MAC: c.MAC.String(), Link: c.Link})
	}
	for _, w := range now.warnings {
		status.Warnings = append(status.Warnings, v1alpha1.Warning{Reason: string(w.Reason), Message: w.Message()})
	}
	status.Sessions = countSessions(status.Peers)
	s.reports.SetSpeaker(status)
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

func (s *speaker) hostWarnings() []reason.Why {
	var warnings []reason.Why
	if s.cluster.Node(s.node) == nil {
		warnings = append(warnings, reason.Why{
			Reason: unknownNode,
			Detail: fmt.Sprintf("the cluster has no Node %q, so this speaker announces nothing", s.node),
			Fix:    "give --node-name a name that kubectl get nodes lists",
		})
	}
	for _, err := range s.linkErrors {
		warnings = append(warnings, reason.Why{
			Reason: linkUnavailable,
			Detail: fmt.Sprintf("cannot answer on %v", err),
			Fix:    "run the speaker on the host's network, as root, with the NET_RAW capability",
		})
	}
	for _, i := range s.interfaces {
		if i.Wireless && s.reliesOn(i.Name) {
			warnings = append(warnings, reason.Why{
				Reason: wirelessLink,
				Detail: fmt.Sprintf("%s is wireless, and many access points and drivers drop ARP for an address that the node did not get by DHCP", i.Name),
				Fix:    "use a cable, or keep layer 2 off this link with the L2Advertisement's interfaces or nodeSelectors",
			})
		}
	}
	for addr := range s.kernelAnswered {
		if a := s.addresses[addr]; a != nil && a.elected {
			return append(warnings, reason.Why{
				Reason: kernelAnswers,
				Detail: "this node's kernel answers ARP for Service addresses that it does not own, so traffic can reach any node and failover is slower",
				Fix:    "set strictARP: true in the configuration of kube-proxy's IPVS mode",
			})
		}
	}
	return warnings
}

// reliesOn reports whether this node owns an address on a link, or would take one over there.
func (s *speaker) reliesOn(link string) bool {
	for _, a := range s.addresses {
		if a.link == link || a.candidateOn == link {
			return true
		}
	}
	return false
}

func (s *speaker) logStanding(now standing) {
	for _, w := range now.warnings {
		if !slices.Contains(s.standing.warnings, w) {
			s.log.Warn(w.Message(), "reason", w.Reason)
		}
	}
	for _, w := range s.standing.warnings {
		if !slices.ContainsFunc(now.warnings, func(other reason.Why) bool { return other.Reason == w.Reason }) {
			s.log.Info("a warning no longer holds", "reason", w.Reason)
		}
	}
	for _, c := range now.conflicts {
		if !slices.Contains(s.standing.conflicts, c) {
			s.log.Warn("another host answers for a Service address", "address", c.Address, "mac", c.MAC.String(), "link", c.Link)
		}
	}
	s.standing = now
}
