package liveness

import (
	"fmt"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for which failover is slower than it could be.
const (
	// PeersUnheard means that nodes cannot hear each other, so failover waits for a Lease to run out.
	PeersUnheard reason.Reason = "PeersUnheard"
	// EchoDropped means that a node drops ICMP echoes, so it is probed more slowly, by ARP or NDP.
	EchoDropped reason.Reason = "EchoDropped"
	// DuplicateMAC means that two nodes have one MAC, as cloned machines do, so failover waits for a Lease to run out.
	DuplicateMAC reason.Reason = "DuplicateMAC"
	// NoWitness means that a link has no gateway or third node by which to confirm a failure, so failover takes 3 s.
	NoWitness reason.Reason = "NoWitness"
	// LinkIsolated means that a link has no carrier or hears nobody, so other nodes take its addresses.
	LinkIsolated reason.Reason = "LinkIsolated"
)

// Warnings says which nodes do not serve, where the wire cannot be trusted, and what follows from that.
func (m *Monitor) Warnings() []reason.Why {
	var warnings []reason.Why
	for _, f := range m.Faults() {
		warnings = append(warnings, f.Why)
	}
	for _, l := range m.links {
		warnings = append(warnings, l.warnings()...)
	}
	return warnings
}

func (l *Link) warnings() []reason.Why {
	var warnings []reason.Why
	warn := func(r reason.Reason, applies func(*Peer) bool, format, fix string) {
		if names := l.nodesWhere(applies); names != "" {
			warnings = append(warnings, reason.Why{Reason: r, Detail: fmt.Sprintf(format, l.Name, names), Fix: fix})
		}
	}
	if l.CutOff() {
		warn(LinkIsolated, func(*Peer) bool { return true },
			"%s has no carrier or hears no one, not even %s, so other nodes take its addresses",
			"check its cable and switch port")
		return warnings
	}
	warn(DuplicateMAC, (*Peer).sharesMAC,
		"on %s, %s has the same MAC as another node, so failover is slower: it waits for a Lease to run out",
		"give each node's interface a MAC of its own")
	warn(PeersUnheard, func(p *Peer) bool { return !p.sharesMAC() && !p.NoCarrier && !p.Heard() && !p.awaited() },
		"%s cannot hear %s, so failover is slower: it waits for a Lease to run out",
		"let the nodes reach each other by ARP and NDP, or limit the L2Advertisement to nodes on one network")
	warn(EchoDropped, func(p *Peer) bool { return p.matters() && p.needsFastProbes() && p.probes.dropsEchoes },
		"on %s, %s does not answer ICMP echoes, so failover is slower: it probes by ARP or NDP instead",
		"allow ICMP echo between the nodes")
	if !slices.ContainsFunc(l.peers, (*Peer).awaited) {
		warn(NoWitness, func(p *Peer) bool { return p.matters() && p.needsFastProbes() && !p.hasControl() },
			"on %s, no gateway or third node can confirm a failure of %s, so failover is slower: it waits 3 s",
			"give the link a gateway, or add a node")
	}
	return warnings
}

func (p *Peer) sharesMAC() bool { return p.via.monitor.macs[p.MAC].Node == "" }

// awaited reports whether the peer may yet be heard for the first time.
func (p *Peer) awaited() bool { return !p.Heard() && !p.Unreachable() && p.target.IsValid() }

// nodesWhere names the live nodes among the peers to which something applies.
func (l *Link) nodesWhere(applies func(*Peer) bool) string {
	var names []string
	for _, p := range l.peers {
		if p.Node != nil && !p.LeaseGone() && applies(p) {
			names = append(names, "node "+p.Node.Name)
		}
	}
	slices.Sort(names)
	const shown = 5
	return reason.List(slices.Compact(names), shown)
}
