package migrate

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
)

const (
	fieldManager = "fairlead-migrate"
	// parallelWrites is for the writes of which there is one for each Service.
	parallelWrites = 16
)

// put creates an object or replaces it whole, so that nothing of the one before is left in it, and gives it the field
// owners that it names. One that names none is left for whichever tool applies it next.
func (c cluster) put(ctx context.Context, wanted *object) error {
	next, owners := wanted.DeepCopy(), wanted.GetManagedFields()
	if len(owners) == 0 {
		applied, err := wanted.MarshalJSON()
		if err != nil {
			return err
		}
		// By this annotation a client-side kubectl apply knows which fields are its own to remove.
		annotate(next, corev1.LastAppliedConfigAnnotation, string(applied))
		owners = annotationOwner(wanted)
	}
	if err := c.replace(ctx, next); err != nil {
		return err
	}
	// A write makes its author the owner of what it changes, so the owners take one of their own.
	patch, err := json.Marshal(map[string]map[string][]metav1.ManagedFieldsEntry{"metadata": {"managedFields": owners}})
	if err != nil {
		return err
	}
	return c.patch(ctx, next, patch)
}

// annotationOwner returns field owners that claim one annotation and nothing else. A server-side apply, such as Helm
// 4's, may not change a field that another manager owns; and given no owner at all, the API server would make one up.
func annotationOwner(o *object) []metav1.ManagedFieldsEntry {
	fields := `{"f:metadata":{"f:annotations":{"f:` + corev1.LastAppliedConfigAnnotation + `":{}}}}`
	return []metav1.ManagedFieldsEntry{{
		Manager: fieldManager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: o.GetAPIVersion(),
		FieldsType: "FieldsV1", FieldsV1: &metav1.FieldsV1{Raw: []byte(fields)},
	}}
}

// tryPut asks the API server whether it would take an object.
func (c cluster) tryPut(ctx context.Context, wanted *object) error {
	return c.replace(ctx, wanted, metav1.DryRunAll)
}

func (c cluster) replace(ctx context.Context, wanted *object, dryRun ...string) error {
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := c.get(ctx, wanted.GroupVersionKind(), wanted.GetNamespace(), wanted.GetName())
		if err != nil {
			return err
		}
		next := wanted.DeepCopy()
		if live == nil {
			_, err = c.resourceOf(next).Create(ctx, next,
				metav1.CreateOptions{FieldManager: fieldManager, DryRun: dryRun})
			return err
		}
		next.SetResourceVersion(live.GetResourceVersion())
		// A ServiceAccount's lists of Secrets belong to the user and to Kubernetes.
		for _, field := range []string{"imagePullSecrets", "secrets"} {
			if value, found := live.Object[field]; found {
				next.Object[field] = value
			}
		}
		_, err = c.resourceOf(next).Update(ctx, next, metav1.UpdateOptions{FieldManager: fieldManager, DryRun: dryRun})
		return err
	})
	if err != nil {
		return fmt.Errorf("writing %s: %w", describe(wanted), err)
	}
	return nil
}

func (c cluster) putAll(ctx context.Context, objects []*object) error {
	for _, o := range objects {
		if err := c.put(ctx, o); err != nil {
			return err
		}
	}
	return nil
}

// patch sends a merge patch. An object that has gone needs none.
func (c cluster) patch(ctx context.Context, o *object, patch []byte) error {
	options := metav1.PatchOptions{FieldManager: fieldManager}
	_, err := c.resourceOf(o).Patch(ctx, o.GetName(), types.MergePatchType, patch, options)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing %s: %w", describe(o), err)
	}
	return nil
}

// edited returns a changed copy of an object, or nil if the change leaves it as it is.
func edited(o *object, change func(*object)) *object {
	next := o.DeepCopy()
	if change(next); reflect.DeepEqual(next, o) {
		return nil
	}
	return next
}

// editStatuses writes the status of each object that a change alters. A Service's annotations go with its status.
func (c cluster) editStatuses(ctx context.Context, objects []*object, change func(*object)) error {
	return forEach(ctx, objects, func(ctx context.Context, o *object) error {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			next := edited(o, change)
			if next == nil {
				return nil
			}
			_, err := c.resourceOf(o).UpdateStatus(ctx, next, metav1.UpdateOptions{FieldManager: fieldManager})
			if apierrors.IsConflict(err) {
				live, err := c.resourceOf(o).Get(ctx, o.GetName(), metav1.GetOptions{})
				if err != nil {
					return err
				}
				o = live
			}
			return err
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("writing the status of %s: %w", describe(o), err)
		}
		return nil
	})
}

func forEach(ctx context.Context, objects []*object, write func(context.Context, *object) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelWrites)
	for _, o := range objects {
		group.Go(func() error { return write(ctx, o) })
	}
	return group.Wait()
}

// remove deletes objects, and leaves what they own to the garbage collector.
func (c cluster) remove(ctx context.Context, objects ...*object) error {
	return c.delete(ctx, metav1.DeletePropagationBackground, objects)
}

// orphan deletes objects but not what they own, and returns when they have gone.
func (c cluster) orphan(ctx context.Context, objects ...*object) error {
	if err := c.delete(ctx, metav1.DeletePropagationOrphan, objects); err != nil {
		return err
	}
	return c.await(ctx, func(ctx context.Context) (string, error) {
		for _, o := range objects {
			live, err := c.get(ctx, o.GroupVersionKind(), o.GetNamespace(), o.GetName())
			if err != nil || live != nil && live.GetUID() == o.GetUID() {
				return describe(o) + " still exists", err
			}
		}
		return "", nil
	})
}

// delete goes by UID, so it never deletes a later object of the same name.
func (c cluster) delete(ctx context.Context, policy metav1.DeletionPropagation, objects []*object) error {
	for _, o := range objects {
		options := metav1.DeleteOptions{
			PropagationPolicy: &policy, Preconditions: metav1.NewUIDPreconditions(string(o.GetUID())),
		}
		err := c.resourceOf(o).Delete(ctx, o.GetName(), options)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting %s: %w", describe(o), err)
		}
	}
	return nil
}
