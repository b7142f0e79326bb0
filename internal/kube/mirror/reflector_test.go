package mirror

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// apiStub serves Namespaces to a store, in the fake time of a synctest bubble, and records the requests.
type apiStub struct {
	mirror *Mirror
	store  *store[*corev1.Namespace, string]

	mu                sync.Mutex
	names             []string
	listErr, watchErr error
	// revision is etcd's, and expiredTokens how many more continue tokens are refused.
	revision, expiredTokens int
	// openTime is how long a watch takes to open.
	openTime time.Duration
	// cutWatches has each watch end as soon as it is open.
	cutWatches     bool
	lists, watches []metav1.ListOptions
	watcher        *watch.RaceFreeFakeWatcher
}

var errForbidden = apierrors.NewForbidden(schema.GroupResource{Resource: "namespaces"}, "", errors.New("no"))

func serveStub(t *testing.T, s *apiStub) *apiStub {
	m := emptyMirror(&kube.Client{Errors: kube.NewErrorLog(slog.New(slog.DiscardHandler), "")})
	s.store = addStore(m, source{list: s.list, watch: s.watch},
		func(ns *corev1.Namespace) *string { return &ns.Name }, func(view.Key, *string, *string) {})
	s.mirror = m
	go m.Run(t.Context())
	synctest.Wait()
	return s
}

func (s *apiStub) list(_ context.Context, opts metav1.ListOptions) (runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &corev1.NamespaceList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(cmp.Or(s.revision, 7))}}
	if opts.Limit == 1 {
		return list, s.listErr // It asks only for the revision.
	}
	s.lists = append(s.lists, opts)
	if opts.Continue != "" && s.expiredTokens > 0 {
		s.expiredTokens--
		return nil, apierrors.NewResourceExpired("the continue token is too old")
	}
	from, _ := strconv.Atoi(opts.Continue)
	to := min(from+cmp.Or(int(opts.Limit), len(s.names)), len(s.names))
	if to < len(s.names) {
		list.Continue = strconv.Itoa(to)
	}
	for _, name := range s.names[from:to] {
		list.Items = append(list.Items, corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	return list, s.listErr
}

func (s *apiStub) watch(_ context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	openTime := s.openTime
	s.mu.Unlock()
	time.Sleep(openTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches = append(s.watches, opts)
	switch {
	case s.watchErr != nil:
		return nil, s.watchErr
	case s.cutWatches:
		return watch.NewEmptyWatch(), nil
	}
	s.watcher = watch.NewRaceFreeFake()
	return s.watcher, nil
}

// step makes a change, lets time pass, and returns the numbers of lists and watches meanwhile.
func (s *apiStub) step(wait time.Duration, change func()) (lists, watches int) {
	s.mu.Lock()
	lists, watches = len(s.lists), len(s.watches)
	change()
	s.mu.Unlock()
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.lists) - lists, len(s.watches) - watches
}

func (s *apiStub) mustHave(t *testing.T, items int, stale bool) {
	t.Helper()
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if len(s.store.items) != items || s.store.stale != stale {
		t.Fatalf("the store has %d items, stale %t; want %d, %t", len(s.store.items), s.store.stale, items, stale)
	}
}

func TestListsAreCurrentAndPaged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &apiStub{}
		for i := range pageSize + 1 {
			s.names = append(s.names, strconv.Itoa(i))
		}
		serveStub(t, s).mustHave(t, pageSize+1, false)
		s.step(time.Second, func() {
			s.names = s.names[1:]
			s.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
		})
		s.mustHave(t, pageSize, false)
		if len(s.lists) != 3 {
			t.Errorf("want two pages, and one after the watch expired; got %v", s.lists)
		}
		for _, opts := range slices.Concat(s.lists, s.watches) {
			if opts.SendInitialEvents != nil || opts.TimeoutSeconds == nil && opts.ResourceVersion != "" {
				t.Errorf("a cache that lags may answer %v", opts)
			}
		}
	})
}

func TestForbiddenWatchBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStub(t, &apiStub{watchErr: errForbidden})
		lists, watches := s.step(20*time.Second, func() { s.names = []string{"new"} })
		if lists > 0 || watches > 14 {
			t.Fatalf("%d lists and %d watches in 20 s", lists, watches)
		}
		s.mustHave(t, 0, true)
		if lists, _ = s.step(10*pollInterval, func() {}); lists > 11 {
			t.Fatalf("%d lists in ten poll intervals", lists)
		}
		s.mustHave(t, 1, true)
		s.step(refusalRetry+outageRetry, func() { s.watchErr = nil })
		s.mustHave(t, 1, false)
	})
}

func TestWatchesThatEndAtOnceBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveStub(t, &apiStub{cutWatches: true})
		if lists, _ := s.step(time.Minute, func() {}); lists > 12 {
			t.Fatalf("%d lists in a minute", lists)
		}
	})
}

