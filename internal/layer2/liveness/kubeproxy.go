package liveness

import (
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// While its kube-proxy is down, a node's rules may be lost or stale, and only traffic shows which. So the node then
// tests its own addresses in turn, with its successor as the control. It reports a failure as a Fault, which ranks it
// last among the candidates.

const (
	// Each owned address is tested once in this time, as far as tests at the shortest interval allow.
	ownTestCycle, shortestOwnTestInterval = time.Second, 20 * time.Millisecond
	// A restart of kube-proxy takes less than this. Only a longer absence is warned of.
	kubeProxyRestartTime = 10 * time.Second
)

// kubeProxy is what this node knows of its own.
type kubeProxy struct {
	// seen is true once it has been healthy. downSince is zero unless it was last found not to be.
	seen      bool
	downSince time.Time
	// failedFor is a target that this node's rules have failed to serve since then, if any.
	failedFor netip.AddrPort
}

// SetKubeProxy says whether this node's kube-proxy passes its health check.
func (m *Monitor) SetKubeProxy(healthy bool) {
	if healthy {
		m.kubeProxy = kubeProxy{seen: true}
	} else if m.kubeProxy.downSince.IsZero() {
		m.kubeProxy.downSince = m.now
	}
}

// kubeProxyDown reports whether kube-proxy is missing here although the cluster uses it.
func (m *Monitor) kubeProxyDown() bool {
	return !m.kubeProxy.downSince.IsZero() && (m.kubeProxy.seen || m.othersHaveKubeProxy)
}

// testsItself reports whether the link has addresses whose forwarding is in doubt.
func (l *Link) testsItself() bool {
	m := l.monitor
	return m.kubeProxyDown() && !m.kubeProxy.failedFor.IsValid() && !l.owned.empty() && !l.CutOff()
}

func (l *Link) checkOwnForwarding() {
	if !l.testsItself() || !l.ownTests.isDue(l.monitor.now) {
		return
	}
	l.ownTests.turn++
	owned := l.owned.at(l.ownTests.turn)
	target := Target{From: l.globalSource(owned.Target.Addr()), To: owned.Target}
	test := Test{Link: l.Name, Targets: []Target{target}, Paths: []view.MAC{ThisNode}}
	if owned.Successor != nil && target.From.IsValid() {
		test.Paths = append(test.Paths, owned.Successor.MAC)
	}
	l.start(&l.ownTests, test)
}

func (l *Link) judgeOwnForwarding(r Result) {
	m, run := l.monitor, &l.ownTests
	undisturbed := r.Err == nil && l.connectedSince(run.startedAt)
	run.startedAt = time.Time{}
	run.due = m.now.Add(max(ownTestCycle/time.Duration(max(1, len(l.owned.all))), shortestOwnTestInterval))
	// With no sound control the silence may be the application's, but clients do not get through either way. Where
	// that could move an address, a restart of every kube-proxy is waited out first.
	control := l.byMAC[r.Paths[len(r.Paths)-1]]
	alone := control == nil ||
		(!control.Node.KubeProxyHealthy && m.now.Sub(m.kubeProxy.downSince) >= kubeProxyRestartTime)
	if undisturbed && m.kubeProxyDown() && (r.Control > r.Tested || (r.Tested == Silence && alone)) {
		m.kubeProxy.failedFor = r.Targets[0].To
	}
}
