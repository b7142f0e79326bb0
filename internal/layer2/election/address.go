package election

import (
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// address is all that this node knows of one address. It is either the owner or a follower.
type address struct {
	ip   netip.Addr
	plan Plan
	// link is where this node answers or listens. It is nil if it has no link to the address's network.
	link *link
	// tier is this node's, or noTier.
	tier    int
	settled bool
	// recheck asks for a fresh inquiry.
	recheck bool
	inquiry inquiry

	owned bool
	ownership
	following

	// askAt starts or continues an inquiry. dropAt ends the answering of a node that should no longer answer.
	askAt, announceAt, dropAt time.Time
	due                       time.Time
	timer                     int
	entry                     Entry
}

// review decides afresh what to do about an address. It may be called at any time.
func (m *Machine) review(a *address) {
	m.chooseLink(a)
	switch {
	case a.link == nil:
		m.settle(a)
	case a.owned:
		m.reviewOwned(a)
	default:
		m.reviewFollowed(a)
	}
	m.commit(a)
}

// chooseLink finds this node's tier and link. A node that is no candidate listens where the candidates are.
func (m *Machine) chooseLink(a *address) {
	var l *link
	a.tier = noTier
	for _, c := range a.plan.Candidates {
		if c.Node == m.self.name && m.link(c.Link) != nil {
			l, a.tier = m.link(c.Link), c.Tier
		}
	}
	if l == nil && a.owned && m.link(a.link.Name) == a.link {
		l = a.link
	}
	for i := 0; l == nil && i < len(a.plan.Candidates); i++ {
		if n := m.nodes[a.plan.Candidates[i].Node]; n != nil && n != m.self {
			if v, ok := n.link(a.plan.Candidates[i].Link); ok {
				l = m.facing(v)
			}
		}
	}
	if l != a.link {
		m.moveToLink(a, l)
	}
}

func (m *Machine) moveToLink(a *address, l *link) {
	if a.owned && a.tier != noTier {
		from := a.link.Name
		a.link, a.inquiry, a.askAt = l, inquiry{}, time.Time{}
		m.claim(a, reason.Why{Reason: LinkChanged, Detail: "it moved there from " + from})
		return
	}
	if a.owned {
		m.release(a, reason.Why{Reason: LinkChanged, Detail: "interface " + a.link.Name + " is down or gone"})
	}
	a.unfollow()
	a.link, a.following, a.inquiry = l, following{}, inquiry{}
	a.askAt, a.dropAt = time.Time{}, time.Time{}
	delete(m.conflicts, a.ip)
}

func (m *Machine) settle(a *address) {
	if !a.settled {
		a.settled = true
		m.unsettled--
	}
}

// drop ends the answering that went on for a successor's sake.
func (m *Machine) drop(a *address) {
	a.dropAt, a.standingIn = time.Time{}, false
	if a.owned {
		m.release(a, reason.Why{Reason: NoLongerCandidate, Detail: "this node may no longer announce it"})
		m.review(a)
	}
}

// askBy has an inquiry start no later than t.
func (a *address) askBy(t time.Time) {
	if !a.inquiry.open {
		a.askAt = earliest(a.askAt, t)
	}
}
