package lab

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"
)

// T is the part of testing.T that a lab reports to.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Run runs a story outside a test, with its log going to w. It reports whether the story reached its end.
func Run(w io.Writer, story func(T)) bool {
	t := &runner{w: w}
	t.run(func() { story(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.run(cleanup)
	}
	return !t.failed
}

type runner struct {
	w        io.Writer
	failed   bool
	cleanups []func()
}

// run gives f a goroutine for Fatalf to end.
func (r *runner) run(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (r *runner) Helper()          {}
func (r *runner) Failed() bool     { return r.failed }
func (r *runner) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *runner) Logf(format string, args ...any) { fmt.Fprintf(r.w, format+"\n", args...) }

func (r *runner) Fatalf(format string, args ...any) {
	r.failed = true
	r.Logf("FAILED: "+format, args...)
	runtime.Goexit()
}

const (
	// Patience is how long Wait waits: several times what anything takes on two busy cores.
	Patience = 90 * time.Second
	// Settling is long enough for every speaker to have seen a change, and to have acted on it if it were going to.
	Settling = 2 * time.Second
	// Polling starts fast, for what is nearly done, and slows down to leave the cores to what is waited for.
	firstPoll, slowestPoll = 10 * time.Millisecond, 250 * time.Millisecond
)

// Wait calls check until it returns nil. After Patience it fails the story with check's last error.
func (l *Lab) Wait(what string, check func() error) {
	l.t.Helper()
	l.WaitUpTo(Patience, what, check)
}

// WaitUpTo is Wait with a limit of its own.
func (l *Lab) WaitUpTo(limit time.Duration, what string, check func() error) {
	l.t.Helper()
	deadline := time.Now().Add(limit)
	for pause := firstPoll; ; pause = min(pause*3/2, slowestPoll) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("%s: waited %v for %s: %v", time.Now().Format(time.StampMilli), limit, what, err)
		}
		time.Sleep(pause)
	}
}

// Holds fails the story if check returns an error at any time during the period. It shows that something does not
// happen, for which there is no condition to wait on.
func (l *Lab) Holds(period time.Duration, what string, check func() error) {
	l.t.Helper()
	for deadline := time.Now().Add(period); ; time.Sleep(slowestPoll) {
		if err := check(); err != nil {
			l.t.Fatalf("%s: expected %s for %v: %v", time.Now().Format(time.StampMilli), what, period, err)
		}
		if time.Now().After(deadline) {
			return
		}
	}
}
