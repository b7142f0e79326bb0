package lab

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// WidePool has room for 15,000 Services, on the subnet that Widen adds.
const WidePool = `apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: wide}
spec: {addresses: [10.77.65.0-10.77.126.255]}
`

// Widen puts the nodes on the subnet of WidePool as well.
func (l *Lab) Widen() {
	l.t.Helper()
	for _, node := range l.Nodes {
		node.IP("address add 10.77.64.%d/18 dev %s", node.number, node.Interface)
	}
}

// inFlight is how many requests a Batch makes at a time.
const inFlight = 16

// Batch is many IPv4 Services, each with one port and one ready endpoint.
type Batch struct {
	Size int

	lab    *Lab
	prefix string
}

const batchLabel = "batch"

// Batch creates Services of a type, named by a prefix and a number. Edits get each one's number and draft.
func (l *Lab) Batch(prefix string, kind corev1.ServiceType, size int, edits ...func(int, *corev1.Service)) *Batch {
	l.t.Helper()
	c := &Batch{Size: size, lab: l, prefix: prefix}
	endpoint := l.endpoint(Ready(nil), corev1.IPv4Protocol)
	endpoint.NodeName = &l.Nodes[0].Name
	c.each(func(ctx context.Context, i int) error {
		name := fmt.Sprint(prefix, i)
		service := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{batchLabel: prefix}},
			Spec: corev1.ServiceSpec{Type: kind, Selector: map[string]string{"app": name},
				Ports: []corev1.ServicePort{{Name: "http", Port: httpPort}}},
		}
		if kind == corev1.ServiceTypeLoadBalancer {
			service.Spec.AllocateLoadBalancerNodePorts = new(false)
		}
		for _, edit := range edits {
			edit(i, service)
		}
		_, err := l.Kube.CoreV1().Services(metav1.NamespaceDefault).Create(ctx, service, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		_, err = l.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Create(ctx, &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
			AddressType: discoveryv1.AddressTypeIPv4, Ports: backendPorts[:1],
			Endpoints: []discoveryv1.Endpoint{endpoint},
		}, metav1.CreateOptions{})
		return err
	})
	return c
}

func (b *Batch) each(request func(ctx context.Context, i int) error) {
	b.lab.t.Helper()
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(inFlight)
	for i := range b.Size {
		group.Go(func() error { return request(ctx, i) })
	}
	b.lab.must(group.Wait())
}

func (b *Batch) list() *corev1.ServiceList {
	b.lab.t.Helper()
	list, err := b.lab.Kube.CoreV1().Services(metav1.NamespaceDefault).List(context.Background(),
		metav1.ListOptions{LabelSelector: batchLabel + "=" + b.prefix})
	b.lab.must(err)
	return list
}

// TimeStatusWrites writes an address to each Service's status, by patches as the controller does, and then takes it
// off by replacing the status. It returns how long each took. No controller may be running.
func (b *Batch) TimeStatusWrites() (patching, replacing time.Duration) {
	b.lab.t.Helper()
	client := b.lab.Kube.CoreV1().Services(metav1.NamespaceDefault)
	services := make([]*corev1.Service, b.Size)
	began := time.Now()
	b.each(func(ctx context.Context, i int) (err error) {
		patch := []byte(`{"status":{"loadBalancer":{"ingress":[{"ip":"10.77.127.1"}]}}}`)
		services[i], err = client.Patch(ctx, fmt.Sprint(b.prefix, i), types.MergePatchType, patch,
			metav1.PatchOptions{}, "status")
		return err
	})
	patching = time.Since(began)
	b.each(func(ctx context.Context, i int) error {
		services[i].Status.LoadBalancer.Ingress = nil
		_, err := client.UpdateStatus(ctx, services[i], metav1.UpdateOptions{})
		return err
	})
	return patching, time.Since(began) - patching
}

// Progress follows a Batch's statuses.
type Progress struct {
	// Stop ends the watch before the story's end does.
	Stop func()

	batch *Batch

	mu        sync.Mutex
	addresses map[string]netip.Addr
	ready     map[string]bool
	// assignedAt and readyAt are when the count of each last rose.
	assignedAt, readyAt time.Time
	setbacks            int
}

// Follow watches the Batch until the story ends.
func (b *Batch) Follow() *Progress {
	l := b.lab
	l.t.Helper()
	p := &Progress{batch: b, addresses: map[string]netip.Addr{}, ready: map[string]bool{}}
	list := b.list()
	for i := range list.Items {
		p.note(&list.Items[i])
	}
	events, err := l.Kube.CoreV1().Services(metav1.NamespaceDefault).Watch(context.Background(),
		metav1.ListOptions{LabelSelector: batchLabel + "=" + b.prefix, ResourceVersion: list.ResourceVersion})
	l.must(err)
	p.Stop = l.untilStoryEnds(events.Stop)
	go func() {
		for event := range events.ResultChan() {
			if service, ok := event.Object.(*corev1.Service); ok {
				p.note(service)
			}
		}
	}()
	return p
}

func (p *Progress) note(service *corev1.Service) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil && p.addresses[service.Name] != addr {
			p.addresses[service.Name], p.assignedAt = addr, time.Now()
		}
	}
	switch ready := meta.IsStatusConditionTrue(service.Status.Conditions, v1alpha1.ReadyCondition); {
	case ready && !p.ready[service.Name]:
		p.ready[service.Name], p.readyAt = true, time.Now()
	case !ready && p.ready[service.Name]:
		delete(p.ready, service.Name)
		p.setbacks++
	}
}

// waitLimit grows with the Batch, and is enough for a load balancer that takes 50 ms over each Service.
func (b *Batch) waitLimit() time.Duration {
	return Patience + time.Duration(b.Size)*150*time.Millisecond
}

// Wait is Lab.Wait for something that happens once for each Service.
func (b *Batch) Wait(what string, count func() int) {
	b.lab.t.Helper()
	b.lab.WaitUpTo(b.waitLimit(), what, func() error {
		if done := count(); done < b.Size {
			return fmt.Errorf("only %d of %d", done, b.Size)
		}
		return nil
	})
}

// WaitAssigned waits until every Service has an address, and returns them, and when the last was given out.
func (p *Progress) WaitAssigned() (addresses []netip.Addr, last time.Time) {
	p.batch.lab.t.Helper()
	p.batch.Wait("Services to get addresses", func() int {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.addresses)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, addr := range p.addresses {
		addresses = append(addresses, addr)
	}
	return addresses, p.assignedAt
}

// WaitReady waits until every Service is Ready, and returns when the last became so.
func (p *Progress) WaitReady() (last time.Time) {
	p.batch.lab.t.Helper()
	p.batch.Wait("Services to be Ready", func() int {
		p.mu.Lock()
		defer p.mu.Unlock()
		last = p.readyAt
		return len(p.ready)
	})
	return last
}

// Setbacks counts the times that a Service has stopped being Ready.
func (p *Progress) Setbacks() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.setbacks
}
