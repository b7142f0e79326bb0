package bgp_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// The stopping speaker restarts its session, and routers differ in how soon they take a node again.
func TestSlowUpgradeBehindFourRouters(t *testing.T) {
	t.Parallel()
	for _, kind := range []lab.RouterKind{lab.BIRD, lab.FRR, lab.GoBGP, lab.OpenBGPD} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.Nodes(1), lab.LongLeases())
			node, router := l.Nodes[0], l.Gateway.AddRouter(kind)
			router.Start(configOf(kind, []neighbor{{address: node.IPv4, graceful: true}}))
			l.Apply(lab.L2Pool("routed", "10.77.8.1-10.77.8.2") + lab.BGPObject("BGPAdvertisement", "all", "") +
				lab.BGPObject("BGPPeer", "router", "myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1"))
			addresses := l.Service("web", lab.IPv4Only(), lab.FromPool("routed")).Addresses()
			routed := func() error { return router.HasNextHops(lab.HostPrefix(addresses[0]), node.IPv4) }
			l.Wait("the route", routed)

			l.Kubectl("-n", l.Namespace, "rollout", "restart", "daemonset/speaker")
			node.Speaker.Signal(syscall.SIGTERM)
			// This outlasts two sessions' 9 s.
			l.Holds(20*time.Second, "the route to stay", routed)
			node.Speaker.WaitExit()
			node.Speaker.Start()
			// Only the new speaker can send this route.
			later := l.Service("later", lab.IPv4Only(), lab.FromPool("routed")).Addresses()
			l.Wait("the new speaker's route", func() error {
				if err := routed(); err != nil {
					t.Fatal(err)
				}
				return router.HasNextHops(lab.HostPrefix(later[0]), node.IPv4)
			})
		})
	}
}
