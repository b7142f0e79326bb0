// Package mirror watches the objects that a role decides from, and keeps a small view of each.
package mirror

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// Mirror holds small views of the objects that a role decides from. Its watches only record what has changed; the
// role's one loop waits on Changed, calls Drain and reads the views. Nothing that it returns may be changed.
type Mirror struct {
	client  *kube.Client
	lbClass view.Class
	// forController is true if the mirror also keeps what only the controller needs.
	forController bool
	// node is the speaker's, in a speaker's mirror.
	node    string
	tasks   []func(context.Context)
	readers []*reader
	wake    wake.Signal

	mu sync.Mutex
	// unlisted has the resources whose first list has yet to succeed.
	unlisted map[string]*syncState
	// stores has all that the mirror runs, by resource.
	stores  map[string]*syncState
	dirty   dirty
	backlog backlog
	serviceMirror
	nodeMirror
	configMirror
}

type dirty struct {
	services     map[view.Key]struct{}
	namespaces   map[string]struct{}
	nodes        bool
	config       bool
	configStatus bool
}

// Changes says what has changed since the last Drain. The first has everything.
type Changes struct {
	// Services have appeared, changed or gone, or their endpoints or the speakers' reports on them have. A report can
	// name a Service that does not exist.
	Services []view.Key
	// Nodes is true if Mirror.Nodes returns something else than before.
	Nodes bool
	// Config is true if Mirror.ConfigInput does.
	Config bool
	// ConfigStatus is true if what the controller has written about the configuration has changed.
	ConfigStatus bool
	// Namespaces have new labels. Only the controller's mirror watches them.
	Namespaces []string
}

// ForSpeaker makes a mirror for a node's speaker.
func ForSpeaker(client *kube.Client, lbClass view.Class, node string) *Mirror {
	return newMirror(client, lbClass, node)
}

// ForController makes a mirror for the controller.
func ForController(client *kube.Client, lbClass view.Class) *Mirror {
	return newMirror(client, lbClass, "")
}

func newMirror(client *kube.Client, lbClass view.Class, node string) *Mirror {
	m := emptyMirror(client)
	m.lbClass, m.forController, m.node = lbClass, node == "", node
	m.watchServices()
	m.watchNodes()
	m.watchConfig()
	return m
}

func emptyMirror(client *kube.Client) *Mirror {
	return &Mirror{
		client: client, wake: wake.New(), unlisted: map[string]*syncState{},
		stores: map[string]*syncState{},
		dirty:  dirty{services: map[view.Key]struct{}{}, namespaces: map[string]struct{}{}, nodes: true, config: true},
	}
}

// newStore makes a store that shares the mirror's lock, and that a Reading lists.
func newStore[O metav1.Object, V any](
	m *Mirror, from source, toView func(O) *V, changed func(key view.Key, old, now *V),
) *store[O, V] {
	s := &store[O, V]{
		source: from, client: m.client, view: toView, mu: &m.mu, changed: changed, items: map[view.Key]*V{},
	}
	m.readers = append(m.readers, s.reader())
	return s
}

// addStore makes a store that runs with the mirror, and without whose first list the mirror is not complete.
func addStore[O metav1.Object, V any](
	m *Mirror, from source, toView func(O) *V, changed func(key view.Key, old, now *V),
) *store[O, V] {
	s := newStore(m, from, toView, changed)
	m.unlisted[from.resource], m.stores[from.resource] = &s.syncState, &s.syncState
	s.synced = func() {
		delete(m.unlisted, from.resource)
		m.signal()
	}
	m.tasks = append(m.tasks, s.run)
	return s
}

// Run keeps the mirror up to date until the context ends.
func (m *Mirror) Run(ctx context.Context) {
	var tasks sync.WaitGroup
	for _, task := range m.tasks {
		tasks.Go(func() { task(ctx) })
	}
	tasks.Wait()
}

// Changed delivers when there is something to drain. It first does so when everything has been listed, so a role never
// acts on half a picture.
func (m *Mirror) Changed() <-chan struct{} { return m.wake }

// Progress reports whether everything has been listed once, and if not, the resources whose latest list failed.
func (m *Mirror) Progress() (complete bool, failing []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, resource := range slices.Sorted(maps.Keys(m.unlisted)) {
		if m.unlisted[resource].listFailed {
			failing = append(failing, resource)
		}
	}
	return len(m.unlisted) == 0, failing
}

// Drain returns what has changed, and brings Nodes up to date. Only one goroutine may call it, and only once
// Changed has delivered.
func (m *Mirror) Drain() Changes {
	m.mu.Lock()
	was := m.dirty
	m.dirty = dirty{services: map[view.Key]struct{}{}, namespaces: map[string]struct{}{}}
	changes := Changes{Nodes: was.nodes && m.joinNodes(), Config: was.config, ConfigStatus: was.configStatus}
	m.mu.Unlock()

	changes.Services = slices.SortedFunc(maps.Keys(was.services), view.Key.Compare)
	changes.Namespaces = slices.Sorted(maps.Keys(was.namespaces))
	return changes
}

// signal has Changed deliver: at once or, in a burst, at the end of a batch.
func (m *Mirror) signal() {
	if len(m.unlisted) > 0 {
		return
	}
	now := time.Now()
	m.backlog.changes.note(now)
	switch {
	case !m.backlog.changes.inBurst(now):
		m.wake.Send()
	case !now.Before(m.backlog.batchEnd):
		m.backlog.batchEnd = now.Add(batchTime)
		time.AfterFunc(batchTime, m.wake.Send)
	}
}

func (m *Mirror) touchService(key view.Key) {
	m.dirty.services[key] = struct{}{}
	m.signal()
}

func (m *Mirror) touchNodes() {
	m.dirty.nodes = true
	m.signal()
}

// Client returns the connection through which the mirror reads.
func (m *Mirror) Client() *kube.Client { return m.client }
