package speaker

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/kube/publish"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/verdict"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// nodeAssigned is MetalLB's reason. Tools that read these Events look for the node and the protocol in double quotes.
const nodeAssigned reason.Reason = "nodeAssigned"

// Report hands what has happened to the writers.
func (s *speaker) Report(outcomes announce.Outcomes) {
	for _, change := range outcomes.Changes {
		s.noteOwnership(change)
	}
	s.reportChanged()
	// Deletions follow the reports, so that a Service has its new owner's report before it loses the old one's.
	for _, d := range outcomes.Displaced {
		s.displace(d)
	}
	if outcomes.Sessions {
		s.reportSpeaker()
	}
}

// noteOwnership logs that this node gained or lost an address, and has its holders reported on.
func (s *speaker) noteOwnership(change election.Change) {
	var names []string
	if a := s.addresses[change.Address]; a != nil {
		// The election knows the tiers, and placement what they come from.
		if why := a.behind[change.From]; why != "" && change.Why.Reason == election.BetterCandidate {
			change.Why.Detail += ": " + why
		}
		if a.ownLink == "" {
			a.gained = nil
		}
		if change.Link != "" && change.Why.Reason != election.Resumed {
			a.gained = &change.Why
		}
		for _, h := range a.holders {
			names = append(names, h.Key.String())
			s.changed[h.Key] = struct{}{}
			s.noteMove(h.Key, change)
		}
	}
	log := s.log.With("address", change.Address, "service", strings.Join(names, ","),
		"reason", change.Why.Reason, "cause", change.Why.Message())
	if change.Link == "" {
		log.Info("no longer answering")
	} else {
		log.Info("answering", "link", change.Link)
	}
}

// noteOwnLink has an address's holders reported on if it has become this node's own, or ceased to be.
func (s *speaker) noteOwnLink(a *address, link string) {
	if link == a.ownLink {
		return
	}
	if a.ownLink, a.gained = link, nil; link != "" {
		a.gained = &reason.Why{Reason: verdict.NodeAddress, Detail: "it is the node's own, so its kernel answers"}
	}
	for _, h := range a.holders {
		s.changed[h.Key] = struct{}{}
	}
}

// displace deletes another node's reports on an address that this node owns.
func (s *speaker) displace(d election.Displacement) {
	a := s.addresses[d.Address]
	if a == nil {
		return
	}
	for _, h := range a.holders {
		for _, status := range s.statusesOf(h.Key, d.Address) {
			if status.Node == d.Record.Node {
				s.reports.DeleteL2Status(status)
			}
		}
	}
}

// reportChanged hands the news about Services to the writers.
func (s *speaker) reportChanged() {
	var withEvent []*address
	for key := range s.changed {
		svc := s.services[key]
		if svc == nil {
			s.reports.SetL2Status(key, nil, nil)
			s.reports.SetBGPStatus(key, nil)
			continue
		}
		withEvent = append(withEvent, s.reportLayer2(svc)...)
		s.reportBGP(svc)
	}
	// The causes are cleared last, because every holder of a shared address gets the Event.
	for _, a := range withEvent {
		a.gained = nil
	}
	clear(s.changed)
}

// reportLayer2 reports which of a Service's addresses this node owns. It returns those whose gain it made an Event of.
func (s *speaker) reportLayer2(svc *service) (withEvent []*address) {
	var owned []netip.Addr
	var links, gained []string
	for _, addr := range svc.Claims() {
		a, link := s.addresses[addr], s.announcer.Link(addr)
		if link != "" {
			owned, links = append(owned, addr), append(links, link)
		}
		if a.gained != nil {
			withEvent = append(withEvent, a)
			gained = append(gained, fmt.Sprintf("%s on %s (%s: %s)", addr, link, a.gained.Reason, a.gained.Detail))
		}
	}
	if len(gained) > 0 {
		s.announcementEvent(svc, "layer2", strings.Join(gained, "; "))
	}
	// A starting speaker has yet to learn whether the rest of what it last reported is still its own, and so has one
	// that was cut off.
	if !s.ready || slices.ContainsFunc(owned, s.announcer.Unverified) {
		s.unchecked[svc.Key] = struct{}{}
		return withEvent
	}
	s.reports.SetL2Status(svc.Key, owned, slices.Compact(links))
	return withEvent
}

func (s *speaker) reportBGP(svc *service) {
	var peers []string
	for _, addr := range svc.Addresses {
		peers = append(peers, s.addresses[addr].peers...)
	}
	slices.Sort(peers)
	peers = slices.Compact(peers)
	if len(peers) > 0 && !svc.advertised && (s.ready || !s.reportedBGP(svc.Key)) {
		s.announcementEvent(svc, "bgp", "to peer "+strings.Join(peers, ", "))
	}
	svc.advertised = len(peers) > 0
	s.reports.SetBGPStatus(svc.Key, peers)
}

// reportedBGP reports whether this node advertised a Service before the speaker started.
func (s *speaker) reportedBGP(key view.Key) bool {
	return slices.ContainsFunc(s.mirror.BGPStatuses(key), func(b view.BGPStatus) bool { return b.Node == s.node })
}

func (s *speaker) announcementEvent(svc *service, protocol, what string) {
	detail := fmt.Sprintf("announcing from node %q with protocol %q: %s", s.node, protocol, what)
	s.events.Normal(publish.ServiceRef(svc.Service), reason.Why{Reason: nodeAssigned, Detail: detail})
}
