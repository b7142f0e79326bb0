package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/ipam"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons of a Service's condition and warnings, besides those of ipam and placement.
const (
	Announced         reason.Reason = "Announced"
	Announcing        reason.Reason = "Announcing"
	NoCarrier         reason.Reason = "NoCarrier"
	NoBGPSession      reason.Reason = "NoBGPSession"
	ProxyARPSuspected reason.Reason = "ProxyARPSuspected"
	NodeAddress       reason.Reason = "NodeAddress"
)

// placed is where an address may be announced.
type placed struct {
	l2  placement.Layer2
	bgp placement.BGP
}

// standing is how one address of a Service fares.
type standing struct {
	// how names the protocols that announce it. If none does, lack says why.
	how  string
	lack *reason.Why
	// proven is true if it need be provisional no longer.
	proven   bool
	warnings []reason.Why
}

// place asks placement about an address, as the speakers will once its holders' statuses are written.
func (c *controller) place(addr netip.Addr) placed {
	holders := c.holders(addr)
	return placed{c.cluster.Layer2(addr, holders), c.cluster.BGP(addr, holders)}
}

func (c *controller) holders(addr netip.Addr) []placement.Holder {
	var holders []placement.Holder
	for _, key := range c.allocator.Holders(addr) {
		assignment, service := c.allocator.Assignment(key), *c.services[key].record.Service
		service.Addresses, service.Provisional = assignment.Addresses, assignment.Provisional
		holders = append(holders, placement.Holder{Service: &service, Endpoints: c.mirror.Endpoints(key)})
	}
	return holders
}

// assess sets the speakers' reports on an address against where it may be announced. It names no node while all is
// well, so that a failover rewrites no Service.
func (c *controller) assess(key view.Key, addr netip.Addr, where placed, assignment ipam.Assignment) standing {
	s := standing{warnings: slices.Concat(where.l2.Warnings, where.bgp.Warnings)}
	var l2Lack, bgpLack *reason.Why
	if where.l2.Advertised {
		l2Lack = c.layer2Lack(key, addr, where.l2, assignment)
	}
	if where.bgp.Advertised {
		bgpLack = c.bgpLack(key, addr, where.bgp)
	}
	onL2, byBGP := where.l2.Advertised && l2Lack == nil, where.bgp.Advertised && bgpLack == nil
	s.proven = onL2 || byBGP && !where.l2.Advertised
	switch {
	case onL2 && byBGP:
		s.how = "on layer 2 and by BGP"
	case onL2:
		s.how = "on layer 2"
	case byBGP:
		s.how = "by BGP"
	case !where.l2.Advertised && !where.bgp.Advertised:
		s.lack = where.l2.Refusal
		if pool := c.cluster.Config.AnnouncingPool(addr); pool != nil && len(pool.BGP) > 0 {
			s.lack = where.bgp.Refusal
		}
	default:
		s.lack = cmp.Or(l2Lack, bgpLack)
	}
	for _, lack := range []*reason.Why{l2Lack, bgpLack} {
		if lack != nil && lack != s.lack && lack.Reason != Announcing {
			s.warnings = append(s.warnings, *lack)
		}
	}
	if host, heard := c.strangers[addr]; heard && where.l2.Advertised && !where.l2.CheckConflict {
		s.warnings = append(s.warnings, contested(host))
	}
	if where.l2.Carrier != "" {
		s.warnings = append(s.warnings, reason.Why{
			Reason: NodeAddress,
			Detail: fmt.Sprintf("%s is an address of node %q, whose kernel answers for it, so it cannot move to another node", addr, where.l2.Carrier),
		})
	}
	return s
}

// layer2Lack returns why no node answers for an address, or nil if one does.
func (c *controller) layer2Lack(key view.Key, addr netip.Addr, verdict placement.Layer2, assignment ipam.Assignment) *reason.Why {
	if len(verdict.Candidates) == 0 || verdict.Carrier != "" {
		return verdict.Refusal
	}
	// While any candidate has carrier the address is about to move there, which is not worth a write.
	if !slices.ContainsFunc(verdict.Candidates, c.hasCarrier) {
		first := verdict.Candidates[0]
		return &reason.Why{
			Reason: NoCarrier,
			Detail: fmt.Sprintf("%s of node %q has no carrier, and no other node that may announce %s has", first.Link, first.Node, addr),
			Fix:    "check its cable and switch port, or let the L2Advertisement use another interface or node",
		}
	}
	provisional := slices.Contains(assignment.Provisional, addr)
	for _, status := range c.mirror.L2Statuses(key) {
		// A report that MetalLB left names no addresses, and cannot be about one that we have only just chosen.
		if c.cluster.Node(status.Node).HasRunningSpeaker() && (slices.Contains(status.Addresses, addr) || len(status.Addresses) == 0 && !provisional) {
			return nil
		}
	}
	if host, heard := c.strangers[addr]; heard && verdict.CheckConflict {
		return waitingFor(host, assignment.Pinned, c.cluster.Config.AnnouncingPool(addr).Name)
	}
	return &reason.Why{Reason: Announcing, Detail: fmt.Sprintf("waiting for a speaker to answer for %s", addr)}
}

func (c *controller) hasCarrier(candidate placement.Candidate) bool {
	return slices.ContainsFunc(c.cluster.Node(candidate.Node).Speaker.Links, func(link view.Link) bool {
		return link.Name == candidate.Link && !link.NoCarrier
	})
}

// bgpLack returns why no established session carries an address, or nil if one does.
func (c *controller) bgpLack(key view.Key, addr netip.Addr, verdict placement.BGP) *reason.Why {
	if len(verdict.Nodes) == 0 {
		return verdict.Refusal
	}
	sentTo := map[string][]string{}
	for _, status := range c.mirror.BGPStatuses(key) {
		sentTo[status.Node] = append(sentTo[status.Node], status.Peers...)
	}
	var trouble *reason.Why
	open := false
	for _, advertiser := range verdict.Nodes {
		for _, peer := range c.cluster.Node(advertiser.Node).Speaker.Peers {
			switch carries := peer.Established && slices.Contains(peer.Families, view.FamilyOf(addr)); {
			case !slices.Contains(advertiser.Peers, peer.Name):
			case carries && slices.Contains(sentTo[advertiser.Node], peer.Name):
				return nil
			case carries:
				open = true
			case trouble == nil && (peer.Established || peer.Trouble != ""):
				trouble = noSession(addr, advertiser.Node, peer)
			}
		}
	}
	if trouble != nil && !open {
		return trouble
	}
	return &reason.Why{Reason: Announcing, Detail: fmt.Sprintf("waiting for an established BGP session to carry %s", addr)}
}

func noSession(addr netip.Addr, node string, peer view.Peer) *reason.Why {
	trouble := cmp.Or(peer.Trouble, fmt.Sprintf("the session takes no %s routes", view.FamilyOf(addr)))
	return &reason.Why{
		Reason: NoBGPSession,
		Detail: fmt.Sprintf("no established BGP session carries %s: peer %q of node %q: %s", addr, peer.Name, node, trouble),
		Fix:    "fairlead status shows every session",
	}
}
