package controller_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestEditsToAService(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy())
	l.Apply(lab.L2Advertisement("all", ""))
	l.ApplyPool("lan", "addresses: [10.77.0.200-229]")

	l.Story(t, "a quick run of new requests is not taken for another writer", func(t *testing.T) {
		s := l.Service("restless", lab.IPv4Only())
		for last := 210; last < 230; last++ {
			addr := fmt.Sprint("10.77.0.", last)
			s.Edit(func(s *corev1.Service) { s.Spec.LoadBalancerIP = addr })
			l.Wait("the address "+addr, func() error {
				status := s.Get().Status
				if len(status.Conditions) > 0 && status.Conditions[0].Reason == "StatusContested" {
					t.Fatalf("asked for %s, it says: %s", addr, status.Conditions[0].Message)
				}
				if held := status.LoadBalancer.Ingress; len(held) != 1 || held[0].IP != addr {
					return fmt.Errorf("it holds %v", held)
				}
				return nil
			})
		}
	})
	l.Story(t, "one that comes to require both families keeps its address, and is not Ready", func(*testing.T) {
		s := l.Service("growing", lab.IPv4Only(), lab.Pinned("10.77.0.205"))
		s.WaitReady()
		l.Kubectl("patch", "service", s.Name, "-p", `{"spec":{"ipFamilyPolicy":"RequireDualStack"}}`)
		s.WaitCondition("FamilyMissing: ", "needs an IPv6 address")
		l.Kubectl("wait", "service/"+s.Name, "--for=condition=fairlead.io/Ready=False")
		l.WaitHolds(s, "10.77.0.205")
		s.Delete()
	})
	l.Story(t, "kubectl replace leaves a stranded Service alone, whether or not the controller runs",
		func(t *testing.T) {
			l.ApplyPool("attic", "addresses: [10.77.0.180-184], autoAssign: false")
			s := l.Service("replaced", lab.IPv4Only(), lab.FromPool("attic"))
			s.WaitReady()
			l.ApplyPool("attic", "addresses: [10.77.0.185-189], autoAssign: false")
			s.WaitCondition("10.77.0.180 is stranded")
			replace := func() {
				l.Shell(`echo '{apiVersion: v1, kind: Service, metadata: {name: replaced, namespace: default,
  annotations: {metallb.io/address-pool: attic}}, spec: {type: LoadBalancer, ports: [{port: 80}]}}' |
sed '1i---' | kubectl replace -f -`)
			}
			mustKeep := func() {
				l.Kubectl("wait", "service/"+s.Name,
					`--for=jsonpath={.metadata.annotations.metallb\.io/ip-allocated-from-pool}=attic`)
				if held := fmt.Sprint(s.Ingress()); held != "[10.77.0.180]" {
					t.Fatalf("it holds %s", held)
				}
			}
			replace()
			mustKeep()
			l.Controller.Stop()
			replace()
			l.Controller.Start()
			mustKeep()
		})
	l.Story(t, "renumber-stranded moves both addresses when their pool loses a family", func(*testing.T) {
		l.ApplyPool("first", "addresses: [10.77.0.160-164, 'fd77::160/124'], serviceAllocation: {priority: 1}")
		l.ApplyPool("second", "addresses: [10.77.0.170-174, 'fd77::170/124'], serviceAllocation: {priority: 2}")
		l.Controller.Restart("--renumber-stranded")
		s := l.Service("both")
		l.WaitHolds(s, "10.77.0.160", "fd77::160")
		l.ApplyPool("first", "addresses: [10.77.0.160-164], serviceAllocation: {priority: 1}")
		l.WaitHolds(s, "10.77.0.170", "fd77::170")
	})
}
