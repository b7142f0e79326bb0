package soak

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// statusCheck watches the API. It sees each version of each Service, in order, unless the API server restarts.
type statusCheck struct {
	client   coreclient.ServiceInterface
	journal  *journal
	services map[string]*corev1.Service
}

func newStatusCheck(kube kubernetes.Interface, j *journal) *statusCheck {
	return &statusCheck{client: kube.CoreV1().Services(metav1.NamespaceDefault), journal: j}
}

func (h *statusCheck) run(ctx context.Context) {
	for sleep(ctx, 200*time.Millisecond) {
		list, err := h.client.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		before := h.services
		h.services = map[string]*corev1.Service{}
		for i := range list.Items {
			service := &list.Items[i]
			old := before[service.Name]
			// What the missed versions asked for is not known.
			if old != nil && old.Annotations[askedAnnotation] != service.Annotations[askedAnnotation] {
				old = nil
			}
			h.see(old, service)
		}
		h.follow(ctx, list.ResourceVersion)
	}
}

func (h *statusCheck) follow(ctx context.Context, version string) {
	events, err := h.client.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		switch service, ok := event.Object.(*corev1.Service); {
		case !ok:
			return
		case event.Type == watch.Deleted:
			delete(h.services, service.Name)
		default:
			h.see(h.services[service.Name], service)
		}
	}
}

func (h *statusCheck) see(old, now *corev1.Service) {
	if old == nil || old.UID != now.UID {
		old = &corev1.Service{}
	}
	if !slices.Equal(held(old), held(now)) {
		h.journal.note("status: %s holds %v", now.Name, held(now))
	}
	if err := checkChange(old, now, h.services); err != nil {
		h.journal.violate(err)
	}
	h.services[now.Name] = now
}

// checkChange judges a Service's new version by its last, and by the other Services.
func checkChange(old, now *corev1.Service, all map[string]*corev1.Service) error {
	for _, addr := range held(old) {
		if !slices.Contains(held(now), addr) && slices.Contains(wanted(now), addr) {
			return fmt.Errorf("%s lost %s unasked, and holds %v", now.Name, addr, held(now))
		}
	}
	for _, addr := range held(now) {
		for name, other := range all {
			if name != now.Name && slices.Contains(held(other), addr) && !mayShare(now, other) {
				return fmt.Errorf("%s and %s both hold %s", name, now.Name, addr)
			}
		}
	}
	return nil
}
