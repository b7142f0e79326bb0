package election

import "net/netip"

// Doubts reports whether this node owns an address but may have been replaced. It must then not write its record
// afresh, which others would take for insisting.
func (m *Machine) Doubts(ip netip.Addr) bool {
	a := m.addresses[ip]
	return a != nil && a.unverified
}

// strikes is what has become of one other node's records of an address since this node claimed it.
type strikes struct {
	id    string
	count int
}

// reviewRecords settles, through the API, a contest between owners that cannot hear each other. An owner has every
// other node's record deleted. A record may outlive its writer, so one says nothing; but a node that writes another is
// alive and insists, and then rank decides.
func (m *Machine) reviewRecords(a *address) {
	if (a.rival != nil || a.unverified) && !a.link.cutOff() {
		// The wire is about to tell.
		return
	}
	for _, r := range a.plan.Records {
		s := a.strikes[r.Node]
		if r.Node == m.self.name || r.ID == s.id {
			continue
		}
		s = strikes{id: r.ID, count: s.count + 1}
		if p := m.insister(a, r.Node, s.count); p != nil {
			m.yield(a, p, true)
			return
		}
		if a.strikes == nil {
			a.strikes = map[string]strikes{}
		}
		a.strikes[r.Node] = s
		m.actions.Displaced = append(m.actions.Displaced, Displacement{Address: a.ip, Record: r})
		if a.announced > 0 && !a.announcementQueued {
			// Clients may have heard the other's claim.
			a.announced, a.debut = 1, false
			m.announceSoon(a)
		}
	}
}

// insister returns the writer of a record if this node should leave the address to it.
func (m *Machine) insister(a *address, node string, records int) *peer {
	for _, c := range a.plan.Candidates {
		if c.Node != node {
			continue
		}
		p := m.peerNamed(a.link, c.Node, c.Link)
		if p == nil || p.lapsed() {
			return nil
		}
		if a.unverified && !p.gone() {
			// This node is the one that is cut off.
			return p
		}
		// One that is within earshot settles this on the wire, and its second record may be a write that came late.
		if records < 2 || (records < 3 && p.heard && !p.gone()) || m.now.Sub(p.talkedAt) < handoverTime {
			return nil
		}
		if p.gone() {
			m.markUnheard(p)
		}
		if c.Tier < a.tier || (c.Tier == a.tier && hashesFirst(node, m.self.name, a.plan.HashKey)) {
			return p
		}
	}
	return nil
}
