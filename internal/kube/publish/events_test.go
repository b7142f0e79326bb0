package publish

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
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
		events := NewEvents(mirror.ForController(inspector.In("home"), view.Class{}), "", func() bool { return false })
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

func TestARushLeavesOutOnlyNormalEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written []string
		server := eventSink(func(e *corev1.Event) { written = append(written, e.InvolvedObject.Name) })
		inspector, err := kube.NewInspector(&rest.Config{
			WrapTransport: func(http.RoundTripper) http.RoundTripper { return server },
		})
		if err != nil {
			t.Fatal(err)
		}
		events := NewEvents(mirror.ForController(inspector.In("home"), view.Class{}), "", func() bool { return false })
		about := func(name string) corev1.ObjectReference {
			return ServiceRef(&view.Service{Key: view.Key{Namespace: "home", Name: name}})
		}
		for i := range 10 * rushSize {
			events.Normal(about(fmt.Sprint("web", i)), reason.Why{Reason: "IPAllocated"})
		}
		events.Warning(about("stuck"), reason.Why{Reason: "AllocationFailed"})
		go events.Run(t.Context())
		time.Sleep(rushEnd)
		events.Normal(about("lone"), reason.Why{Reason: "IPAllocated"})
		time.Sleep(time.Minute)
		if synctest.Wait(); !slices.Equal(written, []string{"stuck", "lone"}) {
			t.Errorf("Events were written on %v", written)
		}
	})
}

// eventSink is an API server that takes Events.
type eventSink func(*corev1.Event)

func (take eventSink) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return nil, err
	}
	var event corev1.Event
	noTypes := runtime.NewScheme()
	if _, _, err := protobuf.NewSerializer(noTypes, noTypes).Decode(body, nil, &event); err != nil {
		return nil, err
	}
	take(&event)
	return &http.Response{
		StatusCode: http.StatusCreated, Header: http.Header{"Content-Type": {request.Header.Get("Content-Type")}},
		Body: io.NopCloser(bytes.NewReader(body)),
	}, nil
}
