package kube

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
)

const (
	// A failed write is tried again after 0.1 s, and then at least every 2 s.
	firstWriteRetry = 100 * time.Millisecond
	lastWriteRetry  = 2 * time.Second
	// failurePause slows each worker down, so that thousands of waiting writes do not hammer a failing server.
	failurePause = 200 * time.Millisecond
	// A write that gives way to others looks again this often, and goes ahead in the end, so that none is starved.
	yieldPoll, longestYield = 50 * time.Millisecond, 5 * time.Second
)

// Write is one attempt to bring an object up to date. If it fails, it is tried again.
type Write func(context.Context) error

// Queue runs writes in the background: a few at a time, one at a time for each key, and of those that wait under one
// key only the latest.
type Queue[K comparable] struct {
	workers int
	keys    workqueue.TypedRateLimitingInterface[K]
	// givesWay, if set, says whether more urgent writes are under way.
	givesWay func() bool

	mu      sync.Mutex
	waiting map[K]Write
}

// NewQueue makes a queue that has at most so many writes in flight.
func NewQueue[K comparable](workers int) *Queue[K] {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstWriteRetry, lastWriteRetry)
	return &Queue[K]{workers: workers, keys: workqueue.NewTypedRateLimitingQueue(backoff), waiting: map[K]Write{}}
}

// Behind has the queue slow to a trickle while urgent says so. Call it before Run.
func (q *Queue[K]) Behind(urgent func() bool) *Queue[K] {
	q.givesWay = urgent
	return q
}

// Backlogged reports whether more writes are due than can be in flight.
func (q *Queue[K]) Backlogged() bool { return q.keys.Len() > 0 }

// Drop forgets the write that waits under a key, if one does.
func (q *Queue[K]) Drop(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.waiting, key)
}

// Put queues a write in place of any that waits under the same key. It never blocks.
func (q *Queue[K]) Put(key K, write Write) {
	q.mu.Lock()
	q.waiting[key] = write
	q.mu.Unlock()
	q.keys.Add(key)
}

// Run writes until the context ends, and returns when no write is in flight.
func (q *Queue[K]) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for range q.workers {
		workers.Go(func() {
			for q.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	q.keys.ShutDown()
	workers.Wait()
}

func (q *Queue[K]) next(ctx context.Context) bool {
	key, stopped := q.keys.Get()
	if stopped || ctx.Err() != nil {
		return false
	}
	defer q.keys.Done(key)
	for began := time.Now(); q.givesWay != nil && q.givesWay() && time.Since(began) < longestYield; {
		if !Sleep(ctx, yieldPoll) {
			return false
		}
	}
	q.mu.Lock()
	write := q.waiting[key]
	delete(q.waiting, key)
	q.mu.Unlock()
	if write == nil {
		return true
	}

	attempt, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	err := write(attempt)
	if err == nil {
		q.keys.Forget(key)
		return true
	}
	q.mu.Lock()
	if q.waiting[key] == nil {
		q.waiting[key] = write
	}
	q.mu.Unlock()
	q.keys.AddRateLimited(key)
	// Losing a race says nothing about the server's health.
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || Sleep(ctx, failurePause)
}

// Sleep reports whether the time passed before the context ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Depth returns the number of writes that wait.
func (q *Queue[K]) Depth() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}
