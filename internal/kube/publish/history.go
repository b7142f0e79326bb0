package publish

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// historyRetry is the time between attempts to read what an earlier process stored.
const historyRetry = time.Second

// History keeps a role's History object. Nothing waits for it, so a role works without the CRD. The object has no
// owner, since it is wanted most when its node has gone.
type History struct {
	client *kube.Client
	// node is empty for the controller, and fence nil for a speaker.
	name, node string
	fence      func() error
	writes     *kube.Queue[struct{}]
	stored     atomic.Pointer[v1alpha1.History]
}

// NewControllerHistory makes the History for one term as the leader.
func NewControllerHistory(c *kube.Client, term kube.Term) *History {
	return &History{client: c, name: "controller", fence: term.Check, writes: kube.NewQueue[struct{}](1)}
}

// NewSpeakerHistory makes the History for a node's speaker.
func NewSpeakerHistory(c *kube.Client, node string) *History {
	return &History{
		client: c, name: kube.NodeObjectName("speaker-", node), node: node, writes: kube.NewQueue[struct{}](1),
	}
}

// Run reads the object, and then writes it until the context ends.
func (h *History) Run(ctx context.Context) {
	for h.read(ctx) != nil {
		if !kube.Sleep(ctx, historyRetry) {
			break
		}
	}
	h.writes.Run(ctx)
}

func (h *History) read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	var stored v1alpha1.History
	object, err := h.client.Read(ctx, kube.Histories, h.name)
	if raw, found := object.(*unstructured.Unstructured); found {
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, &stored)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	h.stored.Store(&stored)
	return nil
}

// Earlier returns the entries that were stored when this process began, and whether they have been read yet.
func (h *History) Earlier() ([]v1alpha1.HistoryEntry, bool) {
	if stored := h.stored.Load(); stored != nil {
		return stored.Entries, true
	}
	return nil, false
}

// Put has the entries replace those stored, as soon as the API server can be reached.
func (h *History) Put(entries []v1alpha1.HistoryEntry) {
	h.writes.Put(struct{}{}, func(ctx context.Context) error {
		if h.fence != nil {
			if err := h.fence(); err != nil {
				return err
			}
		}
		_, err := h.client.Apply(ctx, kube.Histories, &v1alpha1.History{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "History"},
			ObjectMeta: metav1.ObjectMeta{Name: h.name}, Node: h.node, Entries: entries,
		})
		return err
	})
}
