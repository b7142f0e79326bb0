package kube

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// leaseStore is an API server with room for one Lease.
type leaseStore struct {
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
}

// replica is a candidate with its own connection to the store, in the fake time of a synctest bubble.
type replica struct {
	*leaseStore
	cutOff atomic.Bool
	stop   context.CancelFunc
	// term is nil unless it leads.
	term    atomic.Pointer[Term]
	follows atomic.Pointer[string]
}

var (
	errCutOff = errors.New("no route to host")
	leases    = coordinationv1.Resource("leases")
)

func (r *replica) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.cutOff.Load():
		return &coordinationv1.Lease{}, errCutOff
	case r.lease == nil:
		return &coordinationv1.Lease{}, apierrors.NewNotFound(leases, LeaderLease)
	}
	return r.lease.DeepCopy(), nil
}

func (r *replica) Create(
	ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions,
) (*coordinationv1.Lease, error) {
	return r.Update(ctx, lease, metav1.UpdateOptions{})
}

func (r *replica) Update(
	_ context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions,
) (*coordinationv1.Lease, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.cutOff.Load():
		return nil, errCutOff
	case lease.ResourceVersion != ptr.Deref(r.lease, coordinationv1.Lease{}).ResourceVersion:
		return nil, apierrors.NewConflict(leases, LeaderLease, errors.New("it has changed"))
	}
	r.version++
	r.lease = lease.DeepCopy()
	r.lease.ResourceVersion = strconv.Itoa(r.version)
	return r.lease.DeepCopy(), nil
}

func (s *leaseStore) start(t *testing.T, identity string) *replica {
	ctx, stop := context.WithCancel(t.Context())
	r := &replica{leaseStore: s, stop: stop}
	c := candidate{r, NewErrorLog(slog.New(slog.DiscardHandler), ""), identity}
	go c.run(ctx, func(leader string) { r.follows.Store(&leader) }, func(ctx context.Context, term Term) {
		r.term.Store(&term)
		<-ctx.Done()
		r.term.Store(nil)
	})
	synctest.Wait()
	return r
}

func (r *replica) mayWrite() bool {
	term := r.term.Load()
	return term != nil && term.Check() == nil
}

// mustLeadAfter fails if both replicas may ever write during the wait, or if at its end the wrong one may.
func mustLeadAfter(t *testing.T, wait time.Duration, leader, other *replica) {
	t.Helper()
	for end := time.Now().Add(wait); time.Now().Before(end); {
		time.Sleep(100 * time.Millisecond)
		if synctest.Wait(); leader.mayWrite() && other.mayWrite() {
			t.Fatal("both replicas may write")
		}
	}
	if !leader.mayWrite() {
		t.Fatalf("the replica does not lead after %v", wait)
	}
}

var leaderStories = map[string]func(t *testing.T, first, second *replica){
	"the first keeps the Lease, and the second knows who has it": func(t *testing.T, first, second *replica) {
		term := first.term.Load()
		mustLeadAfter(t, 5*time.Minute, first, second)
		if first.term.Load() != term || ptr.Deref(second.follows.Load(), "") != "first" {
			t.Fatal("want one unbroken term, which the second was told of")
		}
	},
	"a leader that stops hands over at once": func(t *testing.T, first, second *replica) {
		first.stop()
		mustLeadAfter(t, leaderPoll, second, first)
	},
	"a leader that is cut off stops writing first, and then stands by": func(t *testing.T, first, second *replica) {
		first.cutOff.Store(true)
		mustLeadAfter(t, leaderDuration+2*leaderPoll, second, first)
		first.cutOff.Store(false)
		mustLeadAfter(t, time.Minute, second, first)
		if first.term.Load() != nil || ptr.Deref(first.follows.Load(), "") != "second" {
			t.Fatal("the old leader does not stand by")
		}
	},
	"a short outage ends no term": func(t *testing.T, first, second *replica) {
		term := first.term.Load()
		first.cutOff.Store(true)
		mustLeadAfter(t, leaderWriteLimit-time.Second, first, second)
		first.cutOff.Store(false)
		if mustLeadAfter(t, time.Minute, first, second); first.term.Load() != term {
			t.Fatal("the term ended")
		}
	},
	"after a long outage the leader resumes at once": func(t *testing.T, first, second *replica) {
		first.cutOff.Store(true)
		second.cutOff.Store(true)
		if time.Sleep(time.Minute); first.term.Load() != nil {
			t.Fatal("the term has outlasted the Lease")
		}
		first.cutOff.Store(false)
		mustLeadAfter(t, leaderPoll, first, second)
	},
	"deleting the Lease makes no second leader": func(t *testing.T, first, second *replica) {
		first.mu.Lock()
		first.lease = nil
		first.mu.Unlock()
		mustLeadAfter(t, time.Minute, first, second)
	},
	"a leader that was killed and restarted does not wait": func(t *testing.T, first, second *replica) {
		first.cutOff.Store(true)
		first.stop()
		mustLeadAfter(t, 0, first.start(t, "first"), second)
	},
}

func TestLeaderElection(t *testing.T) {
	for name, tell := range leaderStories {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := &leaseStore{}
				tell(t, store.start(t, "first"), store.start(t, "second"))
			})
		})
	}
}
