package diagnose

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Each look reads the whole cluster.
	movePoll = 250 * time.Millisecond
	// This many writes at a time keep a large rebalance short, and the API server responsive.
	parallelRequests = 16
)

// Move carries out a plan. It asks for each move by an annotation, which ranks the node first among equals; waits, for
// up to the limit, until that node answers; and takes the annotation off again, so that nothing stays pinned.
func (s *Snapshot) Move(ctx context.Context, plan Moves, limit time.Duration) (Moves, error) {
	done := Moves{Moves: slices.Clone(plan.Moves)}
	err := s.annotateAll(ctx, done.Moves, func(m Move) string { return strconv.Quote(m.To) })
	if err != nil {
		err = fmt.Errorf("asking for the move: %w", err)
	} else {
		// A move that is not done by the limit is reported as such.
		_ = wait.PollUntilContextTimeout(ctx, movePoll, limit, false, func(ctx context.Context) (bool, error) {
			return s.noteArrivals(ctx, done.Moves), nil
		})
	}
	// The user may have pressed Ctrl-C.
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx),
		withdrawTimeout*time.Duration(1+len(done.Moves)/100))
	defer cancel()
	if left := s.annotateAll(cleanup, done.Moves, func(Move) string { return "null" }); left != nil && err == nil {
		err = fmt.Errorf("the annotation %s could not be removed, and goes on preferring its node "+
			"until you remove it: %w", v1alpha1.MoveAnnotation, left)
	}
	return done, err
}

func (s *Snapshot) annotateAll(ctx context.Context, moves []Move, value func(Move) string) error {
	var writes errgroup.Group
	writes.SetLimit(parallelRequests)
	for _, m := range moves {
		for _, key := range m.keys {
			writes.Go(func() error {
				if err := s.annotate(ctx, key, v1alpha1.MoveAnnotation, value(m)); !apierrors.IsNotFound(err) {
					return err
				}
				return nil
			})
		}
	}
	return writes.Wait()
}

// noteArrivals reads the cluster again, marks the moves that are done, and reports whether all are.
func (s *Snapshot) noteArrivals(ctx context.Context, moves []Move) bool {
	if s.decide(ctx); ctx.Err() != nil {
		return false
	}
	for i, m := range moves {
		elsewhere := func(addr netip.Addr) bool {
			return slices.ContainsFunc(s.allocator.Holders(addr), func(key view.Key) bool {
				owner, _ := s.evaluator.Owner(key, addr)
				// Until the old owner's report has gone, it may still be contesting the move.
				return owner.Node != m.To || slices.ContainsFunc(s.Mirror.L2Statuses(key), func(r view.L2Status) bool {
					return r.Node != m.To && slices.Contains(r.Addresses, addr)
				})
			})
		}
		moves[i].Done = len(s.allocator.Holders(m.Addresses[0])) > 0 && !slices.ContainsFunc(m.Addresses, elsewhere)
	}
	return !slices.ContainsFunc(moves, func(m Move) bool { return !m.Done })
}
