package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/kube"
)

// However often the cluster changes, reads are a second apart, or on a large cluster twice as long as one takes.
const (
	leastPause  = time.Second
	pauseFactor = 2
)

// follow reads the cluster again after each change. It retries after errors, since the cluster or the install may still
// be coming up.
func (f *statusFlags) follow(ctx context.Context, w io.Writer) error {
	if f.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.limit)
		defer cancel()
	}
	watch := newChangeWatch()
	defer func() { watch.stop() }()
	var last *diagnose.Status
	lastErr := errors.New("the cluster could not be read in that time")
	for ctx.Err() == nil {
		began := time.Now()
		snapshot, status, err := f.read(ctx)
		switch {
		case errors.As(err, new(misuseError)):
			return err
		case err != nil && ctx.Err() != nil:
		case err != nil:
			if f.watch && fmt.Sprint(lastErr) != err.Error() {
				printError(f.cmd.ErrOrStderr(), err)
			}
			last, lastErr, f.shown = nil, err, ""
		default:
			if err := f.showChange(w, status); err != nil {
				return err
			}
			last, lastErr = status, nil
		}
		if f.wait && last != nil && last.Healthy {
			break
		}
		kube.Sleep(ctx, max(leastPause, pauseFactor*time.Since(began)))
		if last != nil {
			watch.awaitChange(ctx, snapshot)
		}
	}
	return f.finish(ctx, w, last, lastErr)
}

// showChange prints a status that is being watched, unless it reads as the last one did.
func (f *statusFlags) showChange(w io.Writer, status *diagnose.Status) error {
	if !f.watch {
		return nil
	}
	text, err := f.render(w, status)
	if err != nil || text == f.shown {
		return err
	}
	f.shown = text
	if *f.format == formatText && isTerminal(w) {
		text = clearScreen + text
	} else if *f.format == formatText {
		text = "--- " + time.Now().Format(time.DateTime) + "\n" + text
	}
	_, err = io.WriteString(w, text)
	return err
}

func (f *statusFlags) finish(ctx context.Context, w io.Writer, last *diagnose.Status, lastErr error) error {
	switch {
	case !f.wait && errors.Is(ctx.Err(), context.Canceled):
		return nil
	case last == nil:
		return fmt.Errorf("stopped waiting: %w", lastErr)
	case !f.watch:
		if err := f.print(w, last); err != nil {
			return err
		}
	}
	switch {
	case last.Healthy:
		return nil
	case f.wait:
		return fmt.Errorf("stopped waiting: %s", last.Problems[0])
	}
	return errProblems
}

// changeWatch keeps watches open on the install that was read last.
type changeWatch struct {
	namespace string
	changed   chan struct{}
	stop      context.CancelFunc
}

func newChangeWatch() *changeWatch {
	return &changeWatch{changed: make(chan struct{}, 1), stop: func() {}}
}

// awaitChange returns when a snapshot may be out of date, or the context has ended.
func (w *changeWatch) awaitChange(ctx context.Context, s *diagnose.Snapshot) {
	if w.namespace != s.Namespace {
		w.stop()
		var watching context.Context
		watching, w.stop = context.WithCancel(ctx)
		w.namespace = s.Namespace
		go s.Watch(watching, w.signal)
	}
	select {
	case <-ctx.Done():
	case <-w.changed:
	}
}

func (w *changeWatch) signal() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}
