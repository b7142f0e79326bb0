package layer2_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// Each of two nodes owns a Service, one with kube-proxy in iptables mode and one in nftables mode.
func TestAffinityToADeadNodesPodEnds(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LongLeases())
	owners, elm := l.Nodes[:2], l.Nodes[2]
	owners[0].UseIPTables()
	busy, idle := l.Client, l.Backend
	affinity := lab.With(func(s *corev1.Service) { s.Spec.SessionAffinity = corev1.ServiceAffinityClientIP })
	var services []*lab.Service
	for i, owner := range owners {
		l.Apply(lab.L2Pool(owner.Name, fmt.Sprintf("10.77.0.20%d/32, fd77::20%[1]d/128", i)) +
			lab.L2Advertisement(owner.Name, fmt.Sprintf("ipAddressPools: [%s], nodeSelectors: [%s]",
				owner, lab.OnlyNode(owner))))
		services = append(services,
			l.Service(owner.Name, lab.FromPool(owner.Name), affinity, lab.Endpoints(lab.Ready(elm))))
	}
	mustReachElm := func(client *lab.Host) {
		t.Helper()
		for _, s := range services {
			for _, page := range client.Fetch(s) {
				if page.Backend != "pod-on-elm" {
					t.Fatalf("%s reaches %s through %s", client, page.Backend, page.Address)
				}
			}
		}
	}
	for _, s := range services {
		l.WaitProxied(s)
	}
	mustReachElm(busy)
	mustReachElm(idle)
	for _, s := range services {
		s.SetEndpoints(lab.Ready(elm), lab.Ready(owners[0]), lab.Ready(owners[1]))
	}
	l.WaitWatched(owners[0].NIC)

	elm.PowerOff()
	for _, s := range services {
		const count = 60
		if took := busy.Connect(s, count, lab.Patience); len(took) != count {
			t.Fatalf("%d of %d new connections to %s failed", count-len(took), count, s.Name)
		}
	}

	elm.PowerOn()
	for _, owner := range owners {
		owner.WaitReport("no death", func(s v1alpha1.SpeakerStatus) bool { return len(s.DeadNodes) == 0 })
	}
	l.Keeps(lab.Settling, services[0], owners[0])
	mustReachElm(idle)
}
