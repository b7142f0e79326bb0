// Package publish writes what the roles report: statuses, conditions, Events and the speakers' Leases.
package publish

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// reportWorkers is for each speaker, and every node has one.
const reportWorkers = 4

// Reports writes what a speaker has to report, in the background. Each call says what should be so, never blocks, and
// leads to a write only if the mirror shows something else. Calling again for whatever Drain names therefore restores
// any object that was deleted or changed behind the speaker's back.
type Reports struct {
	mirror   *mirror.Mirror
	node     string
	statuses *kube.Queue[reportKey]
	// The Speaker object has a queue to itself, so that a conflict is not reported behind thousands of statuses.
	speaker *kube.Queue[struct{}]
	// These belong to that queue's one worker.
	speakerObject nodeObject
	lastSpeaker   *v1alpha1.Speaker
}

type reportKey struct {
	resource *schema.GroupVersionResource
	name     string
}

// NewReports makes the writer for a node's reports.
func NewReports(m *mirror.Mirror, node string) *Reports {
	statuses := kube.NewQueue[reportKey](reportWorkers).Behind(m.AssignmentsBacklogged)
	return &Reports{
		mirror: m, node: node, statuses: statuses, speaker: kube.NewQueue[struct{}](1),
		speakerObject: nodeObject{client: m.Client(), resource: kube.Speakers},
	}
}

// Backlogged reports whether reports on Services are waiting their turn.
func (r *Reports) Backlogged() bool { return r.statuses.Backlogged() }

// reportCheck compares a report with the mirror. The surplus has the UIDs, by name, of the node's objects to delete.
type reportCheck func() (current bool, surplus map[string]string)

// sync queues a write unless the report is as it should be, as for most Services on most nodes. A write that is in
// flight will show in the mirror, and so be looked at again.
func (r *Reports) sync(key reportKey, check reportCheck, write kube.Write) {
	if current, surplus := check(); current && len(surplus) == 0 {
		r.statuses.Drop(key)
		return
	}
	r.statuses.Put(key, func(ctx context.Context) (err error) {
		current, surplus := check()
		if !current {
			err = write(ctx)
		}
		if err != nil && !errors.Is(err, kube.ErrStatusDropped) {
			return err
		}
		for name, uid := range surplus {
			err = errors.Join(err, r.mirror.Client().Delete(ctx, *key.resource, name, uid))
		}
		return err
	})
}

// apply writes a report, and checks that these fields of its status were stored.
func (r *Reports) apply(
	ctx context.Context, resource schema.GroupVersionResource, object metav1.Object, statusFields ...string,
) error {
	stored, err := r.mirror.Client().Create(ctx, resource, object)
	if err != nil {
		return err
	}
	return checkStored(r.mirror.Client(), resource, object, stored, statusFields...)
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
			ObjectMeta: metav1.ObjectMeta{Name: r.node, OwnerReferences: r.mirror.OwnedBy(r.node)},
			Status:     status,
		}
		if reflect.DeepEqual(speaker, r.lastSpeaker) && r.mirror.Shows(speaker) {
			return nil
		}
		r.lastSpeaker = nil
		if _, err := r.speakerObject.apply(ctx, speaker.DeepCopy()); err != nil {
			return err
		}
		r.lastSpeaker = speaker
		return nil
	})
}

// SetL2Status says which of a Service's addresses the node owns, and on which interfaces. No addresses means no object.
func (r *Reports) SetL2Status(service view.Key, addrs []netip.Addr, interfaces []string) {
	name := statusName("l2", service, r.node)
	check := func() (current bool, surplus map[string]string) {
		current, surplus = len(addrs) == 0, map[string]string{}
		for _, status := range r.mirror.L2Statuses(service) {
			if status.Name == name && len(addrs) > 0 {
				current = slices.Equal(status.Addresses, addrs) && slices.Equal(status.Interfaces, interfaces)
			} else if status.Node == r.node {
				surplus[status.Name] = status.UID
			}
		}
		return current, surplus
	}
	r.sync(reportKey{&kube.L2Statuses, name}, check, func(ctx context.Context) error {
		object := &v1beta1.ServiceL2Status{}
		object.TypeMeta, object.ObjectMeta, object.Status.Announcement = r.heading("ServiceL2Status", name, service)
		for _, addr := range addrs {
			object.Status.Addresses = append(object.Status.Addresses, addr.String())
		}
		for _, link := range interfaces {
			object.Status.Interfaces = append(object.Status.Interfaces, v1beta1.Interface{Name: link})
		}
		return r.apply(ctx, kube.L2Statuses, object, "addresses", "interfaces")
	})
}

