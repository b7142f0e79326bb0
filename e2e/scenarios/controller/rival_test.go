package controller_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func waitNoCondition(l *lab.Lab, s *lab.Service) {
	l.Wait("the condition to go", func() error {
		if c := meta.FindStatusCondition(s.Get().Status.Conditions, v1alpha1.ReadyCondition); c != nil {
			return fmt.Errorf("it says %s", c.Message)
		}
		return nil
	})
}

// testRivals needs a pool with 10.77.0.229 and one more address free, and leaves the controller serving another
// class.
func testRivals(t *testing.T, l *lab.Lab) {
	fought := l.Service("fought", lab.IPv4Only(), lab.Pinned("10.77.0.229"))
	l.Story(t, "the controller backs off from another writer, names it, and comes back", func(t *testing.T) {
		for range 3 {
			l.WaitHolds(fought, "10.77.0.229")
			since := waitControllerIdle(l)
			l.OverwriteIngress(fought, `[{"ip":"10.77.0.11"},{"ip":"10.77.0.12"}]`)
			l.Wait("the controller to answer", func() error {
				if len(controllerWrites(l, since)) == 0 {
					return fmt.Errorf("the Service has %v", fought.Ingress())
				}
				return nil
			})
		}
		fought.WaitCondition("StatusContested", `"k3s"`, "backed off")
		if got := fmt.Sprint(fought.Ingress()); got != "[10.77.0.11 10.77.0.12]" {
			t.Errorf("it has %s, so the controller has not backed off", got)
		}
		fought.WaitEvent("StatusContested", `"k3s"`, "--disable=servicelb")
		fought.WaitEvent("nolbIPsIPFamily")
		l.WaitHolds(fought, "10.77.0.229")
	})
	l.Story(t, "an address that another writer put there is kept, and its writer is named", func(*testing.T) {
		taken := l.Service("taken", lab.IPv4Only())
		taken.Addresses()
		l.OverwriteIngress(taken, `[{"ip":"10.77.0.11"}]`)
		taken.WaitEvent("StatusContested", `"k3s" put 10.77.0.11`)
	})
	l.Story(t, "a Service of another class loses our condition, and keeps another install's", func(*testing.T) {
		class := func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("example.com/other") }
		theirs := l.Service("theirs", lab.IPv4Only(), lab.With(class))
		l.Kubectl("patch", "service", theirs.Name, "--subresource=status",
			"--field-manager=fairlead-controller.other", "-p",
			`{"status":{"conditions":[{"type":"fairlead.io/Ready","status":"True","reason":"Announced",`+
				`"message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
		before := fought.Ingress()
		l.Controller.Restart("--lb-class=example.com/lan")
		waitNoCondition(l, fought)
		l.Holds(time.Second, "the rest to stay", func() error {
			if len(theirs.Get().Status.Conditions) != 1 || !slices.Equal(fought.Ingress(), before) {
				return fmt.Errorf("the statuses are %v and %v", theirs.Get().Status, fought.Get().Status)
			}
			return nil
		})
	})
}
