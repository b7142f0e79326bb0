package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
)

// redrawInterval is how often a screen is drawn with no news, so that marks fade and a resized window is filled.
const redrawInterval = time.Second

// reading is a status, or why there is none.
type reading struct {
	status *diagnose.Status
	err    error
}

// follow is status with --wait or --watch.
func (f *statusFlags) follow(ctx context.Context, w io.Writer) error {
	if f.limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.limit)
		defer cancel()
	}
	var last reading
	var err error
	switch {
	case !f.watch:
		last, err = f.each(ctx, func(reading) error { return nil })
	case *f.format == formatText && isTerminal(w):
		last, err = f.watchInPlace(ctx, w)
	default:
		last, err = f.watchAsLog(ctx, w)
	}
	if err == nil && last.status != nil && (!f.watch || *f.format == formatText && isTerminal(w)) {
		err = f.print(w, last.status)
	}
	switch {
	case err != nil:
		return err
	case !f.wait && errors.Is(ctx.Err(), context.Canceled):
		return nil
	case last.status == nil:
		return fmt.Errorf("stopped waiting: %w", last.err)
	case f.wait && last.status.Pending() != "":
		return errors.New("stopped waiting: " + last.status.Pending())
	case !last.status.Healthy:
		return errProblems
	}
	return nil
}

// each shows every reading until the context ends or the wait is over, and returns the last.
func (f *statusFlags) each(ctx context.Context, show func(reading) error) (reading, error) {
	last := reading{err: errors.New("the cluster could not be read in that time")}
	for s, err := range diagnose.Follow(ctx, f.api, f.target()) {
		if errors.Is(err, diagnose.ErrSeveralInstalls) {
			return last, misuseError{err}
		}
		if last = (reading{err: err}); err == nil {
			last.status = f.statusOf(s)
		}
		if err := show(last); err != nil || f.wait && last.status != nil && last.status.Pending() == "" {
			return last, err
		}
	}
	return last, nil
}

// watchAsLog prints each reading that differs from the one before.
func (f *statusFlags) watchAsLog(ctx context.Context, w io.Writer) (reading, error) {
	var shown string
	return f.each(ctx, func(r reading) error {
		if r.err != nil {
			if shown != r.err.Error() {
				printError(f.cmd.ErrOrStderr(), r.err)
			}
			shown = r.err.Error()
			return nil
		}
		text, err := f.render(w, r.status)
		if err != nil || text == shown {
			return err
		}
		if shown = text; *f.format == formatText {
			text = "--- " + time.Now().Format(time.DateTime) + "\n" + text
		}
		_, err = io.WriteString(w, text)
		return err
	})
}

// watchInPlace draws each reading over the one before.
func (f *statusFlags) watchInPlace(ctx context.Context, w io.Writer) (reading, error) {
	readings := make(chan reading)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		fmt.Fprint(w, enterScreen)
		defer fmt.Fprint(w, leaveScreen)
		s, redraw := &screen{w: w}, time.NewTicker(redrawInterval)
		defer redraw.Stop()
		for r, open := (reading{}), true; open; {
			// A terminal that has gone ends the command by SIGHUP.
			_ = s.draw(time.Now(), terminalHeight(w), func(p *page) { p.reading(r) })
			select {
			case r, open = <-readings:
			case <-redraw.C:
			}
		}
	})
	defer drawing.Wait()
	defer close(readings)
	return f.each(ctx, func(r reading) error {
		readings <- r
		return nil
	})
}

func (p *page) reading(r reading) {
	switch {
	case r.status != nil:
		p.status(r.status)
	case r.err != nil:
		// A screen cuts long lines, and the cause is at the end.
		for part := range strings.SplitAfterSeq(r.err.Error(), ": ") {
			p.line(span{part, red})
		}
		p.printf("Still trying. Ctrl-C ends the watch.")
	default:
		p.printf("Reading the cluster.")
	}
}
