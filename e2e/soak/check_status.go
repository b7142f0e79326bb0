package soak

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// statusCheck watches the API. It sees each version of each Service, in order, unless the API server restarts.
type statusCheck struct {
	client  coreclient.ServiceInterface
	journal *journal

	mu       sync.Mutex // held while run changes services, and while others read it
	services map[string]*corev1.Service
}

func newStatusCheck(kube kubernetes.Interface, j *journal) *statusCheck {
	return &statusCheck{client: kube.CoreV1().Services(metav1.NamespaceDefault), journal: j}
}

func (c *statusCheck) run(ctx context.Context) {
	for sleep(ctx, 200*time.Millisecond) {
		list, err := c.client.List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		c.mu.Lock()
		before := c.services
		c.services = map[string]*corev1.Service{}
		for i := range list.Items {
			service := &list.Items[i]
			old := before[service.Name]
			// What the missed versions asked for is not known.
			if old != nil && old.Annotations[askedAnnotation] != service.Annotations[askedAnnotation] {
				old = nil
			}
			c.see(old, service)
		}
		c.mu.Unlock()
		c.follow(ctx, list.ResourceVersion)
	}
}

func (c *statusCheck) follow(ctx context.Context, version string) {
	events, err := c.client.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		service, ok := event.Object.(*corev1.Service)
		if !ok {
			return
		}
		c.mu.Lock()
		if event.Type == watch.Deleted {
			delete(c.services, service.Name)
		} else {
			c.see(c.services[service.Name], service)
		}
		c.mu.Unlock()
	}
}

// all returns the Services as they were last seen.
func (c *statusCheck) all() []*corev1.Service {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.services))
}

func (c *statusCheck) see(old, now *corev1.Service) {
	if old == nil || old.UID != now.UID {
		old = &corev1.Service{}
	}
	if !slices.Equal(lab.IngressOf(old), lab.IngressOf(now)) {
		c.journal.note("status: %s holds %v", now.Name, lab.IngressOf(now))
	}
	if err := checkChange(old, now, c.services); err != nil {
		c.journal.violate(err)
	}
	c.services[now.Name] = now
}

// checkChange judges a Service's new version by its last, and by the other Services.
func checkChange(old, now *corev1.Service, all map[string]*corev1.Service) error {
	for _, addr := range lab.IngressOf(old) {
		if !slices.Contains(lab.IngressOf(now), addr) && slices.Contains(wanted(now), addr) {
			return fmt.Errorf("%s lost %s unasked, and holds %v", now.Name, addr, lab.IngressOf(now))
		}
	}
	for _, addr := range lab.IngressOf(now) {
		for name, other := range all {
			if name != now.Name && slices.Contains(lab.IngressOf(other), addr) && !mayShare(now, other) {
				return fmt.Errorf("%s and %s both hold %s", name, now.Name, addr)
			}
		}
	}
	return nil
}