func TestErrorThatNeedsOnlyANewWatchGetsNoNewList(t *testing.T) {
	lost := &apierrors.NewInternalError(errors.New("http2: client connection lost")).ErrStatus
	for name, err := range map[string]error{
		"unauthorized": apierrors.NewUnauthorized(""),
		"forbidden":    errForbidden,
		"throttled":    apierrors.NewTooManyRequests("", 1),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := serveStub(t, &apiStub{})
				s.step(time.Minute, func() {
					s.revision = 8
					s.watcher.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "new", ResourceVersion: "8"}})
				})
				s.step(10*time.Second, func() {
					s.watchErr = err
					s.watcher.Error(lost)
				})
				s.mustHave(t, 1, true)
				s.step(refusalRetry, func() { s.watchErr = nil })
				s.mustHave(t, 1, false)
				if from := s.watches[len(s.watches)-1].ResourceVersion; len(s.lists) != 1 || from != "8" {
					t.Errorf("%d lists, and a watch from version %s; want 1, and 8", len(s.lists), from)
				}
			})
		})
	}
}

func TestReturningServerIsNoticedAtOnce(t *testing.T) {
	for _, outage := range []time.Duration{10 * time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := serveStub(t, &apiStub{names: []string{"old"}})
			time.Sleep(time.Minute)
			s.step(outage, func() {
				s.listErr, s.watchErr = syscall.ECONNREFUSED, syscall.ECONNREFUSED
				s.watcher.Stop()
			})
			s.mustHave(t, 1, true)
			s.step(outageRetry+firstRetry, func() { s.listErr, s.watchErr = nil, nil })
			s.mustHave(t, 1, false)
		})
	}
}

func TestExpiredContinueTokenDeletesNothing(t *testing.T) {
	for _, expired := range []int{1, 1000} {
		synctest.Test(t, func(t *testing.T) {
			s := &apiStub{}
			for i := range 1200 {
				s.names = append(s.names, strconv.Itoa(i))
			}
			serveStub(t, s)
			s.step(time.Second, func() {
				s.expiredTokens = expired
				s.watcher.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
			})
			s.mustHave(t, 1200, false)
			if items, err := s.store.fetch(t.Context()); len(items) != 1200 {
				t.Errorf("a single reading has %d objects, and the error %v", len(items), err)
			}
		})
	}
}

func TestRestoredEtcdIsListedAgain(t *testing.T) {
	for name, restore := range map[string]struct {
		meanwhile error
		openTime  time.Duration
		revision  int
	}{
		"connections were refused, and the revision has caught up": {syscall.ECONNREFUSED, 0, 200},
		"there was no route":                        {syscall.EHOSTUNREACH, 0, 200},
		"a proxy answered for the server":           {apierrors.NewServiceUnavailable(""), 0, 200},
		"a proxy held the request back":             {nil, 5 * time.Second, 200},
		"no outage was seen, as after a long stall": {nil, 0, 50},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := serveStub(t, &apiStub{names: []string{"kept", "lost"}, revision: 100})
				time.Sleep(time.Minute)
				s.step(3*time.Second, func() {
					s.names, s.revision = s.names[:1], restore.revision
					s.watchErr, s.openTime = restore.meanwhile, restore.openTime
					s.watcher.Stop()
				})
				s.step(5*time.Second, func() { s.watchErr, s.openTime = nil, 0 })
				s.mustHave(t, 1, false)
			})
		})
	}
}

func TestListThatHangsAfterItsFirstPageStaysUnreadable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &apiStub{names: make([]string, pageSize+1)}
		list := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
			if opts.Continue == "" {
				return s.list(ctx, opts)
			}
			<-ctx.Done()
			return nil, ctx.Err()
		}
		m := emptyMirror(&kube.Client{Errors: kube.NewErrorLog(slog.New(slog.DiscardHandler), "")})
		addStore(m, source{list: list, watch: s.watch},
			func(ns *corev1.Namespace) *string { return &ns.Name }, func(view.Key, *string, *string) {})
		go m.Run(t.Context())
		time.Sleep(kube.RequestTimeout + kube.RequestTimeout/2)
		if got := m.Unreadable(); len(got) != 1 {
			t.Errorf("during the second try, unreadable are %q", got)
		}
	})
}

func TestResourceThatCannotBeListedIsUnreadable(t *testing.T) {
	noCRD := apierrors.NewNotFound(schema.GroupResource{Resource: "namespaces"}, "")
	for _, tt := range []struct {
		name              string
		listErr, watchErr error
		fromTheStart      bool
		unreadable        int
	}{
		{"forbidden from the start", errForbidden, errForbidden, true, 1},
		{"forbidden later", errForbidden, errForbidden, false, 1},
		{"only the watch is forbidden", nil, errForbidden, false, 0},
		{"no CRD from the start", noCRD, noCRD, true, 1},
		{"the CRD has gone", noCRD, noCRD, false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &apiStub{}
			if tt.fromTheStart {
				s.listErr = tt.listErr
			}
			serveStub(t, s).step(2*pollInterval, func() {
				if s.listErr, s.watchErr = tt.listErr, tt.watchErr; s.watcher != nil {
					s.watcher.Stop()
				}
			})
			if got := s.mirror.Unreadable(); len(got) != tt.unreadable {
				t.Errorf("%s: unreadable are %q", tt.name, got)
			}
		})
	}
}
