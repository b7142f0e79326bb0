package controller_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
	"github.com/fairlead-lb/fairlead/internal/history"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// waitEntry waits until the merged history has an entry of a kind on a Service that passes a test.
func waitEntry(l *lab.Lab, s *lab.Service, kind string, wanted func(history.Entry) bool) (found history.Entry) {
	l.Wait(fmt.Sprintf("a %s of %s in the history", kind, s.Name), func() error {
		objects, err := lab.List[v1alpha1.History](l, kube.Histories, "")
		entries := history.Merge(objects, time.Now(), func(view.Key) bool { return true })
		i := slices.IndexFunc(entries, func(e history.Entry) bool {
			return e.Key().Name == s.Name && e.Kind == kind && wanted(e)
		})
		if i < 0 {
			return fmt.Errorf("it has %+v: %w", entries, err)
		}
		found = entries[i]
		return nil
	})
	return found
}

func TestWhatHappenedIsKept(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(3))
	l.Apply(lab.L2Advertisement("all", ""))
	l.ApplyPool("lan", "addresses: [10.77.0.200-229]")
	web := l.Service("web", lab.IPv4Only())
	web.WaitReady()

	l.Story(t, "a change of address", func(t *testing.T) {
		web.Edit(func(s *corev1.Service) { s.Spec.LoadBalancerIP = "10.77.0.210" })
		e := waitEntry(l, web, history.AddressChange, func(history.Entry) bool { return true })
		if e.From != "10.77.0.200" || e.To != "10.77.0.210" || e.Reason != "NewRequest" {
			t.Errorf("the entry is %+v", e)
		}
		l.Client.Fetch(web)
	})
	l.Story(t, "an outage with no controller, which the next one tells of", func(t *testing.T) {
		l.Controller.Kill()
		web.SetEndpoints()
		waitEntry(l, web, history.Outage, func(e history.Entry) bool {
			return e.Reason == "NoEndpoints" && e.Ongoing && e.DarkSeconds > 5
		})
		web.SetEndpoints(lab.Ready(nil))
		outage := waitEntry(l, web, history.Outage, func(e history.Entry) bool {
			return !e.Ongoing && e.DarkSeconds > 5
		})
		l.Controller.Start()
		web.WaitEvent("Outage", "was dark for", "NoEndpoints")
		ready := web.WaitCondition("Announced: ", "last outage: ")
		if ready.LastTransitionTime.Time.Before(outage.End().Add(-4 * time.Second)) {
			t.Errorf("the outage was %+v, and the condition is %+v", outage, ready)
		}
		scrape, err := l.Controller.Scrape()
		const label = `{service="default/web"}`
		if err != nil || scrape["fairlead_service_ready"+label] != 1 ||
			scrape["fairlead_service_dark_seconds_total"+label] < 5 {
			t.Errorf("the metrics are %v: %v", scrape.Matching("fairlead_service_"), err)
		}
	})
	l.Story(t, "a node dies with no controller and no API server", func(t *testing.T) {
		dying := l.Owner(web)
		lonely := l.Service("lonely", lab.IPv4Only(), lab.Endpoints(lab.Ready(dying)))
		lonely.WaitReady()
		l.Client.Fetch(lonely)
		l.WaitWatched(dying.NIC)
		l.Controller.Kill()
		l.API.Stop()
		dying.PowerOff()
		heir := l.WaitOwner(web, dying.Others()...)
		l.API.Start()
		e := waitEntry(l, web, history.Move, func(e history.Entry) bool { return e.From == dying.Name })
		if e.To != heir.Name || e.Reason != "OwnerUnreachable" || e.DarkSeconds <= 0 ||
			netip.MustParseAddr(e.Addresses[0]) != web.Addresses()[0] {
			t.Errorf("the entry is %+v", e)
		}
		outage := waitEntry(l, lonely, history.Outage, func(e history.Entry) bool {
			return e.Reason == "PodsOnDeadNode"
		})
		if outage.Time.Sub(e.Time).Abs() > 5*time.Second {
			t.Errorf("the node died at %s, and the outage is %+v", e.Time, outage)
		}
		l.Controller.Start()
		lonely.WaitCondition("PodsOnDeadNode: ", dying.Name)
		// A shorter outage gets no Event.
		waitEntry(l, lonely, history.Outage, func(e history.Entry) bool { return e.DarkSeconds > 6 })
		lonely.SetEndpoints(lab.Ready(heir))
		lonely.WaitEvent("Outage", "was dark for", "PodsOnDeadNode")

		heir.Speaker.Restart()
		l.Kubectl("delete", "node", heir.Name)
		waitEntry(l, web, history.Move, func(kept history.Entry) bool { return kept.Time.Equal(e.Time) })
	})
	l.Story(t, "the histories of departed nodes are bounded", func(*testing.T) {
		var objects string
		for i := range 20 {
			objects += fmt.Sprintf("---\n{apiVersion: fairlead.io/v1alpha1, kind: History, "+
				"metadata: {name: speaker-gone-%d}, node: gone-%[1]d}\n", i)
		}
		l.Apply(objects)
		l.Wait("some to go", func() error {
			objects, err := lab.List[v1alpha1.History](l, kube.Histories, "")
			departed := slices.DeleteFunc(objects, func(h v1alpha1.History) bool { return len(h.Entries) > 0 })
			if len(departed) != 15 {
				return fmt.Errorf("%d are left beside the deleted node's: %w", len(departed), err)
			}
			return nil
		})
	})
}
