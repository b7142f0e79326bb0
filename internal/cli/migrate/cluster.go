package migrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

type object = unstructured.Unstructured

type kind = schema.GroupVersionKind

var (
	configMapKind  = kind{Version: "v1", Kind: "ConfigMap"}
	nodeKind       = kind{Version: "v1", Kind: "Node"}
	podKind        = kind{Version: "v1", Kind: "Pod"}
	secretKind     = kind{Version: "v1", Kind: "Secret"}
	serviceKind    = kind{Version: "v1", Kind: "Service"}
	accountKind    = kind{Version: "v1", Kind: "ServiceAccount"}
	deploymentKind = kind{Group: "apps", Version: "v1", Kind: "Deployment"}
	daemonSetKind  = kind{Group: "apps", Version: "v1", Kind: "DaemonSet"}
	crdKind        = kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	webhooksKind   = kind{Group: "admissionregistration.k8s.io", Version: "v1", Kind: "ValidatingWebhookConfiguration"}
	frrKind        = kind{Group: "frrk8s.metallb.io", Version: "v1beta1", Kind: "FRRConfiguration"}
)

func rbacKind(name string) kind {
	return kind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: name}
}

const (
	fieldManager = "fairlead-migrate"
	// pollInterval is short, because one of the waits is the time for which no speaker runs.
	pollInterval = 100 * time.Millisecond
)

// cluster reads and writes objects of any kind. An empty namespace means all of them, or a kind that has none.
type cluster struct {
	client  dynamic.Interface
	timeout time.Duration
}

func (c cluster) resource(k kind, namespace string) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(k)
	return c.client.Resource(plural).Namespace(namespace)
}

func (c cluster) resourceOf(o *object) dynamic.ResourceInterface {
	return c.resource(o.GroupVersionKind(), o.GetNamespace())
}

// list returns nothing for a kind that the cluster does not have.
func (c cluster) list(ctx context.Context, k kind, namespace, selector string) ([]*object, error) {
	list, err := c.resource(k, namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s objects: %w", k.Kind, err)
	}
	objects := make([]*object, len(list.Items))
	for i := range list.Items {
		objects[i] = &list.Items[i]
	}
	return objects, nil
}

// get returns nil for an object that does not exist.
func (c cluster) get(ctx context.Context, k kind, namespace, name string) (*object, error) {
	o, err := c.resource(k, namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s/%s: %w", k.Kind, name, err)
	}
	return o, nil
}

// put creates an object or replaces it whole, so that nothing of MetalLB's is left in it. It leaves the annotation
// by which a later kubectl apply, client-side or server-side, knows which fields are its own to change.
func (c cluster) put(ctx context.Context, wanted *object, dryRun ...string) error {
	applied, err := wanted.MarshalJSON()
	if err != nil {
		return err
	}
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		live, err := c.get(ctx, wanted.GroupVersionKind(), wanted.GetNamespace(), wanted.GetName())
		if err != nil {
			return err
		}
		next := wanted.DeepCopy()
		annotate(next, corev1.LastAppliedConfigAnnotation, string(applied))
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

// remove deletes objects by their UIDs, so it never deletes a later one of the same name.
func (c cluster) remove(ctx context.Context, objects ...*object) error {
	background := metav1.DeletePropagationBackground
	for _, o := range objects {
		options := metav1.DeleteOptions{
			PropagationPolicy: &background, Preconditions: metav1.NewUIDPreconditions(string(o.GetUID())),
		}
		err := c.resourceOf(o).Delete(ctx, o.GetName(), options)
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("deleting %s: %w", describe(o), err)
		}
	}
	return nil
}

// await polls until pending returns "". Any other result says what is still missing, for the error at the timeout.
func (c cluster) await(ctx context.Context, pending func(context.Context) (string, error)) error {
	var missing string
	poll := func(context.Context) (done bool, err error) {
		missing, err = pending(ctx)
		return missing == "", err
	}
	err := wait.PollUntilContextTimeout(ctx, pollInterval, c.timeout, true, poll)
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("after %s, %s", c.timeout, missing)
	}
	return err
}

// listAs lists objects of a built-in kind as their Go type.
func listAs[T any](ctx context.Context, c cluster, k kind, namespace, selector string) ([]T, error) {
	objects, err := c.list(ctx, k, namespace, selector)
	if err != nil {
		return nil, err
	}
	typed := make([]T, len(objects))
	for i, o := range objects {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &typed[i]); err != nil {
			return nil, fmt.Errorf("reading %s: %w", describe(o), err)
		}
	}
	return typed, nil
}

func newObject[T any](k kind, typed *T) (*object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	o := &object{Object: fields}
	o.SetGroupVersionKind(k)
	return o, err
}

func annotate(o *object, key, value string) {
	annotations := o.GetAnnotations()
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[key] = value
	o.SetAnnotations(annotations)
}

func describe(objects ...*object) string {
	names := make([]string, len(objects))
	for i, o := range objects {
		names[i] = o.GetKind() + "/" + o.GetName()
	}
	return strings.Join(names, ", ")
}
