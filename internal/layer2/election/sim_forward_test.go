package election_test

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// These are package forwarding's.
const (
	attemptsPerPath = 32
	attemptInterval = 25 * time.Millisecond
)

// runTest tries to connect along each of a test's paths, and hands the result to the Machine that asked.
func (n *simNode) runTest(test liveness.Test) {
	n.tests++
	machine, result := n.machine, liveness.Result{Test: test}
	var report func()
	report = func() {
		switch {
		case n.machine != machine:
		case n.stalled:
			n.sim.after(attemptInterval, report)
		default:
			n.machine.SetResult(n.sim.now, result)
			n.tick()
		}
	}
	n.try(test.Paths[0], attemptsPerPath, &result.Tested, func() {
		if result.Tested == liveness.Accepted || len(test.Paths) == 1 {
			report()
			return
		}
		n.try(test.Paths[1], attemptsPerPath, &result.Control, report)
	})
}

func (n *simNode) try(path view.MAC, attempts int, best *liveness.Reply, done func()) {
	if attempts == 0 || *best == liveness.Accepted {
		done()
		return
	}
	*best = max(*best, n.connect(path))
	n.sim.after(attemptInterval, func() { n.try(path, attempts-1, best, done) })
}

// connect is one attempt. The pods are on a host beside the gateway.
func (n *simNode) connect(path view.MAC) liveness.Reply {
	s, through := n.sim, n
	if path != liveness.ThisNode {
		through = s.byMAC[path]
		if through == nil || !s.passesIP(through) || !s.carries(n, through) || !s.carries(through, n) {
			return liveness.Silence
		}
	}
	if through.noRules || through.dropsIP || !s.carries(through, nil) || !s.carries(nil, through) {
		return liveness.Silence
	}
	return s.application
}
