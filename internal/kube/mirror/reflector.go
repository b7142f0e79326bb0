package mirror

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	firstRetry = 100 * time.Millisecond
	// outageRetry is the longest wait after a failed list or an unanswered watch, so that a returning server is noticed
	// at once. Such requests cost it next to nothing.
	outageRetry = time.Second
	// refusalRetry is the longest wait after a watch that was refused, or that ended early.
	refusalRetry = 5 * time.Second
	// pollInterval is how often a resource that cannot be watched is listed, so that its changes still arrive.
	pollInterval = 30 * time.Second
	// A watch that has lasted this long was sound, so the waits start afresh.
	soundWatch = 5 * time.Second
	// watchOpenTimeout ends client-go's own ten retries, after which it would return an empty watch and no error.
	watchOpenTimeout = 10 * time.Second
	// slowOpen is less than an API server needs to restart. A proxy, or client-go's retries, may hide that it did.
	slowOpen = 2 * time.Second
	// keepRecheck is how often a store that keeps deleted objects lists again, to see whether it still should.
	keepRecheck = 10 * time.Second
)

var (
	errRecheck       = errors.New("deleted objects are being kept")
	errMaybeRestored = errors.New("etcd may have been restored from a snapshot")
)

// backoff gives waits that double up to a limit. Each is cut by up to a half, so that speakers do not retry in step.
func backoff(limit time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: firstRetry / 2, Factor: 2, Jitter: 1, Steps: math.MaxInt, Cap: limit / 2}.DelayFunc()
}

// run keeps the store up to date with client-go's Reflector until the context ends. The Reflector's own loop has one
// backoff for all, but a list that failed is cheap to repeat, and one that led to no sound watch is not.
func (s *store[O, V]) run(ctx context.Context) {
	link := &reflectorLink[O, V]{ctx: ctx, store: s, stopWatch: func() {}, refused: backoff(refusalRetry)}
	defer func() { link.stopWatch() }()
	options := cache.ReflectorOptions{Name: s.resource, Backoff: &wait.Backoff{Duration: firstRetry}}
	if s.keep != nil {
		options.ResyncPeriod = keepRecheck
	}
	reflector := cache.NewReflectorWithOptions(link.listWatch(), nil, link, options)
	// A lost connection ends a watch with an internal error, and calls for no new list.
	reflector.MaxInternalErrorRetryDuration = pollInterval

	failed, listed := backoff(outageRetry), backoff(pollInterval)
	for delay := time.Duration(0); kube.Sleep(ctx, delay); {
		began := time.Now()
		err := reflector.ListAndWatchWithContext(ctx)
		s.setStale(true)
		link.watchBegan = time.Time{}
		if time.Since(began) > soundWatch {
			failed, listed = backoff(outageRetry), backoff(pollInterval)
		}
		if delay = failed(); err == nil {
			delay = listed()
		}
	}
}

// reflectorLink joins a store to a Reflector: it opens the watches, and is the cache.ReflectorStore.
type reflectorLink[O metav1.Object, V any] struct {
	// ctx is run's. The methods of a ReflectorStore are given none.
	ctx   context.Context
	store *store[O, V]
	// watchBegan is when the last watch since the last list was asked for, and watchDue when it was to end.
	watchBegan, watchDue time.Time
	stopWatch            context.CancelFunc
	refused              wait.DelayFunc
}

// pagedListWatch has a Reflector list by pages. In a streamed list it would hold every object whole until the end, and
// might start from a cache that lags.
type pagedListWatch struct{ *cache.ListWatch }

func (pagedListWatch) IsWatchListSemanticsUnSupported() bool { return true }

func (l *reflectorLink[O, V]) listWatch() pagedListWatch {
	return pagedListWatch{&cache.ListWatch{ListWithContextFunc: l.store.listAll, WatchFuncWithContext: l.watch}}
}

