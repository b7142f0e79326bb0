package mirror

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/kube"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const testLease = 15 * time.Second

// leaseServer serves node birch's Lease to a mirror, in the fake time of a synctest bubble.
type leaseServer struct {
	mirror *Mirror

	mu      sync.Mutex
	lease   coordinationv1.Lease
	down    bool
	watcher *watch.RaceFreeFakeWatcher
}

func serveLease(t *testing.T, renewedAgo time.Duration) *leaseServer {
	log := slog.New(slog.DiscardHandler)
	s := &leaseServer{mirror: emptyMirror(&kube.Client{Log: log, Errors: kube.NewErrorLog(log, "")})}
	s.lease.Name = kube.LeaseName("birch")
	s.lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: new("birch"), LeaseDurationSeconds: new(int32(testLease.Seconds())),
		RenewTime: new(metav1.NewMicroTime(time.Now().Add(-renewedAgo))),
	}
	s.mirror.watchLeases(source{list: s.list, watch: s.watch})
	go s.mirror.Run(t.Context())
	synctest.Wait()
	return s
}

func (s *leaseServer) list(context.Context, metav1.ListOptions) (runtime.Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, errors.New("connection refused")
	}
	return &coordinationv1.LeaseList{Items: []coordinationv1.Lease{*s.lease.DeepCopy()}}, nil
}

func (s *leaseServer) watch(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, errors.New("connection refused")
	}
	s.watcher = watch.NewRaceFreeFake()
	context.AfterFunc(ctx, s.watcher.Stop)
	return s.watcher, nil
}

func (s *leaseServer) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// renew renews the Lease by a clock that is an hour behind, and tells the watch if asked to.
func (s *leaseServer) renew(watched bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease.Spec.RenewTime = new(metav1.NewMicroTime(time.Now().Add(-time.Hour)))
	if watched {
		s.watcher.Modify(s.lease.DeepCopy())
	}
}

func (s *leaseServer) mustBeAfter(t *testing.T, wait time.Duration, want view.LeaseState) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	if got := s.mirror.leases.state("birch"); got != want {
		t.Fatalf("the Lease's state is %d, want %d", got, want)
	}
}

var leaseStories = map[string]func(*testing.T){
	"runs out by the local clock, and a mere renewal changes nothing": func(t *testing.T) {
		s := serveLease(t, 0)
		<-s.mirror.Changed()
		s.mustBeAfter(t, 10*time.Second, view.LeaseHeld)
		s.renew(true)
		s.mustBeAfter(t, testLease-time.Second, view.LeaseHeld)
		if len(s.mirror.Changed()) > 0 {
			t.Fatal("a renewal woke the loop")
		}
		s.mustBeAfter(t, 2*time.Second, view.LeaseGone)
		<-s.mirror.Changed()
		s.renew(true)
		s.mustBeAfter(t, 0, view.LeaseHeld)
	},
	"one that was long dead gets the time for one renewal": func(t *testing.T) {
		s := serveLease(t, time.Hour)
		s.mustBeAfter(t, kube.LongestRenewal+time.Second, view.LeaseHeld)
		s.mustBeAfter(t, 2*time.Second, view.LeaseGone)
	},
	"a stopping speaker's lasts as long as it says": func(t *testing.T) {
		s := serveLease(t, 0)
		s.lease.Annotations = map[string]string{v1alpha1.StoppingAnnotation: "true"}
		s.lease.Spec.LeaseDurationSeconds = new(int32(60))
		s.renew(true)
		s.mustBeAfter(t, 59*time.Second, view.LeaseStopping)
		s.mustBeAfter(t, 2*time.Second, view.LeaseGone)
	},
	"none runs out during an outage, and its clock restarts afterwards": func(t *testing.T) {
		s := serveLease(t, 0)
		s.setDown(true)
		s.watcher.Stop()
		s.mustBeAfter(t, 10*time.Minute, view.LeaseHeld)
		if s.mirror.Reachable() {
			t.Fatal("the server counts as reachable")
		}
		s.setDown(false)
		s.mustBeAfter(t, testLease-time.Second, view.LeaseHeld)
		s.mustBeAfter(t, 3*time.Second, view.LeaseGone)
	},
	"nor behind a connection that has died in silence": func(t *testing.T) {
		s := serveLease(t, 0)
		s.setDown(true)
		s.mustBeAfter(t, 10*time.Minute, view.LeaseHeld)
	},
	"nor because the watch lags": func(t *testing.T) {
		s := serveLease(t, 0)
		for range 20 {
			s.renew(false)
			s.mustBeAfter(t, kube.LongestRenewal, view.LeaseHeld)
		}
	},
}

func TestLeaseExpiry(t *testing.T) {
	for name, tell := range leaseStories {
		t.Run(name, func(t *testing.T) { synctest.Test(t, tell) })
	}
}

func TestWatchThatNeverEndsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serveLease(t, 0)
		s.mu.Lock()
		stalled := s.watcher
		s.mu.Unlock()
		s.mustBeAfter(t, 10*time.Minute+kube.RequestTimeout+outageRetry, view.LeaseGone)
		if !stalled.IsStopped() || s.watcher == stalled {
			t.Fatal("the store still waits on its first watch")
		}
	})
}
