package election

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which failover is slower than it could be.
const (
	PeersUnheard reason.Reason = "PeersUnheard"
	EchoDropped  reason.Reason = "EchoDropped"
	DuplicateMAC reason.Reason = "DuplicateMAC"
	NoWitness    reason.Reason = "NoWitness"
	LinkIsolated reason.Reason = "LinkIsolated"
)

// Conflicts lists the addresses for which a host outside the cluster answers.
func (m *Machine) Conflicts() []view.Conflict {
	return slices.SortedFunc(maps.Values(m.conflicts), func(a, b view.Conflict) int { return a.Address.Compare(b.Address) })
}

// StandingIn counts the addresses that this node answers for with their owner's MAC.
func (m *Machine) StandingIn() int {
	count := 0
	for _, a := range m.addresses {
		if a.standingIn {
			count++
		}
	}
	return count
}

// Warnings says where the wire cannot be trusted, and what follows from that.
func (m *Machine) Warnings() []reason.Why {
	var warnings []reason.Why
	for _, l := range m.links {
		warn := func(r reason.Reason, format, fix string, applies func(*peer) bool) {
			if names := nodesWhere(l, applies); names != "" {
				warnings = append(warnings, reason.Why{Reason: r, Detail: fmt.Sprintf(format, l.Name, names), Fix: fix})
			}
		}
		if l.cutOff() {
			warn(LinkIsolated, "%s has no carrier or hears no one, not even %s, so other nodes take its addresses",
				"check its cable and switch port", func(*peer) bool { return true })
			continue
		}
		shared := func(p *peer) bool { return m.byMAC[p.MAC] == nil }
		warn(DuplicateMAC, "on %s, %s has the same MAC as another node, so failover is slower: it waits for a Lease to run out",
			"give each node's interface a MAC of its own", shared)
		warn(PeersUnheard, "%s cannot hear %s, so failover is slower: it waits for a Lease to run out",
			"let the nodes reach each other by ARP and NDP, or limit the L2Advertisement to nodes on one network",
			func(p *peer) bool {
				return !shared(p) && !p.NoCarrier && (p.deaf() || (!p.heard && !p.target.IsValid()))
			})
		warn(EchoDropped, "on %s, %s does not answer ICMP echoes, so failover is slower: it probes by ARP or NDP instead",
			"allow ICMP echo between the nodes", func(p *peer) bool { return p.closely() && p.stream.dropsEchoes })
		warn(NoWitness, "on %s, no gateway or third node can witness a failure of %s, so failover is slower: it waits 3 s",
			"give the link a gateway, or add a node", func(p *peer) bool { return p.closely() && !canWitness(l, p) && !greeting(l) })
	}
	return warnings
}

// greeting reports whether a witness may yet be heard for the first time.
func greeting(l *link) bool {
	return slices.ContainsFunc(l.peers, func(p *peer) bool { return !p.heard && !p.deaf() && p.target.IsValid() })
}

// nodesWhere names the live nodes among a link's peers to which something applies.
func nodesWhere(l *link, applies func(*peer) bool) string {
	var names []string
	for _, p := range l.peers {
		if p.node != nil && !p.lapsed() && applies(p) {
			names = append(names, "node "+p.node.name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	const shown = 5
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}
