package mirror

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// pageSize bounds how many whole objects are in memory at once.
const pageSize = 500

// store holds a small view V of each object O of one resource. Its run method keeps it up to date.
type store[O metav1.Object, V any] struct {
	source
	client *kube.Client
	// view returns nil for an object of no interest.
	view func(O) *V
	// keep, if set, returns a test of which deleted objects to keep for now.
	keep func(context.Context) (func(*V) bool, error)

	// mu guards the fields below, and is held during the three callbacks.
	mu *sync.Mutex
	// changed is told of each change. A view is nil where there is none.
	changed func(key view.Key, old, now *V)
	// synced, if set, is called after the first list, and resumed when a stale store is being watched again.
	synced, resumed func()
	items           map[view.Key]*V
	syncState
	// keeping is true while items has objects that were deleted.
	keeping bool
}

// syncState says how far a store can be trusted.
type syncState struct {
	// listed is true once a list has succeeded, and listFailed while the latest one has not.
	listed, listFailed bool
	// crdMissing is true while the reason for that is that the resource does not exist.
	crdMissing bool
	// stale is true while a store that was listed may be missing changes.
	stale bool
}

// listItem stands in for an object in a list, so that the whole object can be freed with its page.
type listItem[V any] struct {
	metav1.TypeMeta
	key  view.Key
	view *V
}

// DeepCopyObject shares the view, which is never changed.
func (i *listItem[V]) DeepCopyObject() runtime.Object { return new(*i) }

// listAll returns listItems for the whole resource, or an error. It reads the resource as it is now, never from a cache
// that may lag, so it ignores a Reflector's options.
func (s *store[O, V]) listAll(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	list, _, err := pager.New(s.page).List(ctx, metav1.ListOptions{Limit: pageSize})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listFailed, s.crdMissing = err != nil, apierrors.IsNotFound(err)
	return list, err
}

// page lists one page of listItems. When a continue token has expired, the pager asks for one with no limit.
func (s *store[O, V]) page(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	whole, err := s.list(ctx, metav1.ListOptions{
		LabelSelector: s.labels, FieldSelector: s.fields, Limit: opts.Limit, Continue: opts.Continue,
	})
	if s.client.Errors.Note("list", s.resource, err) != nil {
		return nil, err
	}
	list, err := meta.ListAccessor(whole)
	if err != nil {
		return nil, err
	}
	page := &internalversion.List{}
	page.ResourceVersion, page.Continue = list.GetResourceVersion(), list.GetContinue()
	return page, meta.EachListItem(whole, func(object runtime.Object) error {
		if v := s.view(object.(O)); v != nil {
			page.Items = append(page.Items, &listItem[V]{key: keyOf(object.(O)), view: v})
		}
		return nil
	})
}

// fetch lists the resource, and leaves the store as it is.
func (s *store[O, V]) fetch(ctx context.Context) (map[view.Key]*V, error) {
	list, err := s.listAll(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	items := map[view.Key]*V{}
	return items, meta.EachListItem(list, func(object runtime.Object) error {
		item := object.(*listItem[V])
		items[item.key] = item.view
		return nil
	})
}

// refresh lists the resource into a store that is not being run.
func (s *store[O, V]) refresh(ctx context.Context) error {
	items, err := s.fetch(ctx)
	if err != nil {
		return err
	}
	return s.replace(ctx, items)
}

// replace takes in a list. Only one goroutine changes the items, so that one may read them without the lock.
func (s *store[O, V]) replace(ctx context.Context, items map[view.Key]*V) error {
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(s.items)), func(key view.Key) bool { return items[key] != nil })
	keep, err := s.keepTest(ctx, gone)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keeping = false
	for _, key := range gone {
		s.remove(key, keep)
	}
	for key, v := range items {
		s.set(key, v)
	}
	if !s.listed {
		if s.listed = true; s.synced != nil {
			s.synced()
		}
	}
	return nil
}

// keepTest returns the test of whether to keep objects that have gone. It may ask the API server.
func (s *store[O, V]) keepTest(ctx context.Context, gone []view.Key) (func(*V) bool, error) {
	if s.keep == nil || len(gone) == 0 {
		return func(*V) bool { return false }, nil
	}
	return s.keep(ctx)
}

func (s *store[O, V]) remove(key view.Key, keep func(*V) bool) {
	if keep(s.items[key]) {
		s.keeping = true
	} else {
		s.set(key, nil)
	}
}

func (s *store[O, V]) set(key view.Key, v *V) {
	old := s.items[key]
	if reflect.DeepEqual(old, v) {
		return
	}
	if v == nil {
		delete(s.items, key)
	} else {
		s.items[key] = v
	}
	s.client.Updates.Add(1)
	s.changed(key, old, v)
}

// setStale records whether changes may be going unseen.
func (s *store[O, V]) setStale(stale bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stale && !stale && s.resumed != nil {
		s.resumed()
	}
	s.stale = stale && s.listed
}
