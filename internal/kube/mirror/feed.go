package mirror

import (
	"context"
	"errors"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// pageSize bounds how many whole objects are in memory at once.
	pageSize = 500
	// A feed tries again after 0.1 s, then at most 1 s later, so that a returning server is noticed at once.
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Second
	// watchSeconds has the server end a watch now and then, in case something between us has stalled it.
	watchSeconds = 600
	// While a feed holds on to objects that have gone, it lists this often to see whether it still should.
	keptSeconds = 10
)

var errWatchCut = errors.New("the watch ended at once")

// source is the part of a typed or dynamic client that a feed reads from.
type source struct {
	// resource is spelt as in an RBAC rule, with its group.
	resource string
	selector string
	list     func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch    func(context.Context, metav1.ListOptions) (watch.Interface, error)
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func sourceOf[L runtime.Object](resource, selector string, client listWatcher[L]) source {
	list := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, opts)
	}
	return source{resource: resource, selector: selector, list: list, watch: client.Watch}
}

// feed keeps a small view V of each object O of one resource. It stands in for a client-go informer, which starts
// from a list that may be stale, holds that whole list in memory, waits up to a minute between tries, and does not say
// when it has lost touch.
type feed[O metav1.Object, V any] struct {
	source
	mirror   *Mirror
	required bool
	// view returns nil for an object of no interest.
	view func(O) *V
	// changed is called with the mirror locked. A view is nil where there is none.
	changed func(key view.Key, old, now *V)
	// relisted, if set, is called with the mirror locked after each list.
	relisted func()
	// keep, if set, returns a test of which deletions to overlook for now. kept is true while some are.
	keep func(context.Context) (func(*V) bool, error)
	kept bool

	// These are guarded by the mirror's lock.
	items  map[view.Key]*V
	listed bool
	stale  bool
}

func keyOf(object metav1.Object) view.Key {
	return view.Key{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (f *feed[O, V]) run(ctx context.Context) {
	delay := firstRetry
	for {
		began := time.Now()
		version, err := f.relist(ctx)
		for err == nil {
			if version, err = f.follow(ctx, version); err == nil && f.kept {
				version, err = f.relist(ctx)
			}
		}
		f.mirror.mu.Lock()
		f.stale = true
		f.mirror.mu.Unlock()
		if time.Since(began) > kube.RequestTimeout {
			delay = firstRetry
		}
		if !kube.Sleep(ctx, wait.Jitter(delay/2, 1)) {
			return
		}
		delay = min(2*delay, lastRetry)
	}
}

// fetch lists the resource as it is now, never from a cache that may lag.
func (f *feed[O, V]) fetch(ctx context.Context) (items map[view.Key]*V, version string, err error) {
	items = map[view.Key]*V{}
	opts := metav1.ListOptions{LabelSelector: f.selector, Limit: pageSize}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
		page, err := f.list(pageCtx, opts)
		cancel()
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			if object, ok := item.(O); ok {
				if v := f.view(object); v != nil {
					items[keyOf(object)] = v
				}
			}
			return nil
		})
		if err != nil {
			return nil, "", err
		}
		list, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		if opts.Continue = list.GetContinue(); opts.Continue == "" {
			return items, list.GetResourceVersion(), nil
		}
	}
}

func (f *feed[O, V]) relist(ctx context.Context) (string, error) {
	items, version, err := f.fetch(ctx)
	if f.mirror.client.Errors.Note("list", f.resource, err) != nil {
		return "", err
	}
	keep, err := f.keepsMissing(ctx, items)
	if err != nil {
		return "", err
	}
	f.mirror.mu.Lock()
	defer f.mirror.mu.Unlock()
	f.kept = false
	for key, v := range f.items {
		switch {
		case items[key] != nil:
		case keep != nil && keep(v):
			f.kept = true
		default:
			f.set(key, nil)
		}
	}
	for key, v := range items {
		f.set(key, v)
	}
	if f.relisted != nil {
		f.relisted()
	}
	f.stale = false
	if f.required && !f.listed {
		f.mirror.feedListed()
	}
	f.listed = true
	return version, nil
}

// keepsMissing returns the test for the objects that a list lacks, if there is one. Only the feed's own goroutine
// changes its items, so it may read them without the lock.
func (f *feed[O, V]) keepsMissing(ctx context.Context, listed map[view.Key]*V) (func(*V) bool, error) {
	for key := range f.items {
		if listed[key] == nil && f.keep != nil {
			return f.keep(ctx)
		}
	}
	return nil, nil
}

// follow applies one watch's events, and returns the version from which to go on.
func (f *feed[O, V]) follow(ctx context.Context, version string) (string, error) {
	seconds := int64(watchSeconds)
	if f.kept {
		seconds = keptSeconds
	}
	// A proxy that has stalled the watch may hold back its end too.
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+kube.RequestTimeout)
	defer cancel()
	events, err := f.watch(ctx, metav1.ListOptions{
		LabelSelector: f.selector, ResourceVersion: version, AllowWatchBookmarks: true, TimeoutSeconds: &seconds,
	})
	if err != nil {
		return "", f.mirror.client.Errors.Note("watch", f.resource, err)
	}
	defer events.Stop()
	began := time.Now()
	for event := range events.ResultChan() {
		object, ok := event.Object.(O)
		if !ok || event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		if err := f.apply(ctx, event.Type, object); err != nil {
			return "", err
		}
		version = object.GetResourceVersion()
	}
	// client-go hands out an empty watch in place of most connection errors.
	if time.Since(began) < time.Second {
		return "", errWatchCut
	}
	return version, ctx.Err()
}

func (f *feed[O, V]) apply(ctx context.Context, change watch.EventType, object O) error {
	var v *V
	switch change {
	case watch.Added, watch.Modified:
		v = f.view(object)
	case watch.Deleted:
		if old := f.items[keyOf(object)]; old != nil && f.keep != nil {
			keep, err := f.keep(ctx)
			if err != nil {
				return err
			}
			if keep(old) {
				f.kept = true
				return nil
			}
		}
	default:
		return nil
	}
	f.mirror.mu.Lock()
	defer f.mirror.mu.Unlock()
	f.set(keyOf(object), v)
	return nil
}

func (f *feed[O, V]) set(key view.Key, v *V) {
	old := f.items[key]
	if reflect.DeepEqual(old, v) {
		return
	}
	if v == nil {
		delete(f.items, key)
	} else {
		f.items[key] = v
	}
	f.mirror.client.Updates.Add(1)
	f.changed(key, old, v)
}
