package diagnose

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
)

var watchedLeases = coordinationv1.SchemeGroupVersion.WithResource("leases")

func leaseHeldBy(holder string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
		"metadata": map[string]any{"name": "leader", "namespace": "lb"},
		"spec":     map[string]any{"holderIdentity": holder, "leaseDurationSeconds": int64(10)},
	}}
}

func serverWithALease() *fake.FakeDynamicClient {
	lists := map[schema.GroupVersionResource]string{watchedLeases: "LeaseList"}
	return fake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), lists, leaseHeldBy("a"))
}

func TestOnlyNewsOfALeaseIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serverWithALease()
		var changes atomic.Int32
		go watchLeases(t.Context(), server.Resource(watchedLeases).Namespace("lb"), func() { changes.Add(1) })
		expect := func(what string, reported bool) {
			t.Helper()
			synctest.Wait()
			if got := changes.Swap(0); (got > 0) != reported {
				t.Errorf("%s is reported %d times", what, got)
			}
		}
		renew := func(holder string) {
			if err := server.Tracker().Update(watchedLeases, leaseHeldBy(holder), "lb"); err != nil {
				t.Fatal(err)
			}
		}
		expect("the start of the watch", true)
		for range 10 {
			time.Sleep(5 * time.Second)
			renew("a")
			expect("a timely renewal", false)
		}
		renew("b")
		expect("a new holder", true)
		time.Sleep(10*time.Second + lapseMargin)
		expect("a lapse", true)
		renew("b")
		expect("a renewal after a lapse", true)
		if requests := len(server.Actions()); requests != 2 {
			t.Errorf("it took %d requests, want one list and one watch", requests)
		}
	})
}

func TestUserWhoMayNotWatchPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serverWithALease()
		server.PrependWatchReactor("*", func(clienttesting.Action) (bool, watch.Interface, error) {
			return true, nil, apierrors.NewForbidden(watchedLeases.GroupResource(), "", errors.New("only list"))
		})
		var changes atomic.Int32
		go watcher{client: server.Resource(watchedLeases)}.run(t.Context(), func() { changes.Add(1) })
		for range 3 {
			time.Sleep(watchRetry)
			synctest.Wait()
			if changes.Swap(0) == 0 {
				t.Error("a second passed with no call for a new snapshot")
			}
		}
	})
}
