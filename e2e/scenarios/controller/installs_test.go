package controller_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func TestControllersWithoutSpeakers(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy(), lab.NoRoles())
	l.Controller.Start()

	l.Story(t, "a pool that the CNI announces makes Ready Services, and status and doctor pass", func(t *testing.T) {
		sample, err := os.ReadFile(lab.Path("internal/config/testdata/configs/allocation-only-no-speakers.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		l.Apply(string(sample) + podOn("shop", "birch") + "ports: [{port: 80}]\n")
		waitNamed(l, "shop", "10.77.8.1", "Allocated")
		l.WaitPrints("fairlead status && fairlead doctor && fairlead explain shop", 0,
			`^routed .* allocation only`, `^Healthy\.$`, `^No findings\.$`)
	})
	l.Story(t, "with --allocation-only a pool needs no annotation", func(*testing.T) {
		l.ApplyPool("plain", "addresses: [10.77.9.0/24], autoAssign: false")
		s := l.Service("plain", lab.IPv4Only(), lab.FromPool("plain"))
		s.WaitCondition("NoAdvertisement")
		l.Controller.Restart("--allocation-only")
		s.WaitReady()
		l.WaitVerdict(lab.Pools, l.Namespace, "plain", "True Valid")
		l.Controller.Restart()
	})
	l.Story(t, "two installs leave each other's pools alone", func(*testing.T) { testTwoInstalls(l) })
}

func testTwoInstalls(l *lab.Lab) {
	const namespace, class = "second", "example.com/second"
	l.Shell("fairlead manifests --namespace " + namespace + " | kubectl apply -f -")
	// The lab's controllers share one ServiceAccount.
	l.Kubectl("create", "rolebinding", "lab", "-n", namespace, "--role=controller",
		"--serviceaccount="+l.Namespace+":controller")
	second := l.AddController("second")
	second.Start("--namespace="+namespace, "--lb-class="+class)
	second.WaitReady()
	l.Apply(strings.Replace(lab.AddressPool("theirs", "addresses: ['fd77:8::/120']"),
		"name: theirs", "name: theirs, namespace: "+namespace, 1))
	ofClass := lab.With(func(s *corev1.Service) { s.Spec.LoadBalancerClass = new(class) })
	l.WaitHolds(l.Service("theirs", lab.IPv6Only(), ofClass), "fd77:8::")
	l.WaitVerdict(lab.Pools, namespace, "theirs", "True")

	// Each install lacks the family that only the other's pools have.
	l.Service("six", lab.IPv6Only()).WaitCondition("WrongFamily: ")
	l.Service("four", lab.IPv4Only(), ofClass).WaitCondition("WrongFamily: ")
	l.Holds(4*time.Second, "no advice to move a pool", func() error {
		if said := l.Kubectl("get", "events,ipaddresspools", "-A", "-o", "yaml"); strings.Contains(said,
			"move it there") {
			return fmt.Errorf("the cluster has:\n%s", said)
		}
		return nil
	})
}
