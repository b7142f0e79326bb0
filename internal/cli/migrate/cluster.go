package migrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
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
	namespaceKind  = kind{Version: "v1", Kind: "Namespace"}
	revisionKind   = kind{Group: "apps", Version: "v1", Kind: "ControllerRevision"}
	leaseKind      = kind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}
	budgetKind     = kind{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"}
	speakerKind    = v1alpha1.GroupVersion.WithKind("Speaker")
	sliceKind      = kind{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"}
	bgpStatusKind  = v1beta1.GroupVersion.WithKind("ServiceBGPStatus")
	l2StatusKind   = v1beta1.GroupVersion.WithKind("ServiceL2Status")

	workloadKinds = []kind{deploymentKind, daemonSetKind}
	// reportKinds are those in which the roles report.
	reportKinds = []kind{
		speakerKind, l2StatusKind, bgpStatusKind,
		v1beta1.GroupVersion.WithKind("ConfigurationState"),
	}
)

func monitoringKind(name string) kind {
	return kind{Group: "monitoring.coreos.com", Version: "v1", Kind: name}
}

func rbacKind(name string) kind {
	return kind{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: name}
}

const pollInterval = 500 * time.Millisecond

// Client is a connection to an API server.
type Client interface {
	dynamic.Interface
	// Log returns what a container has printed.
	Log(ctx context.Context, namespace, pod, container string) ([]byte, error)
	// Metrics returns what a pod serves as /metrics on a port, by plain HTTP.
	Metrics(ctx context.Context, namespace, pod string, port int32) ([]byte, error)
}

// cluster reads and writes objects of any kind. An empty namespace means all of them, or a kind that has none.
type cluster struct {
	client  Client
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

func (c cluster) listAll(ctx context.Context, kinds []kind, namespace, selector string) ([]*object, error) {
	var all []*object
	for _, k := range kinds {
		objects, err := c.list(ctx, k, namespace, selector)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// identity tells one cluster from another.
func (c cluster) identity(ctx context.Context) (string, error) {
	namespace, err := c.get(ctx, namespaceKind, "", metav1.NamespaceSystem)
	if namespace == nil {
		return "", err
	}
	return string(namespace.GetUID()), nil
}

// await polls until pending returns "". Any other result says what is still missing, for the error at the timeout.
func (c cluster) await(ctx context.Context, pending func(context.Context) (string, error)) error {
	var missing string
	poll := func(context.Context) (done bool, err error) {
		missing, err = pending(ctx)
		return missing == "", err
	}
	err := wait.PollUntilContextTimeout(ctx, pollInterval, c.timeout, true, poll)
	if wait.Interrupted(err) && ctx.Err() == nil && missing != "" {
		return finalf("after %s, %s", c.timeout, missing)
	}
	return err
}

// within returns the cluster with a limit on its waits, unless the user's is shorter.
func (c cluster) within(limit time.Duration) cluster { return cluster{c.client, min(c.timeout, limit)} }

// listAs lists objects as their Go type.
func listAs[T any](ctx context.Context, c cluster, k kind, namespace, selector string) ([]T, error) {
	objects, err := kube.List[T](ctx, c.resource(k, namespace), selector)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("listing %s objects: %w", k.Kind, err)
	}
	return objects, nil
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
