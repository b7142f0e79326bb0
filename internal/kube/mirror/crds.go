package mirror

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// restoreTime is how long, after a CRD is back, the objects that went with it stay in force. No tool can apply a CRD
// and its objects at once, and Flux or a person with a backup needs about this long for the second step.
const restoreTime = time.Minute

// crdWatch tells an object that a user deleted from one that went with its CRD, though nobody meant to withdraw it:
// `helm uninstall` of MetalLB does that. It belongs to one store's goroutine.
type crdWatch struct {
	client   *kube.Client
	resource schema.GroupVersionResource
	// uid is the CRD's, and seen is when it was first read.
	uid  types.UID
	seen time.Time
}

// wentWithCRD returns a test of whether an object that has gone is to stay in force.
func (w *crdWatch) wentWithCRD(ctx context.Context) (func(*configObject) bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	crd, err := w.client.Dynamic.Resource(crds).Get(ctx, w.resource.GroupResource().String(), metav1.GetOptions{})
	switch err := w.client.Errors.Note("get", crds.GroupResource().String(), err); {
	case apierrors.IsNotFound(err), err == nil && crd.GetDeletionTimestamp() != nil:
		return func(*configObject) bool { return true }, nil
	case apierrors.IsForbidden(err):
		return func(*configObject) bool { return false }, nil
	case err != nil:
		return nil, err
	}
	if crd.GetUID() != w.uid {
		w.uid, w.seen = crd.GetUID(), time.Now()
	}
	return func(object *configObject) bool {
		return object.created.Before(crd.GetCreationTimestamp().Time) && time.Since(w.seen) < restoreTime
	}, nil
}
