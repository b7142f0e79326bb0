package mirror

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// clockGrain allows for two times that are each cut to whole seconds, and for a renewal that is on its way.
const clockGrain = 2 * time.Second

// reader is a store, as a Reading uses it.
type reader struct {
	resource string
	list     func(context.Context) error
	// watch is nil for a resource that is only ever listed.
	watch func(context.Context)
	state *syncState
	// err is why the list failed.
	err error
}

func (s *store[O, V]) reader() *reader {
	r := &reader{resource: s.resource, list: s.refresh, state: &s.syncState}
	if s.watch != nil {
		r.watch = s.run
	}
	return r
}

// Reading is the command line's mirror. Unlike a role's it lists once, hands back what failed, and knows at once whose
// Leases have run out. It may then be followed.
type Reading struct {
	// Mirror has all that the controller decides from. It must not be run.
	Mirror *Mirror

	api *kube.Inspector
	// tracked are the resources that only the command line reads.
	tracked []*reader
	leases  map[view.Key]*coordinationv1.Lease
	// lapsed has the Leases that had run out when they were listed, and have not been renewed since.
	lapsed map[view.Key]bool
}

// NewReading prepares to read what the controller of an install would.
func NewReading(api *kube.Inspector, namespace string, lbClass view.Class) *Reading {
	client := api.In(namespace)
	r := &Reading{Mirror: ForController(client, lbClass), api: api, lapsed: map[view.Key]bool{}}
	whole := func(lease *coordinationv1.Lease) *coordinationv1.Lease { return lease }
	r.leases = newStore(r.Mirror, sourceOf(kube.LeasesResource, "", client.Builtin.Leases(namespace)), whole,
		func(key view.Key, old, now *coordinationv1.Lease) {
			if r.lapsed[key] || holderOf(old) != holderOf(now) {
				delete(r.lapsed, key)
				r.Mirror.signal()
			}
		}).items
	return r
}

// Tracked is a resource that a Reading keeps besides the controller's.
type Tracked[T any] struct {
	store  *store[*unstructured.Unstructured, T]
	reader *reader
}

// Track adds a resource to a Reading that has yet to be listed. T need have only the fields that are used, and a change
// to any other goes unreported.
func Track[T any](r *Reading, resource schema.GroupVersionResource, namespace, labels string) Tracked[T] {
	m := r.Mirror
	from := custom(m.client, resource, namespace)
	from.labels = labels
	s := &store[*unstructured.Unstructured, T]{
		source: from, client: m.client, mu: &m.mu, items: map[view.Key]*T{},
		view: decoded(func(object *T) *T { return object }), changed: func(view.Key, *T, *T) { m.signal() },
	}
	t := Tracked[T]{s, s.reader()}
	r.tracked = append(r.tracked, t.reader)
	return t
}

// Get returns the objects by namespace and name, or why they could not be listed.
func (t Tracked[T]) Get() ([]T, error) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	var objects []T
	for _, key := range slices.SortedFunc(maps.Keys(t.store.items), view.Key.Compare) {
		objects = append(objects, *t.store.items[key])
	}
	return objects, t.reader.err
}

// List lists everything. It returns the error of each of the controller's resources that it could not, and that is
// therefore empty in the mirror.
func (r *Reading) List(ctx context.Context) (unread map[string]error) {
	m, began := r.Mirror, time.Now()
	var lists sync.WaitGroup
	for _, each := range r.readers() {
		lists.Go(func() { each.err = each.list(ctx) })
	}
	lists.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	unread = map[string]error{}
	for _, each := range m.readers {
		if each.err != nil {
			unread[each.resource] = each.err
			delete(m.unlisted, each.resource)
		}
	}
	listed := r.api.Now().Add(-time.Since(began))
	for key, lease := range r.leases {
		r.lapsed[key] = lapsedAt(lease, listed)
		if clock := m.leases[holderOf(lease)]; clock != nil && lease.Name == kube.LeaseName(holderOf(lease)) {
			clock.expired = r.lapsed[key]
		}
	}
	return unread
}

// Follow watches whatever List could list, until the context ends.
func (r *Reading) Follow(ctx context.Context) {
	var watches sync.WaitGroup
	for _, each := range r.readers() {
		if each.err == nil && each.watch != nil {
			watches.Go(func() { each.watch(ctx) })
		}
	}
	watches.Wait()
}

// Current reports whether a Reading that is followed can still be trusted. It cannot if a watch has been lost, or if a
// Lease has run out: only a new list tells a holder that has gone from a server that has fallen silent.
func (r *Reading) Current() bool {
	r.Mirror.mu.Lock()
	defer r.Mirror.mu.Unlock()
	for key, lease := range r.leases {
		if !r.lapsed[key] && lapsedAt(lease, r.api.Now()) {
			return false
		}
	}
	return !slices.ContainsFunc(r.readers(), func(each *reader) bool { return each.state.stale })
}

// Leader returns the controller whose Lease is in date, or "".
func (r *Reading) Leader() string {
	r.Mirror.mu.Lock()
	defer r.Mirror.mu.Unlock()
	key := view.Key{Namespace: r.Mirror.client.Namespace, Name: kube.LeaderLease}
	if r.lapsed[key] {
		return ""
	}
	return holderOf(r.leases[key])
}

func (r *Reading) readers() []*reader { return slices.Concat(r.Mirror.readers, r.tracked) }

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// lapsedAt reports whether a Lease has run out. A role watches it for that long to know. One look has to go by when the
// API server saw it written, since the holder's own clock may be wrong. But Kubernetes 1.24 notes that time only when
// the set of fields changes, so a renewal counts too if the holder dated it close to now.
func lapsedAt(lease *coordinationv1.Lease, now time.Time) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second + clockGrain
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && now.Sub(entry.Time.Time) <= duration {
			return false
		}
	}
	return lease.Spec.RenewTime == nil || now.Sub(lease.Spec.RenewTime.Time).Abs() > duration
}