// watch opens a watch. A Reflector lists again after most errors, so this returns one only if a list is called for.
func (l *reflectorLink[O, V]) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	var delay time.Duration
	resuming := !l.watchBegan.IsZero()
	if resuming {
		if time.Since(l.watchBegan) > soundWatch {
			l.refused = backoff(refusalRetry)
		}
		if time.Now().Before(l.watchDue) {
			l.store.setStale(true)
			delay = l.refused()
		}
	}
	unanswered, giveUp := backoff(outageRetry), time.Now().Add(pollInterval)
	for wasAway := false; kube.Sleep(ctx, delay); {
		events, err := l.open(ctx, opts)
		if l.store.client.Errors.Note("watch", l.store.resource, err) == nil {
			// After a restore the server takes a watch from any version, and sends nothing of what was undone. The
			// revision alone does not show a restore, since new writes soon take it past ours.
			slow := time.Since(l.watchBegan) > slowOpen
			if wasAway || resuming && (slow || !l.hasReached(ctx, opts.ResourceVersion)) {
				events.Stop()
				return nil, errMaybeRestored
			}
			l.store.setStale(false)
			return events, nil
		}
		l.store.setStale(true)
		switch {
		case apierrors.IsNotFound(err), apierrors.IsResourceExpired(err), apierrors.IsGone(err):
			return nil, err
		case time.Now().After(giveUp):
			return nil, fmt.Errorf("no watch for %v", pollInterval)
		case apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err):
			delay = l.refused()
		default:
			delay, wasAway = unanswered(), wasAway || !apierrors.IsUnauthorized(err)
		}
	}
	return nil, ctx.Err()
}

// hasReached reports whether the resource is known to be at a version, or past it.
func (l *reflectorLink[O, V]) hasReached(ctx context.Context, version string) bool {
	ctx, cancel := context.WithTimeout(ctx, watchOpenTimeout)
	defer cancel()
	s := l.store
	first, err := s.list(ctx, metav1.ListOptions{LabelSelector: s.labels, FieldSelector: s.fields, Limit: 1})
	if err != nil {
		return false
	}
	list, err := meta.ListAccessor(first)
	if err != nil {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(list.GetResourceVersion(), version)
	return err == nil && order >= 0
}

func (l *reflectorLink[O, V]) open(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.LabelSelector, opts.FieldSelector = l.store.labels, l.store.fields
	l.watchBegan = time.Now()
	l.watchDue = l.watchBegan.Add(time.Duration(*opts.TimeoutSeconds) * time.Second)
	l.stopWatch()
	// A proxy that has stalled the watch may hold back its end too.
	ctx, l.stopWatch = context.WithDeadline(ctx, l.watchDue.Add(kube.RequestTimeout))
	slow := time.AfterFunc(watchOpenTimeout, l.stopWatch)
	events, err := l.store.watch(ctx, opts)
	if !slow.Stop() && err != nil {
		return nil, context.DeadlineExceeded
	}
	return events, err
}

func (l *reflectorLink[O, V]) Add(object any) error { return l.Update(object) }

func (l *reflectorLink[O, V]) Update(object any) error {
	s := l.store
	v := s.view(object.(O))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(keyOf(object.(O)), v)
	return nil
}

func (l *reflectorLink[O, V]) Delete(object any) error {
	s, key := l.store, keyOf(object.(O))
	if s.items[key] == nil {
		return nil
	}
	keep, err := s.keepTest(l.ctx, []view.Key{key})
	if err != nil {
		// The object stays until the next list decides.
		keep = func(*V) bool { return true }
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(key, keep)
	return nil
}

func (l *reflectorLink[O, V]) Replace(list []any, _ string) error {
	items := make(map[view.Key]*V, len(list))
	for _, object := range list {
		item := object.(*listItem[V])
		items[item.key] = item.view
	}
	return l.store.replace(l.ctx, items)
}

// Resync makes the Reflector list again, by failing, while the store keeps deleted objects.
func (l *reflectorLink[O, V]) Resync() error {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if l.store.keeping {
		return errRecheck
	}
	return nil
}
