package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func clusterScenarios() []scenario {
	return []scenario{{name: "cluster/30-speakers", alone: true, run: manySpeakers}}
}

// manySpeakers measures a large cluster at rest with two numbers of addresses, which shows what grows with which.
func manySpeakers(b *bench) {
	const nodes = 30
	c := installedFairlead(lab.New(b, lab.Nodes(nodes), lab.NoKubeProxy(), lab.NoRoles()))
	c.Widen()
	c.Apply(lab.WidePool + "---\n" + l2Advertisement)
	claims := c.LAN.FollowClaims()
	c.StartRoles()
	total := 0
	for _, more := range []int{100, 900} {
		total += more
		c.Batch(fmt.Sprintf("upto%dweb", total), corev1.ServiceTypeLoadBalancer, more).Follow().WaitReady()
		atRest(b, c, fmt.Sprintf("%d speakers, %d addresses: ", nodes, total))
	}
	victim := c.Nodes[0]
	c.ready(victim)
	share := total - claims.Count(victim)
	began := time.Now()
	victim.PowerOff()
	c.Wait("addresses to move", func() error {
		if left := total - claims.Count(victim); left > 0 {
			return fmt.Errorf("%d have not", left)
		}
		return nil
	})
	b.note(fmt.Sprintf("%d speakers: node powered off, to its %d addresses announced by others", nodes, share), "", 1,
		"%.2f s", lastClaim(claims).Sub(began).Seconds())
}

func atRest(b *bench, c *contender, figure string) {
	// The repeats of a first announcement take 16 s, and from then on all that a speaker does repeats every 30 s.
	const repeats, period = 17 * time.Second, 30 * time.Second
	time.Sleep(repeats)
	wire, cpu, began := c.LAN.Capture(), c.cpu(b), time.Now()
	time.Sleep(period)
	wire.Stop()
	cpu = c.cpu(b) - cpu
	requests := 0
	for _, r := range c.API.Requests() {
		if r.Time.After(began) && r.Time.Before(began.Add(period)) {
			requests++
		}
	}
	perNode := float64(len(c.Nodes)) * period.Seconds()
	frames := len(wire.Frames(func(lab.Frame) bool { return true }))
	b.note(figure+"each node at rest", "not nodes x addresses", 1,
		"sends %.0f frames and %.2f API requests a second; %.1f%% of a core, %.0f MiB",
		float64(frames)/perNode, float64(requests)/perNode, 100*cpu.Seconds()/perNode, c.memory(b).speaker)
}
