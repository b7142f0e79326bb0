package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Hear takes in a frame that arrived on a link.
func (m *Machine) Hear(now time.Time, linkName string, f frame.Frame) {
	m.advance(now)
	l := m.link(linkName)
	if l == nil {
		return
	}
	a := m.addresses[f.Address]
	switch {
	case f.Kind == frame.EchoReply:
		if p := l.byAddr[f.Address]; p != nil {
			m.kernelAnswered(l, p, true)
		}
	case a == nil:
		if f.Kind == frame.Answer {
			m.hearKernel(l, f)
		}
	case a.link != l || m.byMAC[f.Src] == m.self:
	case f.Kind == frame.Question:
		m.hearQuestion(a, f)
	default:
		m.hearClaim(a, f)
	}
}

// Each of a node's cards on a link may answer for its address. Many more MACs than that are forged, and must not use up
// memory; the true ones are asked for again when they are next needed.
const macsPerAddress = 16

// hearKernel takes in an answer about an address that is no Service's.
func (m *Machine) hearKernel(l *link, f frame.Frame) {
	if name, ok := m.speakerless[f.Address]; ok {
		if len(l.foreign) >= macsPerAddress*len(m.speakerless) {
			clear(l.foreign)
		}
		l.foreign[f.MAC] = name
	}
	p := l.byAddr[f.Address]
	if p != nil && p.node == nil {
		p.MAC = f.MAC
	}
	// A switch or router that answers in a node's place says nothing about the node.
	if p != nil && (p.node == nil || (m.byMAC[f.Src] == p.node && f.MAC == f.Src)) {
		m.kernelAnswered(l, p, false)
	}
}

// hearQuestion has an owner announce once more when another speaker asks everyone. The answer reaches that speaker
// alone; whatever made it ask may have left other speakers and hosts in the dark too.
func (m *Machine) hearQuestion(a *address, f frame.Frame) {
	p := a.link.byMAC[f.Src]
	if p != nil {
		p.talkedAt = m.now
	}
	if a.owned && f.Dst == (view.MAC{}) && m.byMAC[f.Src] != nil {
		m.announceSoon(a)
		m.commit(a)
	}
}

// hearClaim takes in an answer or an announcement about a Service address.
func (m *Machine) hearClaim(a *address, f frame.Frame) {
	n, inCluster := m.byMAC[f.MAC]
	switch {
	case !inCluster:
		m.hearStranger(a, f)
	case n == nil || a.plan.KernelsAnswer:
		// It could be any node.
	case n == m.self:
		a.inquiry.mine = true
	case m.byMAC[f.Src] != n:
		if m.byMAC[f.Src] != nil {
			a.inquiry.standIn = m.peerAt(a.link, n, f.MAC)
		}
	default:
		p := m.peerAt(a.link, n, f.MAC)
		m.speakerHeard(a.link, p)
		if f.Kind == frame.Answer {
			// It heard a question and its answer arrived, which is all that a probe would show.
			m.kernelAnswered(a.link, p, false)
			p.talkedAt = m.now
		}
		if a.owned {
			m.hearRival(a, p, f.Kind == frame.Answer)
		} else {
			m.hearOwner(a, p)
		}
	}
	m.commit(a)
}

func (m *Machine) hearOwner(a *address, p *peer) {
	news := p != a.owner || a.presumed || a.inquiry.open || !a.vacantSince.IsZero()
	if !news {
		// Most frames only confirm what is known, and are worth no more than putting off the next question.
		a.askAt, a.heardAt = a.askAt.Add(m.now.Sub(a.heardAt)), m.now
		return
	}
	asked := m.closeInquiry(a).open
	m.follow(a, p, false)
	if p.down() {
		// It is heard, so Kubernetes or the probes are behind; give them time.
		a.blockedUntil = m.now.Add(retryInterval)
	} else if asked {
		m.claimInTurn(a)
	}
	m.review(a)
}

func (m *Machine) hearStranger(a *address, f frame.Frame) {
	if _, known := a.link.foreign[f.MAC]; !known {
		m.identify(a.link)
	}
	switch {
	case f.Kind == frame.Announcement && f.Dst != view.MAC{}:
		// Linux's proxy ARP replies so to an announcement. A host that has the address answers questions too.
	case a.inquiry.open:
		a.inquiry.stranger = f.MAC
	case a.owned && m.now.Sub(a.strangerAt) >= conflictInterval:
		a.strangerAt = m.now
		a.askBy(m.now)
		if f.Kind == frame.Announcement && a.plan.Strangers != DeferToStrangers {
			m.announceSoon(a)
		}
	}
}
