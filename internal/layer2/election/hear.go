package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Hear takes in a frame that arrived on a link. It goes to the monitor, or becomes an event for its address.
func (m *Machine) Hear(now time.Time, linkName string, f frame.Frame) {
	m.advance(now)
	l, a := m.link(linkName), m.addresses[f.Address]
	switch {
	case l == nil:
	case f.Kind == frame.Echo:
		l.HearProbe(f)
	case f.Kind == frame.EchoReply:
		l.HearEchoReply(f.Address)
	case a == nil && f.Kind == frame.Answer:
		l.noteSpeakerlessNode(f)
		l.HearAnswer(f)
	case m.nodeWith(f.Src) == m.monitor.Self():
		l.hearOwnFrame(f)
	case f.Kind == frame.Question && l.has(f.Address):
		// The kernel has answered.
		l.budget.Charge(now)
	case a == nil || a.link != l:
	case f.Kind == frame.Question:
		a.hearQuestion(f)
	default:
		a.hearClaim(f)
	}
	m.readMonitor()
}

// nodeWith returns the one node that has a MAC, or nil.
func (m *Machine) nodeWith(mac view.MAC) *liveness.Node {
	n, _ := m.monitor.NodeWith(mac)
	return n
}

func (a *address) hearQuestion(f frame.Frame) {
	if p := a.link.KnownPeer(f.Src); p != nil {
		a.link.HearSpeaker(p, f.Kind)
	}
	if a.published.MAC != (view.MAC{}) {
		a.link.budget.Charge(a.m.now)
	}
	if f.Dst == (view.MAC{}) && (a.owned() || (a.owner() != nil && !a.owner().LosesTraffic())) {
		a.link.answers.Charge(a.m.now)
	}
	switch {
	case a.m.nodeWith(f.Src) == nil:
	case f.Dst == view.MAC{}:
		a.handle(questionHeard{})
	case !a.owned():
		a.handle(takenForOwner{})
	}
}

// contestedBy reports whether this node owns the address, and a peer's speaker is asking as a rival would.
func (a *address) contestedBy(p *liveness.Peer) bool {
	return a.owned() && a.m.now.Sub(p.SpeakerAskedAt()) < 2*holdOutStep
}

// hearClaim takes in an answer or an announcement. Its sender and the MAC that it names tell whose it is.
func (a *address) hearClaim(f frame.Frame) {
	m := a.m
	named, listed := m.monitor.NodeWith(f.MAC)
	if f.Kind == frame.Answer && listed && a.query.open() {
		a.link.answers.Charge(m.now)
	}
	switch sender := m.nodeWith(f.Src); {
	case !listed:
		a.hearStranger(f)
	case named == nil || a.plan.KernelsAnswer:
		// It could be from any node.
	case named == m.monitor.Self():
		a.query.findings.standInForSelf = true
	case sender == named:
		p := a.link.Peer(named, f.MAC)
		a.link.HearSpeaker(p, f.Kind)
		m.readMonitor()
		if f.Kind == frame.Answer && p.Unfit() && !a.contestedBy(p) {
			// The answer may come from a switch's cache. Even if not, it is no reason to leave the address there.
			a.query.findings.unfitOwner = p
			return
		}
		a.handle(claimHeard{peer: p, answer: f.Kind == frame.Answer})
	case sender != nil:
		a.query.findings.standInFor = a.link.Peer(named, f.MAC)
	}
}
