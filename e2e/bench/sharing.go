package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func sharingScenarios() []scenario {
	return []scenario{{name: "scale/sharing", alone: true, run: func(b *bench) {
		few, many := sharingCost(b, 100), sharingCost(b, 1000)
		b.note("CPU time of all four processes for 100 / 1000 Services that share one address", "about 10 times", 1,
			"%.2f / %.2f s, %.1f times", few.Seconds(), many.Seconds(), float64(many)/float64(few))
	}}}
}

// sharingCost is the CPU time from the creation of the first Service until all is written. The roles already run.
func sharingCost(b *bench, size int) time.Duration {
	c := installedFairlead(lab.New(b, lab.NoKubeProxy(), lab.NoRoles()))
	c.StartRoles()
	c.Apply(lab.DefaultPool)
	c.Service("first").WaitReady()
	before := c.cpu(b)
	progress := c.Batch("web", corev1.ServiceTypeLoadBalancer, size, func(i int, s *corev1.Service) {
		s.Annotations = map[string]string{"metallb.io/allow-shared-ip": "all"}
		s.Spec.Ports[0].Port = int32(1000 + i)
	}).Follow()
	progress.WaitReady()
	c.waitQuiet()
	cost := c.cpu(b) - before
	addresses, _ := progress.WaitAssigned()
	for _, addr := range addresses {
		if addr != addresses[0] {
			b.Fatalf("%s and %s are not one address", addr, addresses[0])
		}
	}
	c.killAll()
	return cost
}
