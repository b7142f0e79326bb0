package kube

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestQueueRetriesTheLatestWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue[string](4)
		go q.Run(t.Context())
		var down atomic.Bool
		written := make(chan string, 10)
		put := func(value string) {
			q.Put("key", func(context.Context) error {
				if down.Load() {
					return errors.New("connection refused")
				}
				written <- value
				return nil
			})
		}
		down.Store(true)
		put("old")
		time.Sleep(time.Minute)
		put("new")
		time.Sleep(time.Hour)
		down.Store(false)
		time.Sleep(lastWriteRetry + failurePause)
		synctest.Wait()
		if len(written) != 1 || <-written != "new" {
			t.Fatal("want the newer write alone, soon after the server is back")
		}
	})
}

func TestQueueBoundsWritesInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQueue[int](4)
		go q.Run(t.Context())
		var started atomic.Int32
		for key := range 10 {
			q.Put(key, func(context.Context) error {
				started.Add(1)
				time.Sleep(time.Second)
				return nil
			})
		}
		var counts []int32
		for range 3 {
			synctest.Wait()
			counts = append(counts, started.Load())
			time.Sleep(time.Second)
		}
		if !slices.Equal(counts, []int32{4, 8, 10}) {
			t.Fatalf("writes started by each second: %v", counts)
		}
	})
}
