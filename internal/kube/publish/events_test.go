package publish

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestEventsAreLimitedForEachObjectAndReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inspector, err := kube.NewInspector(&rest.Config{})
		if err != nil {
			t.Fatal(err)
		}
		events := NewEvents(mirror.ForController(inspector.In("home"), ""), "", func() bool { return false })
		ended, end := context.WithCancel(t.Context())
		end()
		defer events.Run(ended)
		flood := func(service string, cause reason.Reason, want int) {
			t.Helper()
			before := events.Depth()
			for i := range 100 {
				why := reason.Why{Reason: cause, Detail: fmt.Sprint(before, " ", i)}
				events.Warning(ServiceRef(&view.Service{Key: view.Key{Name: service}}), why)
			}
			if got := events.Depth() - before; got != want {
				t.Errorf("%d %s Events on %s are queued, want %d", got, cause, service, want)
			}
		}
		flood("web", "Flapping", eventBurst)
		flood("web", "Flapping", 0)
		flood("web", "Other", eventBurst)
		flood("shop", "Flapping", eventBurst)
		time.Sleep(11 * time.Minute)
		flood("web", "Flapping", 2)
	})
}
