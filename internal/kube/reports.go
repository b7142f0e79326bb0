package kube

import (
	"context"
	"encoding/json"
	"net/netip"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// reportWorkers is for each speaker, and every node has one.
const reportWorkers = 4

// Reports writes what a speaker has to report, in the background. Each call says what should be so, never blocks, and
// leads to a write only if the mirror shows something else. Calling again for whatever Drain names therefore mends any
// object that was deleted or changed behind the speaker's back.
type Reports struct {
	mirror   *Mirror
	node     string
	statuses *Queue[reportKey]
	// The Speaker object has a queue to itself, so that a conflict is not reported behind thousands of statuses.
	speaker     *Queue[struct{}]
	lastSpeaker *v1alpha1.Speaker // belongs to that queue's one worker
}

type reportKey struct {
	resource *schema.GroupVersionResource
	name     string
}

// NewReports makes the writer for a node's reports.
func NewReports(mirror *Mirror, node string) *Reports {
	statuses := NewQueue[reportKey](reportWorkers).Behind(mirror.Assigning)
	return &Reports{mirror: mirror, node: node, statuses: statuses, speaker: NewQueue[struct{}](1)}
}

// Backlogged reports whether reports on Services are waiting their turn.
func (r *Reports) Backlogged() bool { return r.statuses.Backlogged() }

// mend queues a write unless there is nothing to mend, as for most Services on most nodes. One that is in flight
// will show in the mirror, and so be looked at again.
func (r *Reports) mend(key reportKey, check func() (current bool, surplus []string), write Write) {
	if current, surplus := check(); current && len(surplus) == 0 {
		r.statuses.Drop(key)
		return
	}
	r.statuses.Put(key, func(ctx context.Context) error {
		current, surplus := check()
		if !current {
			if err := write(ctx); err != nil {
				return err
			}
		}
		return r.mirror.client.delete(ctx, *key.resource, surplus...)
	})
}

// Run writes until the context ends.
func (r *Reports) Run(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.speaker.Run(ctx)
	}()
	r.statuses.Run(ctx)
	<-done
}

// SetSpeaker sets the node's Speaker object. The caller must not change the status afterwards.
func (r *Reports) SetSpeaker(status v1alpha1.SpeakerStatus) {
	r.speaker.Put(struct{}{}, func(ctx context.Context) error {
		speaker := &v1alpha1.Speaker{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Speaker"},
			ObjectMeta: metav1.ObjectMeta{Name: r.node, OwnerReferences: r.mirror.ownedBy(r.node)},
			Status:     status,
		}
		if reflect.DeepEqual(speaker, r.lastSpeaker) && r.mirror.shows(speaker) {
			return nil
		}
		r.lastSpeaker = nil
		if err := r.mirror.client.apply(ctx, speakers, speaker); err != nil {
			return err
		}
		r.lastSpeaker = speaker
		return nil
	})
}

// SetL2Status says which of a Service's addresses the node owns, and on which interfaces. No addresses means no object.
func (r *Reports) SetL2Status(service view.Key, addrs []netip.Addr, interfaces []string) {
	name := statusName("l2", service, r.node)
	check := func() (current bool, surplus []string) {
		current = len(addrs) == 0
		for _, status := range r.mirror.L2Statuses(service) {
			if status.Name == name && len(addrs) > 0 {
				current = slices.Equal(status.Addresses, addrs) && slices.Equal(status.Interfaces, interfaces)
			} else if status.Node == r.node {
				surplus = append(surplus, status.Name)
			}
		}
		return current, surplus
	}
	r.mend(reportKey{&l2Statuses, name}, check, func(ctx context.Context) error {
		object := &v1beta1.ServiceL2Status{}
		object.TypeMeta, object.ObjectMeta, object.Status.Announcement = r.heading("ServiceL2Status", name, service)
		for _, addr := range addrs {
			object.Status.Addresses = append(object.Status.Addresses, addr.String())
		}
		for _, link := range interfaces {
			object.Status.Interfaces = append(object.Status.Interfaces, v1beta1.Interface{Name: link})
		}
		return r.mirror.client.apply(ctx, l2Statuses, object)
	})
}

