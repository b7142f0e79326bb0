package mirror

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/view"
)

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

// reportSubject returns the Service and the node of a report. One that was stored without its status, as under
// MetalLB's CRD, still names them in its labels.
func reportSubject(labels map[string]string, a v1beta1.Announcement) (service view.Key, node string) {
	return view.Key{
		Namespace: cmp.Or(a.ServiceNamespace, labels[v1beta1.ServiceNamespaceLabel]),
		Name:      cmp.Or(a.ServiceName, labels[v1beta1.ServiceNameLabel]),
	}, cmp.Or(a.Node, labels[v1beta1.NodeLabel])
}

func viewL2Status(object *v1beta1.ServiceL2Status) *view.L2Status {
	service, node := reportSubject(object.Labels, object.Status.Announcement)
	v := &view.L2Status{
		Name:      object.Name,
		UID:       string(object.UID),
		Service:   service,
		Node:      node,
		Created:   object.CreationTimestamp.Time,
		Addresses: view.ParseAddresses(object.Status.Addresses),
	}
	for _, link := range object.Status.Interfaces {
		v.Interfaces = append(v.Interfaces, link.Name)
	}
	return v
}

func viewBGPStatus(object *v1beta1.ServiceBGPStatus) *view.BGPStatus {
	service, node := reportSubject(object.Labels, object.Status.Announcement)
	return &view.BGPStatus{
		Name: object.Name, UID: string(object.UID), Service: service, Node: node, Peers: object.Status.Peers,
	}
}
