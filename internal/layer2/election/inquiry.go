package election

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Three questions ride out loss, and take 120 ms: RFC 5227's seconds cannot sit in the path of a failover.
	questionsPerInquiry = 3
	questionInterval    = 40 * time.Millisecond
	// A stranger that was heard must miss this many inquiries in a row to have gone.
	inquiriesToForget = 3
	// A conflict that holds nothing up is looked at this often. It is also RFC 5227's least time between defences.
	conflictInterval = 10 * time.Second
)

// inquiry is a short run of questions about who has an address, and what it has turned up besides an owner, whose
// own answer ends it.
type inquiry struct {
	open, queued bool
	sent         int
	// mine is true if a stand-in answered with this node's MAC; standIn is the node for which one answered otherwise.
	mine    bool
	standIn *peer
	// stranger is a MAC that no Speaker lists.
	stranger view.MAC
	// unseen counts the inquiries in a row that a reported stranger has missed. It lasts from one to the next.
	unseen int
}

func question(l *link, about, from netip.Addr, to view.MAC) frame.Frame {
	return frame.Frame{Kind: frame.Question, Dst: to, Address: about, MAC: l.MAC, Asker: from}
}

// addressQuestion asks for a Service address. In IPv4 it is an RFC 5227 probe, which needs no address of its own and
// which Linux's proxy ARP does not answer.
func addressQuestion(a *address, to view.MAC) frame.Frame {
	var from netip.Addr
	if a.ip.Is6() {
		from = a.link.source(a.ip)
	}
	return question(a.link, a.ip, from, to)
}

// inquire starts an inquiry, or takes its next step.
func (m *Machine) inquire(a *address) {
	a.askAt = time.Time{}
	if !a.inquiry.open {
		a.inquiry, a.recheck = inquiry{open: true, unseen: a.inquiry.unseen}, false
	}
	if a.inquiry.sent < questionsPerInquiry {
		a.link.pacer.enqueueQuestion(a)
		return
	}
	found := m.closeInquiry(a)
	switch {
	case m.leaveToStranger(a, found.stranger):
	case a.owned:
		m.verified(a)
	case found.mine && a.tier != noTier:
		m.claim(a, reason.Why{Reason: Resumed, Detail: "another node stood in while the speaker was away"})
	case found.standIn != nil && !found.standIn.down() && !found.standIn.lapsed():
		m.follow(a, found.standIn, false)
		m.claimInTurn(a)
	default:
		m.onSilence(a)
	}
	if !a.owned && (a.owner == nil || a.presumed || a.standingIn || !m.wants(a)) {
		a.heardAt = m.now
	}
	m.review(a)
}

func (m *Machine) sendQuestion(a *address) {
	m.send(a.link, addressQuestion(a, view.MAC{}))
	a.inquiry.queued = false
	a.inquiry.sent++
	a.askAt = m.now.Add(questionInterval)
}

func (m *Machine) closeInquiry(a *address) inquiry {
	found := a.inquiry
	a.inquiry, a.askAt = inquiry{unseen: found.unseen}, time.Time{}
	m.settle(a)
	return found
}

// leaveToStranger takes note of a host without a Speaker that answered an inquiry, or of the lack of one, and reports
// whether the address must be left alone for now.
func (m *Machine) leaveToStranger(a *address, mac view.MAC) bool {
	if name, ok := a.link.foreign[mac]; ok {
		// Most likely MetalLB, which is being replaced. It would never yield.
		m.stepAside(a, reason.Why{Reason: Yielded, Detail: fmt.Sprintf("node %s, which runs no Fairlead speaker, answers for it", name)})
		return true
	}
	_, known := m.conflicts[a.ip]
	_, hasSpeaker := m.byMAC[mac]
	switch {
	case a.plan.Strangers == IgnoreStrangers:
		delete(m.conflicts, a.ip)
	case mac != view.MAC{} && !hasSpeaker:
		m.conflicts[a.ip], a.inquiry.unseen = view.Conflict{Address: a.ip, MAC: mac, Link: a.link.Name}, 0
	case known:
		if a.inquiry.unseen++; a.inquiry.unseen >= inquiriesToForget {
			delete(m.conflicts, a.ip)
		}
	}
	conflict, ok := m.conflicts[a.ip]
	if !ok || a.plan.Strangers != DeferToStrangers {
		return false
	}
	m.stepAside(a, reason.Why{Reason: AddressInUse, Detail: fmt.Sprintf("the host %s already uses it", conflict.MAC)})
	m.conflicts[a.ip] = conflict
	return true
}

func (m *Machine) stepAside(a *address, why reason.Why) {
	if a.owned {
		m.release(a, why)
	}
	a.unfollow()
	a.vacantSince, a.blockedUntil = m.now, m.now.Add(retryInterval/2)
}