// DeleteL2Status deletes the report of a node that this one has displaced.
func (r *Reports) DeleteL2Status(status view.L2Status) {
	r.statuses.Put(reportKey{&l2Statuses, status.Name}, func(ctx context.Context) error {
		if !slices.ContainsFunc(r.mirror.L2Statuses(status.Service), func(s view.L2Status) bool { return reflect.DeepEqual(s, status) }) {
			return nil
		}
		return r.mirror.client.delete(ctx, l2Statuses, status.Name)
	})
}

// SetBGPStatus says to which peers the node advertises a Service. No peers means no object.
func (r *Reports) SetBGPStatus(service view.Key, peers []string) {
	name := statusName("bgp", service, r.node)
	check := func() (current bool, surplus []string) {
		current = len(peers) == 0
		for _, status := range r.mirror.BGPStatuses(service) {
			if status.Name == name && len(peers) > 0 {
				current = slices.Equal(status.Peers, peers)
			} else if status.Node == r.node {
				surplus = append(surplus, status.Name)
			}
		}
		return current, surplus
	}
	r.mend(reportKey{&bgpStatuses, name}, check, func(ctx context.Context) error {
		object := &v1beta1.ServiceBGPStatus{Status: v1beta1.BGPAnnouncement{Peers: peers}}
		object.TypeMeta, object.ObjectMeta, object.Status.Announcement = r.heading("ServiceBGPStatus", name, service)
		return r.mirror.client.apply(ctx, bgpStatuses, object)
	})
}

// heading is what both kinds of status begin with.
func (r *Reports) heading(kind, name string, service view.Key) (metav1.TypeMeta, metav1.ObjectMeta, v1beta1.Announcement) {
	labels := map[string]string{
		v1beta1.NodeLabel:             namePrefix(r.node),
		v1beta1.ServiceNameLabel:      service.Name,
		v1beta1.ServiceNamespaceLabel: service.Namespace,
	}
	return metav1.TypeMeta{APIVersion: v1beta1.GroupVersion.String(), Kind: kind},
		metav1.ObjectMeta{Name: name, Labels: labels, OwnerReferences: r.mirror.ownedBy(r.node)},
		v1beta1.Announcement{Node: r.node, ServiceName: service.Name, ServiceNamespace: service.Namespace}
}

// ownedBy has an object deleted together with its node.
func (m *Mirror) ownedBy(name string) []metav1.OwnerReference {
	m.mu.Lock()
	defer m.mu.Unlock()
	if node := m.nodes[view.Key{Name: name}]; node != nil {
		return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: types.UID(node.UID)}}
	}
	return nil
}

// shows reports whether the other speakers see a Speaker as it was written.
func (m *Mirror) shows(speaker *v1alpha1.Speaker) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return reflect.DeepEqual(m.speakers[view.Key{Namespace: m.client.Namespace, Name: speaker.Name}], m.viewSpeaker(speaker))
}

// apply creates or updates an object of ours in the install namespace, in one request whichever it is.
func (c *Client) apply(ctx context.Context, resource schema.GroupVersionResource, object metav1.Object) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: c.manager, Force: new(true)}
	_, err = c.dynamic.Resource(resource).Namespace(c.Namespace).Patch(ctx, object.GetName(), types.ApplyPatchType, body, options)
	return c.troubles.note("create and patch", resource.GroupResource().String(), err)
}

func (c *Client) delete(ctx context.Context, resource schema.GroupVersionResource, names ...string) error {
	for _, name := range names {
		err := c.dynamic.Resource(resource).Namespace(c.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
		if c.troubles.note("delete", resource.GroupResource().String(), err) != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