// DeleteL2Status deletes the report of a node that this one has displaced.
func (r *Reports) DeleteL2Status(status view.L2Status) {
	r.statuses.Put(reportKey{&kube.L2Statuses, status.Name}, func(ctx context.Context) error {
		same := func(s view.L2Status) bool { return reflect.DeepEqual(s, status) }
		if !slices.ContainsFunc(r.mirror.L2Statuses(status.Service), same) {
			return nil
		}
		return r.mirror.Client().Delete(ctx, kube.L2Statuses, status.Name, status.UID)
	})
}

// SetBGPStatus says to which peers the node advertises a Service. No peers means no object.
func (r *Reports) SetBGPStatus(service view.Key, peers []string) {
	name := statusName("bgp", service, r.node)
	check := func() (current bool, surplus map[string]string) {
		current, surplus = len(peers) == 0, map[string]string{}
		for _, status := range r.mirror.BGPStatuses(service) {
			if status.Name == name && len(peers) > 0 {
				current = slices.Equal(status.Peers, peers)
			} else if status.Node == r.node {
				surplus[status.Name] = status.UID
			}
		}
		return current, surplus
	}
	r.sync(reportKey{&kube.BGPStatuses, name}, check, func(ctx context.Context) error {
		object := &v1beta1.ServiceBGPStatus{Status: v1beta1.BGPAnnouncement{Peers: peers}}
		object.TypeMeta, object.ObjectMeta, object.Status.Announcement = r.heading("ServiceBGPStatus", name, service)
		return r.apply(ctx, kube.BGPStatuses, object, "peers")
	})
}

// heading is what both kinds of status begin with.
func (r *Reports) heading(
	kind, name string, service view.Key,
) (metav1.TypeMeta, metav1.ObjectMeta, v1beta1.Announcement) {
	labels := map[string]string{
		v1beta1.NodeLabel:             kube.NamePrefix(r.node),
		v1beta1.ServiceNameLabel:      service.Name,
		v1beta1.ServiceNamespaceLabel: service.Namespace,
	}
	return metav1.TypeMeta{APIVersion: v1beta1.GroupVersion.String(), Kind: kind},
		metav1.ObjectMeta{Name: name, Labels: labels, OwnerReferences: r.mirror.OwnedBy(r.node)},
		v1beta1.Announcement{Node: r.node, ServiceName: service.Name, ServiceNamespace: service.Namespace}
}

// DeleteL2Status deletes a ServiceL2Status that its speaker cannot.
func DeleteL2Status(ctx context.Context, c *kube.Client, status view.L2Status) error {
	return c.Delete(ctx, kube.L2Statuses, status.Name, status.UID)
}

// DeleteBGPStatus deletes a ServiceBGPStatus that its speaker cannot.
func DeleteBGPStatus(ctx context.Context, c *kube.Client, status view.BGPStatus) error {
	return c.Delete(ctx, kube.BGPStatuses, status.Name, status.UID)
}

// Depth returns the number of reports on Services that wait.
func (r *Reports) Depth() int { return r.statuses.Depth() }

// statusName is the name of a node's report on a Service. The digest keeps it unique where a joined name would not be.
func statusName(protocol string, service view.Key, node string) string {
	digest := sha256.Sum256([]byte(service.String() + "/" + node))
	return fmt.Sprintf("%s-%s-%x", protocol, service.Name, digest[:8])
}
