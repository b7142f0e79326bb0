package publish

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// unknownWorkers is as many writes as the controller has in flight at other times.
const unknownWorkers = 16

// ReadinessUnknown sets the condition to Unknown on each Service that this install has called Ready, and returns how
// many it found. It needs no Lease: each write holds only for the version that was read, and a leader would undo it.
func ReadinessUnknown(ctx context.Context, c *kube.Client, why reason.Why) (count int, err error) {
	services := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return c.Builtin.Services("").List(ctx, opts)
	})
	ours := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == c.StatusManager() }
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var writes errgroup.Group
		writes.SetLimit(unknownWorkers)
		listErr := services.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			service := object.(*corev1.Service)
			if meta.IsStatusConditionTrue(service.Status.Conditions, v1alpha1.ReadyCondition) &&
				slices.ContainsFunc(service.ManagedFields, ours) {
				count++
				writes.Go(func() error { return setUnknown(ctx, c, service, why) })
			}
			return nil
		})
		return cmp.Or(writes.Wait(), listErr)
	})
	return count, err
}

func setUnknown(ctx context.Context, c *kube.Client, service *corev1.Service, why reason.Why) error {
	old := mirror.ReadCondition(service.Status.Conditions, v1alpha1.ReadyCondition)
	// The next controller repeats no Event whose text it finds in the message.
	next := view.Condition{Reason: string(why.Reason), Message: why.Message() + " | until then: " + old.Message}
	unknown := mirror.RenderCondition(next, old, v1alpha1.ReadyCondition, 0)
	unknown.Status = metav1.ConditionUnknown
	condition, err := json.Marshal(unknown)
	if err != nil {
		return err
	}
	var patch servicePatch
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = service.ResourceVersion, map[string]*string{}
	patch.Status.Conditions = []json.RawMessage{condition}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.Builtin.Services(service.Namespace).Patch(ctx, service.Name, types.StrategicMergePatchType, body,
		metav1.PatchOptions{FieldManager: c.StatusManager()}, "status")
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
