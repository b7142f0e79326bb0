package mirror

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// crdServer serves one CRD and one object of its kind to a store, in the fake time of a synctest bubble.
type crdServer struct {
	dynamic.NamespaceableResourceInterface
	store *store[*unstructured.Unstructured, configObject]

	mu          sync.Mutex
	crd, object *unstructured.Unstructured
	watcher     *watch.RaceFreeFakeWatcher
}

func createdNow() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetName("lan")
	object.SetUID(types.UID(time.Now().String()))
	object.SetCreationTimestamp(metav1.Now())
	return object
}

func serveCRD(t *testing.T) *crdServer {
	log := slog.New(slog.DiscardHandler)
	s := &crdServer{crd: createdNow(), object: createdNow()}
	client := &kube.Client{Log: log, Errors: kube.NewErrorLog(log, ""), Dynamic: s}
	s.store = newStore(emptyMirror(client), source{list: s.list, watch: s.watch}, viewConfigObject,
		func(view.Key, *configObject, *configObject) {})
	s.store.keep = (&crdWatch{client: client}).wentWithCRD
	go s.store.run(t.Context())
	s.mustHaveAfter(t, time.Second, 1)
	return s
}

func (s *crdServer) Resource(schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	return s
}

func (s *crdServer) Get(context.Context, string, metav1.GetOptions, ...string) (*unstructured.Unstructured, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.crd == nil {
		return nil, apierrors.NewNotFound(crds.GroupResource(), "")
	}
	return s.crd, nil
}

func (s *crdServer) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &unstructured.UnstructuredList{}
	if s.crd == nil {
		return nil, apierrors.NewNotFound(crds.GroupResource(), "")
	}
	if s.object != nil {
		list.Items = append(list.Items, *s.object.DeepCopy())
	}
	return list, nil
}

func (s *crdServer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watcher = watch.NewRaceFreeFake()
	context.AfterFunc(ctx, s.watcher.Stop)
	time.AfterFunc(time.Duration(*options.TimeoutSeconds)*time.Second, s.watcher.Stop)
	return s.watcher, nil
}

// set replaces both. The object's going is told to the watch, which ends with its CRD.
func (s *crdServer) set(crd, object *unstructured.Unstructured) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object != nil {
		s.watcher.Add(object.DeepCopy())
	} else if s.object != nil {
		s.watcher.Delete(s.object.DeepCopy())
	}
	if crd != s.crd {
		s.watcher.Stop()
	}
	s.crd, s.object = crd, object
}

func (s *crdServer) mustHaveAfter(t *testing.T, wait time.Duration, want int) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	if got := len(s.store.items); got != want {
		t.Fatalf("%d objects are in force, want %d", got, want)
	}
}

func TestObjectThatGoes(t *testing.T) {
	for name, tell := range map[string]func(*testing.T, *crdServer){
		"alone is withdrawn at once": func(t *testing.T, s *crdServer) {
			s.set(s.crd, nil)
			s.mustHaveAfter(t, 0, 0)
		},
		"with its CRD stays until a minute after that is back": func(t *testing.T, s *crdServer) {
			s.set(nil, nil)
			s.mustHaveAfter(t, time.Hour, 1)
			s.set(createdNow(), nil)
			s.mustHaveAfter(t, restoreTime, 1)
			s.mustHaveAfter(t, keepRecheck+2*time.Second, 0)
		},
		"stays even if the CRD was never seen missing": func(t *testing.T, s *crdServer) {
			s.set(createdNow(), nil)
			s.mustHaveAfter(t, restoreTime/2, 1)
		},
		"and is restored can be deleted again at once": func(t *testing.T, s *crdServer) {
			s.set(createdNow(), nil)
			s.mustHaveAfter(t, 5*time.Second, 1)
			s.set(s.crd, createdNow())
			s.mustHaveAfter(t, time.Second, 1)
			s.set(s.crd, nil)
			s.mustHaveAfter(t, 0, 0)
		},
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { tell(t, serveCRD(t)) }) })
	}
}

func TestDeletedSpeakerCountsWhileItsLeaseIsHeld(t *testing.T) {
	key := view.Key{Name: "birch"}
	m := &Mirror{client: &kube.Client{}, nodeMirror: nodeMirror{
		nodes: map[view.Key]*view.Node{key: {Name: key.Name}}, speakers: map[view.Key]*view.Speaker{key: {}},
		leases: leaseClocks{key.Name: {}},
	}}
	m.joinNodes()
	clear(m.speakers)
	if m.joinNodes() || m.Shows(&v1alpha1.Speaker{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}) {
		t.Fatal("want the node as it was, and its speaker to write the object again")
	}
	m.leases[key.Name].expired = true
	if !m.joinNodes() || m.Nodes()[key.Name].Speaker != nil {
		t.Fatal("the Speaker has outlasted its Lease")
	}
}
