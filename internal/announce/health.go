package announce

import (
	"maps"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

// rulesWait bounds how long a starting node's routes wait for kube-proxy's rules. Another program may translate in
// kube-proxy's place, and a router may be keeping the routes of the last speaker for only a few seconds.
const rulesWait = 5 * time.Second

// healthSource answers the health Monitor's questions.
type healthSource struct {
	announcer *Announcer
	target    func(netip.Addr) health.Target
}

func (s healthSource) Target(addr netip.Addr) health.Target { return s.target(addr) }
func (s healthSource) Neighbours() []health.Neighbour       { return s.announcer.machine.Neighbours() }

// JudgeHealth has the Announcer test whether traffic gets through the nodes, and look out for the death of any. Call it
// before Run. Without it every node whose kernel answers is trusted.
func (a *Announcer) JudgeHealth(target func(netip.Addr) health.Target) {
	a.health = health.New(a.options.Node, healthSource{a, target})
}

// DeadNodes returns the nodes whose kernels have stopped answering, and since when. The caller must not change it.
func (a *Announcer) DeadNodes() map[string]time.Time { return a.dead }

func (a *Announcer) notePlan(now time.Time, addr netip.Addr, wanted bool) {
	switch {
	case a.health == nil:
	case wanted:
		a.health.SetAddress(now, addr)
	default:
		a.health.RemoveAddress(addr)
	}
}

func (a *Announcer) avoidPods(addr netip.Addr, known *address) {
	if known.answeredOn() != "" || len(known.plan.Routes) > 0 {
		a.devices.Table.Avoid(addr, known.plan.Avoid)
	} else {
		a.devices.Table.Avoid(addr, nil)
	}
}

// expectRules does not ask whether this node announces the address, so that tests can show its rules to be missing.
func (a *Announcer) expectRules(addr netip.Addr, plan Plan) {
	if plan.OnInterface {
		a.devices.Table.Expect(addr, nil, false)
	} else {
		a.devices.Table.Expect(addr, plan.Ports, a.ipvsAddresses[addr])
	}
}

func (a *Announcer) refreshHealth() {
	if a.health == nil || a.machine == nil {
		return
	}
	now := time.Now()
	a.machine.WatchAll(now, len(a.addresses) > 0)
	a.health.Tick(now)
	a.actOnHealth(now)
}

// awaitsRules reports whether a route would only draw connections that this node cannot serve yet.
func (a *Announcer) awaitsRules() bool {
	return a.health != nil && a.health.AwaitsRules() && time.Since(a.plannedAt) < rulesWait
}

func (a *Announcer) takeResult(result health.Result) {
	now := time.Now()
	a.health.SetResult(now, result)
	a.actOnHealth(now)
}

func (a *Announcer) actOnHealth(now time.Time) {
	for _, test := range a.health.Tests() {
		a.devices.Prober.Start(test)
	}
	a.machine.SetHealth(now, a.health.States())
}

// noteDeaths has every address planned again when a node dies or returns, since its pods may serve any.
func (a *Announcer) noteDeaths(actions election.Actions) {
	if a.health == nil || !actions.PeersChanged {
		return
	}
	dead := map[string]time.Time{}
	for _, death := range a.machine.Deaths() {
		dead[death.Node] = death.Since
	}
	if !maps.Equal(dead, a.dead) {
		a.dead = dead
		a.replanAll()
	}
}

// addHealth adds what the tests and the probes have found to a Status.
func (a *Announcer) addHealth(status *Status) {
	if a.health == nil || a.machine == nil {
		return
	}
	status.Warnings = append(status.Warnings, a.health.Warnings()...)
	status.Faults = append(a.health.Faults(), status.Faults...)
	status.KubeProxyHealthy, status.Isolated = a.health.KubeProxyHealthy(), a.machine.IsolatedLinks()
	for _, death := range a.machine.Deaths() {
		if death.Witness {
			status.DeadNodes = append(status.DeadNodes, death.Node)
		}
	}
}
