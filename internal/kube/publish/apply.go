package publish

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// nodeObject writes one object that is to be deleted together with its Node, and that the speaker may not delete.
// Under OwnerReferencesPermissionEnforcement, as on OpenShift, the owners of such an object cannot be changed once it
// exists. They are then left as they are, since the object matters more than its cleanup. One goroutine may use it.
type nodeObject struct {
	client   *kube.Client
	resource schema.GroupVersionResource
	// frozen is the stored object whose owners could not be changed, or nil.
	frozen metav1.Object
}

// apply is like kube.Client.Apply. It may change the object's owners and UID.
func (n *nodeObject) apply(ctx context.Context, object metav1.Object) (*unstructured.Unstructured, error) {
	if n.frozen == nil {
		stored, err := n.client.Apply(ctx, n.resource, object)
		if !kube.IsOwnerChangeRefused(err) {
			return stored, err
		}
		if n.frozen, err = n.client.Read(ctx, n.resource, object.GetName()); err != nil {
			return nil, err
		}
	}
	// The UID makes the write fail once that object has gone, so that the next one gets the right owners.
	object.SetUID(n.frozen.GetUID())
	object.SetOwnerReferences(n.frozen.GetOwnerReferences())
	stored, err := n.client.Apply(ctx, n.resource, object)
	if err != nil {
		n.frozen = nil
	}
	return stored, err
}

// checkStored fails if the API server took a write but did not store these fields of its status, so that the write is
// tried again. That happens while MetalLB's CRD stands in place of ours. No watch event would follow its replacement.
func checkStored(
	c *kube.Client, resource schema.GroupVersionResource, sent metav1.Object, stored *unstructured.Unstructured,
	statusFields ...string,
) error {
	wanted, err := runtime.DefaultUnstructuredConverter.ToUnstructured(sent)
	if err != nil {
		return err
	}
	for _, field := range statusFields {
		want, _, _ := unstructured.NestedFieldNoCopy(wanted, "status", field)
		got, _, _ := unstructured.NestedFieldNoCopy(stored.Object, "status", field)
		if !reflect.DeepEqual(want, got) {
			err = kube.ErrStatusDropped
		}
	}
	return c.Errors.Note("store the status of", resource.GroupResource().String(), err)
}
