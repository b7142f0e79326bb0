package mirror

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unique"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// serviceMirror is the part of a Mirror that is kept by Service.
type serviceMirror struct {
	services    map[view.Key]*serviceEntry
	slices      byService[sliceView]
	l2Statuses  byService[view.L2Status]
	bgpStatuses byService[view.BGPStatus]
	namespaces  map[view.Key]*map[string]string
}

type serviceEntry struct {
	// ours is nil for a Service that Fairlead does not serve.
	ours *view.Service
	// record is nil in a speaker's mirror.
	record *view.ServiceRecord
}

// sliceView is kept for every Service, since any may become ours, and so is small.
type sliceView struct {
	service view.Key
	best    view.Health
	nodes   []nodeHealth
}

type nodeHealth struct {
	node   unique.Handle[string]
	health view.Health
}

// byService indexes the views of objects that belong to Services.
type byService[V any] map[view.Key][]*V

// track returns a feed's callback, which keeps the index and tells of each Service concerned.
func (index byService[V]) track(serviceOf func(*V) view.Key, touch func(view.Key)) func(view.Key, *V, *V) {
	return func(_ view.Key, old, now *V) {
		if old != nil {
			key := serviceOf(old)
			if index[key] = slices.DeleteFunc(index[key], func(v *V) bool { return v == old }); len(index[key]) == 0 {
				delete(index, key)
			}
			touch(key)
		}
		if now != nil {
			key := serviceOf(now)
			index[key] = append(index[key], now)
			touch(key)
		}
	}
}

func (index byService[V]) sorted(key view.Key, name func(V) string) []V {
	var views []V
	for _, v := range index[key] {
		views = append(views, *v)
	}
	slices.SortFunc(views, func(a, b V) int { return cmp.Compare(name(a), name(b)) })
	return views
}

func (m *Mirror) watchServices() {
	c := m.client
	m.slices, m.l2Statuses, m.bgpStatuses = byService[sliceView]{}, byService[view.L2Status]{}, byService[view.BGPStatus]{}
	m.services = addFeed(m, sourceOf("services", "", c.Builtin.Services("")), m.serviceEntry,
		func(key view.Key, old, now *serviceEntry) {
			m.surges.serviceChanged(old, now)
			m.touchService(key)
		}).items

	// A headless Service cannot be a LoadBalancer.
	selector := discoveryv1.LabelServiceName + ",!" + corev1.IsHeadlessService
	addFeed(m, sourceOf("endpointslices.discovery.k8s.io", selector, c.Builtin.EndpointSlices("")), viewSlice,
		m.slices.track(func(s *sliceView) view.Key { return s.service }, func(key view.Key) {
			if m.services[key] != nil {
				m.touchService(key)
			}
		}))
	reported := func(key view.Key) {
		if m.unlisted == 0 {
			m.surges.reports.note(time.Now())
		}
		m.touchService(key)
	}
	addFeed(m, custom(c, kube.L2Statuses, c.Namespace), decoded(viewL2Status),
		m.l2Statuses.track(func(s *view.L2Status) view.Key { return s.Service }, reported))
	// There is one of these for each Service and node, and a speaker has no use for the others'.
	advertised := custom(c, kube.BGPStatuses, c.Namespace)
	if !m.forController {
		advertised.selector = v1beta1.NodeLabel + "=" + kube.NamePrefix(m.node)
	}
	addFeed(m, advertised, decoded(viewBGPStatus),
		m.bgpStatuses.track(func(s *view.BGPStatus) view.Key { return s.Service }, reported))

	if m.forController {
		m.namespaces = addFeed(m, sourceOf("namespaces", "", c.Builtin.Namespaces()),
			func(ns *corev1.Namespace) *map[string]string { return new(ns.Labels) },
			func(key view.Key, _, _ *map[string]string) {
				m.dirty.namespaces[key.Name] = struct{}{}
				m.signal()
			}).items
	}
}

func custom(c *kube.Client, resource schema.GroupVersionResource, namespace string) source {
	return sourceOf(resource.GroupResource().String(), "", c.Dynamic.Resource(resource).Namespace(namespace))
}

// decoded adapts a view function to the dynamic client. An object that does not decode is left out, alone.
func decoded[T, V any](toView func(*T) *V) func(*unstructured.Unstructured) *V {
	return func(raw *unstructured.Unstructured) *V {
		raw.SetManagedFields(nil)
		var object T
		if runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &object) != nil {
			return nil
		}
		return toView(&object)
	}
}

// Service returns a Service that Fairlead serves, or nil.
func (m *Mirror) Service(key view.Key) *view.Service {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry := m.services[key]; entry != nil {
		return entry.ours
	}
	return nil
}

