package election_test

import (
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/health"
)

// These are those of the packages announce and probe.
const (
	refreshInterval = 500 * time.Millisecond
	attemptInterval = 25 * time.Millisecond
)

// startHealth gives a new Machine its Monitor, and runs that for as long as the Machine lasts.
func (n *simNode) startHealth() {
	s, machine := n.sim, n.machine
	n.health = health.New(n.name, n)
	var refresh func()
	refresh = func() {
		if n.machine != machine {
			return
		}
		if s.after(refreshInterval, refresh); !n.stalled {
			n.health.SetHost(s.now, health.Host{KubeProxyHealthy: true})
			n.health.Tick(s.now)
			n.actOnHealth()
		}
	}
	s.after(s.upTo(refreshInterval), refresh)
}

func (n *simNode) Neighbours() []health.Neighbour { return n.machine.Neighbours() }

func (n *simNode) Target(vip netip.Addr) (target health.Target) {
	if !n.sim.udpOnly {
		target.Port = 80
	}
	for _, c := range n.seen.plans[vip].Candidates {
		target.Nodes = append(target.Nodes, c.Node)
	}
	return target
}

func (n *simNode) actOnHealth() {
	for _, test := range n.health.Tests() {
		n.runTest(test)
	}
	n.machine.SetHealth(n.sim.now, n.health.States())
	n.tick()
}

// runTest makes a test's attempts, and hands the result to the Monitor that asked.
func (n *simNode) runTest(test health.Test) {
	machine, result := n.machine, health.Result{ID: test.ID}
	var attempt func()
	attempt = func() {
		switch {
		case n.machine != machine:
		case n.stalled:
			n.sim.after(attemptInterval, attempt)
		case test.Attempts == 0 || result.Reply >= health.RefusedByPod:
			n.health.SetResult(n.sim.now, result)
			n.actOnHealth()
		default:
			test.Attempts, result.Reply = test.Attempts-1, n.connect(test)
			n.sim.after(attemptInterval, attempt)
		}
	}
	attempt()
}

// connect is one attempt. The pods are on a host beside the gateway.
func (n *simNode) connect(test health.Test) health.Reply {
	s, through := n.sim, n
	if test.Through != nil {
		through = s.byMAC[test.Through.MAC]
		if through == nil || !s.passesIP(through) || !s.carries(n, through) || !s.carries(through, n) {
			return health.Silence
		}
	}
	if through.noRules || through.dropsIP || !s.carries(through, nil) || !s.carries(nil, through) {
		return health.Silence
	}
	return s.application
}
