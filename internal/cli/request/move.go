package request

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// This many writes at a time keep a large rebalance short, and the API server responsive.
const parallelRequests = 16

// Move carries out a plan that was made from a snapshot. It asks for each move by an annotation, which ranks the node
// first among equals; waits, for up to the limit, until that node answers; and takes the annotation off again, so that
// nothing stays pinned.
func Move(
	ctx context.Context, api *kube.Inspector, s *diagnose.Snapshot, plan diagnose.Moves, limit time.Duration,
) (diagnose.Moves, error) {
	done := diagnose.Moves{Moves: slices.Clone(plan.Moves)}
	err := askToMove(ctx, api, done.Moves, func(m diagnose.Move) string { return m.To })
	if err != nil {
		err = fmt.Errorf("asking for the move: %w", err)
	} else {
		awaitArrivals(ctx, s, done.Moves, limit)
	}
	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx),
		withdrawTimeout*time.Duration(1+len(done.Moves)/100))
	defer cancel()
	left := askToMove(cleanup, api, done.Moves, func(diagnose.Move) string { return "" })
	if left != nil && err == nil {
		err = fmt.Errorf("the annotation %s could not be removed, and goes on preferring its node "+
			"until you remove it: %w", v1alpha1.MoveAnnotation, left)
	}
	return done, err
}

func askToMove(ctx context.Context, api *kube.Inspector, moves []diagnose.Move, to func(diagnose.Move) string) error {
	var writes errgroup.Group
	writes.SetLimit(parallelRequests)
	for _, m := range moves {
		for _, key := range m.Keys {
			writes.Go(func() error {
				if err := annotate(ctx, api, key, v1alpha1.MoveAnnotation, to(m)); !apierrors.IsNotFound(err) {
					return err
				}
				return nil
			})
		}
	}
	return writes.Wait()
}

// awaitArrivals marks the moves that are done, until all are or the time is up.
func awaitArrivals(ctx context.Context, s *diagnose.Snapshot, moves []diagnose.Move, limit time.Duration) {
	allDone := func(now *diagnose.Snapshot) bool {
		for i := range moves {
			moves[i].Done = now.Arrived(moves[i])
		}
		return !slices.ContainsFunc(moves, func(m diagnose.Move) bool { return !m.Done })
	}
	if allDone(s) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for next, err := range s.Successors(ctx) {
		if err == nil && allDone(next) {
			return
		}
	}
}
