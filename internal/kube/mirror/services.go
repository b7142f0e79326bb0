package mirror

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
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
	namespaces  map[view.Key]*namespaceView
}

type namespaceView struct {
	uid    string
	labels map[string]string
}

type serviceEntry struct {
	// ours is nil for a Service that Fairlead does not serve.
	ours *view.Service
	// record is nil in a speaker's mirror.
	record *view.ServiceRecord
	// clusterIPs are kept in the controller's mirror, for a Service of any type.
	clusterIPs []netip.Addr
}

// byService indexes the views of objects that belong to Services.
type byService[V any] map[view.Key][]*V

// track returns a store's callback, which keeps the index and tells of each Service concerned.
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
	m.slices = byService[sliceView]{}
	m.l2Statuses, m.bgpStatuses = byService[view.L2Status]{}, byService[view.BGPStatus]{}
	m.services = addStore(m, sourceOf("services", "", c.Builtin.Services("")), m.serviceEntry,
		func(key view.Key, old, now *serviceEntry) {
			m.backlog.serviceChanged(old, now)
			m.touchService(key)
		}).items

	// A headless Service cannot be a LoadBalancer.
	selector := discoveryv1.LabelServiceName + ",!" + corev1.IsHeadlessService
	addStore(m, sourceOf("endpointslices.discovery.k8s.io", selector, c.Builtin.EndpointSlices("")), viewSlice,
		m.slices.track(func(s *sliceView) view.Key { return s.service }, func(key view.Key) {
			if entry := m.services[key]; entry != nil && entry.ours != nil {
				m.touchEndpoints(key)
			}
		}))
	reported := func(key view.Key) {
		if len(m.unlisted) == 0 {
			m.backlog.reports.note(time.Now())
		}
		m.touchService(key)
	}
	addStore(m, custom(c, kube.L2Statuses, c.Namespace), decoded(viewL2Status),
		m.l2Statuses.track(func(s *view.L2Status) view.Key { return s.Service }, reported))
	// There is one of these for each Service and node, and a speaker has no use for the others'.
	advertised := custom(c, kube.BGPStatuses, c.Namespace)
	if !m.forController {
		advertised.labels = v1beta1.NodeLabel + "=" + kube.NamePrefix(m.node)
	}
	addStore(m, advertised, decoded(viewBGPStatus),
		m.bgpStatuses.track(func(s *view.BGPStatus) view.Key { return s.Service }, reported))

	if m.forController {
		m.namespaces = addStore(m, sourceOf("namespaces", "", c.Builtin.Namespaces()),
			func(ns *corev1.Namespace) *namespaceView { return &namespaceView{string(ns.UID), ns.Labels} },
			func(key view.Key, _, _ *namespaceView) {
				m.dirty.namespaces[key.Name] = struct{}{}
				m.signal()
			}).items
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

// ClusterIPs returns those of a Service of any type. Only the controller's mirror has them.
func (m *Mirror) ClusterIPs(key view.Key) []netip.Addr {
	m.mu.Lock()
	defer m.mu.Unlock()
	if entry := m.services[key]; entry != nil {
		return entry.clusterIPs
	}
	return nil
}

// NamespaceLabels returns a Namespace's labels, and whether the controller's mirror has seen it yet.
func (m *Mirror) NamespaceLabels(name string) (map[string]string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ns := m.namespaces[view.Key{Name: name}]; ns != nil {
		return ns.labels, true
	}
	return nil, false
}

func (m *Mirror) serviceEntry(service *corev1.Service) *serviceEntry {
	var entry serviceEntry
	class := ptr.Deref(service.Spec.LoadBalancerClass, "")
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer && m.lbClass.Serves(class) {
		entry.ours = viewService(service)
	}
	if m.forController {
		entry.record = m.recordService(service, entry.ours)
		entry.clusterIPs = view.ParseAddresses(service.Spec.ClusterIPs)
	}
	if entry.ours == nil && entry.record == nil && entry.clusterIPs == nil {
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
		MoveTo:  service.Annotations[v1alpha1.MoveAnnotation],
		Local:   service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,

		NoSelector: len(service.Spec.Selector) == 0,
	}
	for _, port := range service.Spec.Ports {
		v.Ports = append(v.Ports, view.Port{Protocol: string(port.Protocol), Number: port.Port})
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
		if joined := ReadCondition(service.Status.Conditions, view.FamilyOf(addr).JoinedCondition()); joined.True {
			if v.Joined == nil {
				v.Joined = map[netip.Addr]time.Time{}
			}
			v.Joined[addr] = joined.Since
		}
	}
	for _, family := range []view.Family{view.IPv4, view.IPv6} {
		next, err := netip.ParseAddr(ReadCondition(service.Status.Conditions, family.NextCondition()).Message)
		if err == nil && !slices.Contains(v.Claims(), next) {
			v.Next = append(v.Next, next)
		}
	}
	return v
}