// Endpoints sums up a Service's EndpointSlices.
func (m *Mirror) Endpoints(key view.Key) view.Endpoints {
	m.mu.Lock()
	defer m.mu.Unlock()
	var sum view.Endpoints
	if entry := m.services[key]; entry != nil && entry.ours != nil && entry.ours.Local {
		sum.ByNode = map[string]view.Health{}
	}
	for _, part := range m.slices[key] {
		sum.Best = max(sum.Best, part.best)
		for i := 0; sum.ByNode != nil && i < len(part.nodes); i++ {
			node := part.nodes[i].node.Value()
			sum.ByNode[node] = max(sum.ByNode[node], part.nodes[i].health)
		}
	}
	return sum
}

// L2Statuses returns the ServiceL2Status objects of a Service, by name.
func (m *Mirror) L2Statuses(key view.Key) []view.L2Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.l2Statuses.sorted(key, func(s view.L2Status) string { return s.Name })
}

// BGPStatuses returns the ServiceBGPStatus objects of a Service, by name. A speaker's mirror has only its own.
func (m *Mirror) BGPStatuses(key view.Key) []view.BGPStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bgpStatuses.sorted(key, func(s view.BGPStatus) string { return s.Name })
}

// Reported returns the Services, existing or not, that some status object names.
func (m *Mirror) Reported() []view.Key {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(m.l2Statuses)), maps.Keys(m.bgpStatuses))
}

// NamespaceLabels returns a Namespace's labels, and whether the controller's mirror has seen it yet.
func (m *Mirror) NamespaceLabels(name string) (map[string]string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if labels := m.namespaces[view.Key{Name: name}]; labels != nil {
		return *labels, true
	}
	return nil, false
}

func (m *Mirror) serviceEntry(service *corev1.Service) *serviceEntry {
	var entry serviceEntry
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(service.Spec.LoadBalancerClass, "") == m.lbClass {
		entry.ours = viewService(service)
	}
	if m.forController {
		entry.record = m.recordService(service, entry.ours)
	}
	if entry == (serviceEntry{}) {
		return nil
	}
	return &entry
}

func viewService(service *corev1.Service) *view.Service {
	v := &view.Service{
		Key:     keyOf(service),
		UID:     string(service.UID),
		Created: service.CreationTimestamp.Time,
		Labels:  service.Labels,
		Local:   service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
	}
	provisional := view.ParseAddresses(strings.Split(service.Annotations[v1alpha1.ProvisionalAnnotation], ","))
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addr, err := netip.ParseAddr(ingress.IP)
		if err != nil || slices.Contains(v.Addresses, addr) {
			continue
		}
		v.Addresses = append(v.Addresses, addr)
		if slices.Contains(provisional, addr) {
			v.Provisional = append(v.Provisional, addr)
		}
	}
	return v
}

func viewSlice(slice *discoveryv1.EndpointSlice) *sliceView {
	v := &sliceView{service: view.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}}
	byNode := map[string]view.Health{}
	for _, endpoint := range slice.Endpoints {
		health := healthOf(endpoint)
		v.best = max(v.best, health)
		if node := ptr.Deref(endpoint.NodeName, ""); node != "" && health > byNode[node] {
			byNode[node] = health
		}
	}
	if v.best == view.NoEndpoint {
		return nil
	}
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		v.nodes = append(v.nodes, nodeHealth{unique.Make(node), byNode[node]})
	}
	return v
}

func healthOf(endpoint discoveryv1.Endpoint) view.Health {
	conditions := endpoint.Conditions
	switch {
	case len(endpoint.Addresses) == 0:
		return view.NoEndpoint
	case ptr.Deref(conditions.Ready, true):
		return view.Ready
	// kube-proxy takes a terminating endpoint to be serving unless it says otherwise.
	case ptr.Deref(conditions.Serving, ptr.Deref(conditions.Terminating, false)):
		return view.Terminating
	}
	return view.NoEndpoint
}

func announcedService(a v1beta1.Announcement) view.Key {
	return view.Key{Namespace: a.ServiceNamespace, Name: a.ServiceName}
}

func viewL2Status(object *v1beta1.ServiceL2Status) *view.L2Status {
	v := &view.L2Status{
		Name:      object.Name,
		UID:       string(object.UID),
		Service:   announcedService(object.Status.Announcement),
		Node:      object.Status.Node,
		Created:   object.CreationTimestamp.Time,
		Addresses: view.ParseAddresses(object.Status.Addresses),
	}
	for _, link := range object.Status.Interfaces {
		v.Interfaces = append(v.Interfaces, link.Name)
	}
	return v
}

func viewBGPStatus(object *v1beta1.ServiceBGPStatus) *view.BGPStatus {
	status := object.Status
	return &view.BGPStatus{Name: object.Name, Service: announcedService(status.Announcement), Node: status.Node, Peers: status.Peers}
}
