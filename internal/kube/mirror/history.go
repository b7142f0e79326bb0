package mirror

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// HistoryWatch follows all History objects. It stands apart from the Mirror, so that a role works without the CRD.
type HistoryWatch struct {
	store   *store[*unstructured.Unstructured, v1alpha1.History]
	changed bool
}

// NewHistoryWatch makes a watch of the install namespace.
func NewHistoryWatch(c *kube.Client) *HistoryWatch {
	w := &HistoryWatch{}
	w.store = &store[*unstructured.Unstructured, v1alpha1.History]{
		source: custom(c, kube.Histories, c.Namespace), client: c, mu: &sync.Mutex{},
		items:   map[view.Key]*v1alpha1.History{},
		view:    decoded(func(h *v1alpha1.History) *v1alpha1.History { return h }),
		changed: func(_ view.Key, _, _ *v1alpha1.History) { w.changed = true },
	}
	return w
}

// Run watches until the context ends.
func (w *HistoryWatch) Run(ctx context.Context) { w.store.run(ctx) }

// Drain returns the objects by name, if any has changed since the last call.
func (w *HistoryWatch) Drain() (objects []v1alpha1.History, changed bool) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	if !w.changed {
		return nil, false
	}
	w.changed = false
	for _, key := range slices.SortedFunc(maps.Keys(w.store.items), view.Key.Compare) {
		objects = append(objects, *w.store.items[key])
	}
	return objects, true
}
