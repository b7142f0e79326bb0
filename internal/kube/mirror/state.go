package mirror

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// StateWatch follows one ConfigurationState. It stands apart from the Mirror, so that a role works without the CRD.
type StateWatch struct {
	store *store[*unstructured.Unstructured, v1beta1.ConfigurationState]
	key   view.Key
}

// NewStateWatch makes a watch that calls changed after its first list and after each change. That must not block.
func NewStateWatch(c *kube.Client, name string, changed func()) *StateWatch {
	from := custom(c, kube.ConfigurationStates, c.Namespace)
	from.fields = fields.OneTermEqualSelector("metadata.name", name).String()
	s := &store[*unstructured.Unstructured, v1beta1.ConfigurationState]{
		source: from, client: c, mu: &sync.Mutex{}, items: map[view.Key]*v1beta1.ConfigurationState{},
		view:    decoded(func(state *v1beta1.ConfigurationState) *v1beta1.ConfigurationState { return state }),
		changed: func(_ view.Key, _, _ *v1beta1.ConfigurationState) { changed() },
		synced:  changed,
	}
	return &StateWatch{s, view.Key{Namespace: c.Namespace, Name: name}}
}

// Run watches until the context ends.
func (w *StateWatch) Run(ctx context.Context) { w.store.run(ctx) }

// Get returns the object, or nil, and whether it has been looked for yet.
func (w *StateWatch) Get() (state *v1beta1.ConfigurationState, listed bool) {
	w.store.mu.Lock()
	defer w.store.mu.Unlock()
	return w.store.items[w.key], w.store.listed
}
