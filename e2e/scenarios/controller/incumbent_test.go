package controller_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestTheIncumbentWins(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(2))
	birch, cedar := l.Nodes[0], l.Nodes[1]
	l.Apply(lab.L2Advertisement("all", ""))
	l.ApplyPool("first-pool", "addresses: [10.77.0.200-229]")
	l.Kubectl("create", "namespace", "other")

	l.Story(t, "a request that cannot be met leaves the address announced", func(*testing.T) {
		s := l.Service("typo", lab.IPv4Only())
		s.WaitReady()
		s.Edit(func(s *corev1.Service) { s.Annotations = map[string]string{"metallb.io/address-pool": "frist-pool"} })
		s.WaitCondition("Announced: ", `keeping 10.77.0.200 until the request for pool "frist-pool" can be met`)
		l.WaitHolds(l.Service("next", lab.IPv4Only()), "10.77.0.201")
		l.Client.Fetch(s)
		l.ApplyPool("frist-pool", "addresses: [10.77.0.190], autoAssign: false")
		l.WaitHolds(s, "10.77.0.190")
	})
	l.Story(t, "the first holder keeps a shared address over a restart", func(t *testing.T) {
		shared := func(name, key string, opts ...lab.ServiceOption) *lab.Service {
			return l.Service(name, append(opts, lab.IPv4Only(), lab.Annotated(sharingKey, key))...)
		}
		// The Service that joins is the older of the two.
		later := shared("a-later", "porch", lab.InNamespace("other"), lab.Port(25), lab.Pinned("10.99.0.1"))
		first := shared("first", "porch", lab.Pinned("10.77.0.210"))
		first.WaitReady()
		later.Edit(func(s *corev1.Service) { delete(s.Annotations, "metallb.io/loadBalancerIPs") })
		l.WaitHolds(later, "10.77.0.210")
		l.Controller.Stop()
		first.Edit(func(s *corev1.Service) { s.Annotations[sharingKey] = "hard to guess" })
		l.Controller.Start()
		later.WaitCondition("another sharing key", "is about to lose it")
		l.WaitHolds(later, "10.77.0.200")
		l.WaitHolds(first, "10.77.0.210")
		if conditions := later.Get().Status.Conditions; len(conditions) != 1 {
			t.Errorf("it shares no longer, and has the conditions %v", conditions)
		}
	})
	l.Story(t, "a Local Service that joins from another node is the one that waits", func(*testing.T) {
		local := func(node *lab.Node, opts ...lab.ServiceOption) *lab.Service {
			opts = append(opts, lab.IPv4Only(), lab.Local(node), lab.Annotated(sharingKey, "attic"))
			return l.Service("app", opts...)
		}
		holder := local(birch, lab.InNamespace("other"))
		holder.WaitReady()
		joiner := local(cedar, lab.Port(25))
		joiner.WaitCondition("NoLocalEndpoint: ", "from where other/app is served")
		holder.WaitCondition("Announced: ", "default/app has the Local policy")
		l.Client.Fetch(holder)
		joiner.SetEndpoints(lab.Ready(birch))
		l.Client.Fetch(joiner)
	})
	l.Story(t, "two sharers change to Local one after the other", func(t *testing.T) {
		var both []*lab.Service
		for i, name := range []string{"tcp", "udp"} {
			both = append(both, l.Service(name, lab.IPv4Only(), lab.Port(uint16(10*i+10)),
				lab.Annotated(sharingKey, "dns"), lab.Endpoints(lab.Ready(cedar))))
			both[i].WaitReady()
		}
		addr := both[0].Addresses()[0].String()
		for _, s := range both {
			s.Edit(func(s *corev1.Service) { s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal })
			// The controller has dealt with the edit once it has served a later Service.
			l.Service("after-"+s.Name, lab.IPv4Only()).Addresses()
		}
		for _, s := range both {
			if held := fmt.Sprint(s.Ingress()); held != "["+addr+"]" {
				t.Fatalf("Service %s had %s, and has %s", s.Name, addr, held)
			}
			l.Client.Fetch(s)
		}
	})
	l.Story(t, "no cluster IP is given out", func(t *testing.T) {
		api := l.Kubectl("get", "service", "kubernetes", "-o", "jsonpath={.spec.clusterIP}")
		l.ApplyPool("inside", "addresses: ["+api+"], autoAssign: false")
		l.WaitVerdict(lab.Pools, l.Namespace, "inside", api+" is the cluster IP of Service default/kubernetes")
		waitPending(t, l.Service("chooses", lab.IPv4Only(), lab.FromPool("inside")), "PoolExhausted", "cluster IP")
		waitPending(t, l.Service("pins", lab.IPv4Only(), lab.Pinned(api)), "ReservedAddress", "cluster IP")
	})
	l.Story(t, "a floating address stays withheld between nodes, and over a restart", func(*testing.T) {
		l.ApplyPool("floating", "addresses: [10.77.0.180-181], autoAssign: false")
		birch.Run("ip", "address", "add", "10.77.0.180/32", "dev", "eth0")
		l.Wait("the controller to store that", func() error {
			state := l.Kubectl("get", "configmap", "-n", l.Namespace, "fairlead-state", "-o", "jsonpath={.data.*}")
			if !strings.Contains(state, `"10.77.0.180":"birch"`) {
				return fmt.Errorf("it has %s", state)
			}
			return nil
		})
		l.Controller.Stop()
		birch.Run("ip", "address", "delete", "10.77.0.180/32", "dev", "eth0")
		l.Controller.Start()
		l.WaitVerdict(lab.Pools, l.Namespace, "floating", `10.77.0.180 is an address that node "birch" had`)
		l.WaitHolds(l.Service("beside", lab.IPv4Only(), lab.FromPool("floating")), "10.77.0.181")
	})
	l.Story(t, "a Service gets the pool address in its own externalIPs", func(*testing.T) {
		s := l.Service("external", lab.IPv4Only(), lab.With(func(s *corev1.Service) {
			s.Spec.ExternalIPs = []string{"10.77.0.224"}
		}))
		l.WaitHolds(s, "10.77.0.224")
		l.Client.Fetch(s)
	})
}
