package health

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// A node can see two causes for itself, with no control and no leave from a policy, and for UDP too: packets for a
// Service that nothing has translated, and a kernel that forwards nothing.

const (
	// Untranslated packets must go on for this long, which is just under the time between two rounds of tests.
	untranslatedFor = 2500 * time.Millisecond
	// A longer gap than that between two rounds, and a look, ends them.
	untranslatedGap = 2 * restInterval
	// kube-proxy takes a second or two over a new Service.
	programmingTime = 2 * time.Second
	// A restart of kube-proxy takes less than this. Only a longer absence is warned of.
	kubeProxyRestartTime = 10 * time.Second
)

// Host is what a look at this machine has shown.
type Host struct {
	KubeProxyHealthy bool
	// NotForwarding are the families whose forwarding is switched off.
	NotForwarding []view.Family
	// Untranslated has, by address, when the last packet came that nothing translated.
	Untranslated map[netip.Addr]time.Time
}

type period struct{ first, last time.Time }

// ownEvidence is what this node knows of itself, apart from tests.
type ownEvidence struct {
	// hadKubeProxy is true once it has been healthy. downSince is zero unless it was last found not to be.
	hadKubeProxy, othersHaveKubeProxy bool
	downSince                         time.Time
	// notForwarding are the families that this node may announce, and does not forward.
	notForwarding []view.Family
	untranslated  map[netip.Addr]period
	// lastReply is that of the last test of its own rules.
	lastReply Reply
}

// SetHost takes in a look at this machine. They should come every two seconds.
func (m *Monitor) SetHost(now time.Time, h Host) {
	m.now = now
	own := &m.own
	if h.KubeProxyHealthy && !own.downSince.IsZero() {
		// It writes all its rules as it starts, so the evidence against the old ones is void.
		clear(own.untranslated)
		maps.DeleteFunc(m.self.failures, func(_ netip.Addr, f failure) bool { return f.kind == untranslated })
	}
	if h.KubeProxyHealthy {
		own.hadKubeProxy, own.downSince = true, time.Time{}
	} else if own.downSince.IsZero() {
		own.downSince = now
	}
	own.notForwarding = slices.DeleteFunc(h.NotForwarding, func(f view.Family) bool { return !m.servesFamily(f) })
	for _, addr := range slices.SortedFunc(maps.Keys(h.Untranslated), netip.Addr.Compare) {
		m.noteUntranslated(addr, h.Untranslated[addr])
	}
	maps.DeleteFunc(own.untranslated, func(_ netip.Addr, p period) bool { return now.Sub(p.last) > untranslatedGap })
}

func (m *Monitor) noteUntranslated(addr netip.Addr, at time.Time) {
	a, known := m.known[addr]
	if !known {
		return
	}
	p, seen := m.own.untranslated[addr]
	if !seen {
		p.first = slices.MaxFunc([]time.Time{at, a.changedAt.Add(programmingTime)}, time.Time.Compare)
	}
	p.last = at
	m.own.untranslated[addr] = p
	if p.last.Sub(p.first) >= untranslatedFor && m.mayAnnounce(addr) {
		m.fail(m.self, addr, cause{kind: untranslated, to: netip.AddrPortFrom(addr, 0)}, p.first)
	}
}

// servesFamily reports whether this node may announce one of the first few addresses of a family.
func (m *Monitor) servesFamily(family view.Family) bool {
	looked := 0
	for _, addr := range m.addresses {
		if view.FamilyOf(addr) != family {
			continue
		}
		if m.mayAnnounce(addr) {
			return true
		}
		if looked++; looked == searchLimit {
			break
		}
	}
	return false
}

func (m *Monitor) mayAnnounce(addr netip.Addr) bool {
	return slices.Contains(m.target(addr).Nodes, m.self.node)
}

// stillUntranslated reports whether clients' packets die here, whatever becomes of this node's own.
func (m *Monitor) stillUntranslated(addr netip.Addr) bool {
	p, seen := m.own.untranslated[addr]
	return seen && m.now.Sub(p.last) < restInterval
}

func (m *Monitor) usesKubeProxy() bool { return m.own.hadKubeProxy || m.own.othersHaveKubeProxy }

// kubeProxyDown reports whether kube-proxy is missing here although the cluster uses it.
func (m *Monitor) kubeProxyDown() bool { return !m.own.downSince.IsZero() && m.usesKubeProxy() }

// wentWithKubeProxy reports whether an address that was last answered at some time fell silent as kube-proxy went, or
// after. That has to do where there is no control.
func (m *Monitor) wentWithKubeProxy(answeredAt time.Time) bool {
	return m.kubeProxyDown() && m.own.downSince.Sub(answeredAt) < 2*restInterval
}

// doubtsItself reports whether this node should test itself as often as its neighbours do. Its word on itself counts
// even where two nodes blame each other, and it can name the cause.
func (m *Monitor) doubtsItself() bool {
	return m.blamed[m.self.node] || m.kubeProxyDown() || len(m.own.untranslated) > 0
}

// AwaitsRules reports whether this node's first tests of its own rules are under way, or have found none so far. After
// a boot kube-proxy may be behind, and passes its health check before it has written any.
func (m *Monitor) AwaitsRules() bool {
	firstRound := m.self.trials > 0 && m.self.silentRounds == 0
	return m.self.answeredAt.IsZero() && (firstRound || m.own.lastReply == Untranslated)
}

// PortsChanged gives kube-proxy its time for an address anew.
func (m *Monitor) PortsChanged(now time.Time, addr netip.Addr) {
	if a, known := m.known[addr]; known {
		m.known[addr] = address{place: a.place, changedAt: now}
		delete(m.own.untranslated, addr)
	}
}
