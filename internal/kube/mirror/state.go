package mirror

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// StateWatch follows one ConfigurationState. It stands apart from the Mirror, so that a role works without the CRD.
type StateWatch struct {
	feed *feed[*unstructured.Unstructured, v1beta1.ConfigurationState]
	key  view.Key
}

// NewStateWatch makes a watch that calls changed after each change and each list. That must not block.
func NewStateWatch(c *kube.Client, name string, changed func()) *StateWatch {
	all, own := custom(c, kube.ConfigurationStates, c.Namespace), fields.OneTermEqualSelector("metadata.name", name).String()
	from := source{resource: all.resource}
	from.list = func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		opts.FieldSelector = own
		return all.list(ctx, opts)
	}
	from.watch = func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		opts.FieldSelector = own
		return all.watch(ctx, opts)
	}
	whole := decoded(func(state *v1beta1.ConfigurationState) *v1beta1.ConfigurationState { return state })
	f := newFeed(&Mirror{client: c}, from, whole, func(_ view.Key, _, _ *v1beta1.ConfigurationState) { changed() })
	f.relisted = changed
	return &StateWatch{f, view.Key{Namespace: c.Namespace, Name: name}}
}

// Run watches until the context ends.
func (w *StateWatch) Run(ctx context.Context) { w.feed.run(ctx) }

// Get returns the object, or nil, and whether it has been looked for yet.
func (w *StateWatch) Get() (state *v1beta1.ConfigurationState, listed bool) {
	w.feed.mirror.mu.Lock()
	defer w.feed.mirror.mu.Unlock()
	return w.feed.items[w.key], w.feed.listed
}
