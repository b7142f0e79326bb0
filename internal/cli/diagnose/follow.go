package diagnose

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

const (
	// snapshotPause is the least time between two snapshots from the watches, so that a burst makes few.
	snapshotPause = 100 * time.Millisecond
	// readPause is the least time between two lists of the cluster. A user who may not watch polls at about this pace.
	readPause = time.Second
	// pauseFactor lengthens either pause on a large cluster, to that many times as long as the work took.
	pauseFactor = 2
)

// Follow yields a snapshot of the cluster, and another after each change, until the context ends. It yields an error
// for as long as there can be no complete snapshot, and goes on trying, since the cluster may still be coming up.
func Follow(ctx context.Context, api *kube.Inspector, target Target) iter.Seq2[*Snapshot, error] {
	return func(yield func(*Snapshot, error) bool) {
		for {
			began := time.Now()
			s, err := Read(ctx, api, target)
			if err == nil {
				err = s.Complete()
			}
			took := time.Since(began)
			if ctx.Err() != nil || !yield(s, err) || err == nil && !s.watch(ctx, yield) ||
				!kube.Sleep(ctx, max(readPause-time.Since(began), 0)+pauseFactor*took) {
				return
			}
		}
	}
}

// Successors is Follow for a snapshot that has been taken already. It yields those that come after it.
func (s *Snapshot) Successors(ctx context.Context) iter.Seq2[*Snapshot, error] {
	return func(yield func(*Snapshot, error) bool) {
		if s.watch(ctx, yield) {
			Follow(ctx, s.api, s.target)(yield)
		}
	}
}

// watch yields a snapshot after each change that the watches bring. It returns true if the cluster must be listed
// again, and false if the caller or the context has had enough.
func (s *Snapshot) watch(ctx context.Context, yield func(*Snapshot, error) bool) (relist bool) {
	if len(s.installs) == 0 {
		return true // It may yet appear in any namespace.
	}
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	watches.Go(func() { s.reading.Follow(ctx) })
	check := time.NewTicker(readPause)
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return false
		case <-check.C:
			if !s.reading.Current() {
				return true
			}
		case <-s.Mirror.Changed():
			began := time.Now()
			next := s.snapshot()
			if !next.sameInstall(s) || next.Complete() != nil {
				return true
			}
			if !yield(next, nil) {
				return false
			}
			kube.Sleep(ctx, max(snapshotPause, pauseFactor*time.Since(began)))
		}
	}
}

// sameInstall reports whether Read would still choose the namespace and the class of an earlier snapshot.
func (s *Snapshot) sameInstall(earlier *Snapshot) bool {
	_, otherClass := s.classServed()
	return slices.Equal(s.installs, earlier.installs) && (!otherClass || s.target.LBClass != nil) &&
		slices.Equal(install.CommandLineOf(s.controllerPod()), install.CommandLineOf(earlier.controllerPod()))
}
