package diagnose

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

const (
	// watchRetry is the wait after a watch has ended or failed. A user who may list but not watch polls at this pace.
	watchRetry = time.Second
	// forbiddenRetry is the wait after a list that the user may not make.
	forbiddenRetry = 30 * time.Second
	// lapseMargin is how long after its time a snapshot is sure to count a Lease as run out.
	lapseMargin = 4 * time.Second
)

// Watch calls changed whenever a new snapshot could give another Status than this one, until the context ends.
// It leaves out Secrets, which few users may watch: the controller reports a change of one on its BGPPeer.
func (s *Snapshot) Watch(ctx context.Context, changed func()) {
	var watches sync.WaitGroup
	defer watches.Wait()
	start := func(resource schema.GroupVersionResource, namespace, selector string) {
		w := watcher{client: s.api.Dynamic().Resource(resource).Namespace(namespace), selector: selector}
		watches.Go(func() { w.run(ctx, changed) })
	}
	for _, name := range []string{"services", "nodes", "namespaces"} {
		start(corev1.SchemeGroupVersion.WithResource(name), metav1.NamespaceAll, "")
	}
	for _, name := range []string{
		"ipaddresspools", "l2advertisements", "bgpadvertisements", "bgppeers", "bfdprofiles", "communities",
	} {
		start(v1beta1.GroupVersion.WithResource(name), metav1.NamespaceAll, "")
	}
	start(discoveryv1.SchemeGroupVersion.WithResource("endpointslices"), metav1.NamespaceAll, "")
	start(deployments, metav1.NamespaceAll, install.Selector)
	start(daemonSets, metav1.NamespaceAll, install.Selector)
	start(corev1.SchemeGroupVersion.WithResource("configmaps"), s.Namespace, "")
	for _, resource := range []schema.GroupVersionResource{kube.Speakers, kube.L2Statuses, kube.BGPStatuses} {
		start(resource, s.Namespace, "")
	}
	leases := s.api.Dynamic().Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(s.Namespace)
	watchLeases(ctx, leases, changed)
}

// watcher follows one resource, and keeps none of its objects.
type watcher struct {
	client   dynamic.ResourceInterface
	selector string
	// matters, if set, sees every object, and says whether its change is worth reporting.
	matters func(*unstructured.Unstructured) bool
}

// run also calls changed when a watch begins or ends, since changes before and after it are not seen.
func (w watcher) run(ctx context.Context, changed func()) {
	for delay := time.Duration(0); kube.Sleep(ctx, delay); {
		delay = watchRetry
		switch version, err := w.list(ctx); {
		case apierrors.IsForbidden(err):
			delay = forbiddenRetry
		case err == nil:
			changed()
			w.follow(ctx, version, changed)
			changed()
		}
	}
}

// list returns the resourceVersion to watch from, for which one object is enough.
func (w watcher) list(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	options := metav1.ListOptions{LabelSelector: w.selector}
	if w.matters == nil {
		options.Limit = 1
	}
	list, err := w.client.List(ctx, options)
	if err != nil {
		return "", err
	}
	for i := 0; w.matters != nil && i < len(list.Items); i++ {
		w.matters(&list.Items[i])
	}
	return list.GetResourceVersion(), nil
}

func (w watcher) follow(ctx context.Context, version string, changed func()) {
	events, err := w.client.Watch(ctx, metav1.ListOptions{LabelSelector: w.selector, ResourceVersion: version})
	if err != nil {
		return
	}
	defer events.Stop()
	defer context.AfterFunc(ctx, events.Stop)()
	for event := range events.ResultChan() {
		object, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject || event.Type == watch.Error {
			return
		}
		if w.matters == nil || w.matters(object) || event.Type == watch.Deleted {
			changed()
		}
	}
}

// watchLeases ignores timely renewals, which never stop, and reports the lack of one, which has no event.
func watchLeases(ctx context.Context, client dynamic.ResourceInterface, changed func()) {
	type seenLease struct {
		content string
		lapse   *time.Timer
	}
	seen := map[string]seenLease{}
	watcher{client: client, matters: func(lease *unstructured.Unstructured) bool {
		holder, _, _ := unstructured.NestedString(lease.Object, "spec", "holderIdentity")
		seconds, _, _ := unstructured.NestedInt64(lease.Object, "spec", "leaseDurationSeconds")
		before, known := seen[lease.GetName()]
		now := seenLease{
			content: fmt.Sprint(holder, lease.GetAnnotations()),
			lapse:   time.AfterFunc(time.Duration(seconds)*time.Second+lapseMargin, changed),
		}
		seen[lease.GetName()] = now
		timely := known && before.lapse.Stop()
		return !timely || now.content != before.content
	}}.run(ctx, changed)
	for _, lease := range seen {
		lease.lapse.Stop()
	}
}
