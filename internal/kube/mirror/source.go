package mirror

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// source is one resource to list and watch, through a typed or a dynamic client.
type source struct {
	// resource is spelt as in an RBAC rule, with its group.
	resource string
	// labels and fields are selectors, or empty.
	labels, fields string
	list           cache.ListWithContextFunc
	watch          cache.WatchFuncWithContext
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func sourceOf[L runtime.Object](resource, labels string, client listWatcher[L]) source {
	list := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, opts)
	}
	return source{resource: resource, labels: labels, list: list, watch: client.Watch}
}

// custom is the source of a custom resource.
func custom(c *kube.Client, resource schema.GroupVersionResource, namespace string) source {
	return sourceOf(resource.GroupResource().String(), "", c.Dynamic.Resource(resource).Namespace(namespace))
}

// decoded adapts a view function to the dynamic client. An object that does not decode is left out, alone.
func decoded[T, V any](toView func(*T) *V) func(*unstructured.Unstructured) *V {
	return func(raw *unstructured.Unstructured) *V {
		raw.SetManagedFields(nil)
		var object T
		if runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &object) != nil {
			return nil
		}
		return toView(&object)
	}
}

func keyOf(object metav1.Object) view.Key {
	return view.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}
