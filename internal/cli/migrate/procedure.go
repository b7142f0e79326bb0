package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// retryPauses add up to half a minute, which rides out the restart of an API server.
var retryPauses = []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second, 15 * time.Second}

var errInterrupted = errors.New("interrupted")

// Procedure is what a command would do to a cluster: a migration, its undoing, or an uninstall.
type Procedure struct {
	// Problems with the severity of an error forbid Run.
	Problems []config.Problem
	// Steps is empty if there is nothing to do.
	Steps []*Step
	// RolledBack is true if Run failed, and put back the load balancer that it found.
	RolledBack bool

	// force makes a warning of each loss of traffic.
	force bool
	// undoing is true on the way from Fairlead back to MetalLB.
	undoing bool
	// say prints a line of progress, during Run.
	say func(string)
}

// Step is one thing that a procedure does. Doing it twice does no harm.
type Step struct {
	Description string `json:"description"`
	Done        bool   `json:"done"`

	run func(context.Context) error
	// planRollBack is set if a failure of the step would leave the cluster with no working load balancer.
	planRollBack func(context.Context) (*Procedure, error)
}

// finalError is a failure that another attempt would only repeat.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func finalf(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }

func (p *Procedure) add(needed bool, description string, run func(context.Context) error) {
	if needed {
		p.Steps = append(p.Steps, &Step{Description: description, run: run})
	}
}

func (p *Procedure) report(severity config.Severity, kind, name string, cause reason.Reason, detail, fix string) {
	p.Problems = append(p.Problems, config.Problem{
		Severity: severity, Object: config.Ref{Kind: config.Kind(kind), Name: name},
		Why: reason.Why{Reason: cause, Detail: detail, Fix: fix},
	})
}

// refuseLoss reports something that would lose traffic, or send it where it is not wanted.
func (p *Procedure) refuseLoss(kind, name string, cause reason.Reason, detail, fix string) {
	if p.force {
		p.report(config.Warning, kind, name, cause, detail, fix)
	} else {
		fix = strings.TrimPrefix(fix+"; or accept that with --force", "; or ")
		p.report(config.Error, kind, name, cause, detail, fix)
	}
}

// Heading returns a step's number and description.
func (p *Procedure) Heading(step int) string {
	return fmt.Sprintf("%d/%d %s", step+1, len(p.Steps), p.Steps[step].Description)
}

// Run carries out the steps, and calls say with each line of its progress. The end of the context counts as a failure
// of the step under way, but does not stop the roll-back that follows.
func (p *Procedure) Run(ctx context.Context, say func(string)) error {
	p.say = say
	former, otherWay := "MetalLB", "add --undo to go back"
	if p.undoing {
		former, otherWay = "Fairlead", "leave out --undo to return to Fairlead"
	}
	for i, step := range p.Steps {
		say(p.Heading(i))
		err := withRetries(ctx, say, step.run)
		if step.Done = err == nil; step.Done {
			continue
		}
		err = fmt.Errorf("step %d failed: %w", i+1, err)
		if step.planRollBack == nil {
			return fmt.Errorf("%w. Run the command again to go on from here", err)
		}
		say(fmt.Sprintf("Putting %s back, because %v. Ctrl-C now would leave that unfinished.", former, err))
		if failure := rollBack(context.WithoutCancel(ctx), say, step); failure != nil {
			return fmt.Errorf("%w\nPutting %s back failed too: %w, or %s", err, former, failure, otherWay)
		}
		p.RolledBack = true
		return fmt.Errorf("%w\n%s is back as it was. Fix the cause, and run the command again", err, former)
	}
	return nil
}

func rollBack(ctx context.Context, say func(string), failed *Step) error {
	var back *Procedure
	err := withRetries(ctx, say, func(ctx context.Context) (err error) {
		back, err = failed.planRollBack(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w. Run the command again to go on from here", err)
	}
	return back.Run(ctx, func(line string) { say("  " + line) })
}

func withRetries(ctx context.Context, say func(string), attempt func(context.Context) error) error {
	for tries := 0; ctx.Err() == nil; tries++ {
		err := attempt(ctx)
		if err != nil && ctx.Err() != nil {
			break
		}
		if err == nil || errors.As(err, new(finalError)) || tries == len(retryPauses) {
			return err
		}
		say(fmt.Sprintf("  trying again in %s: %v", retryPauses[tries], err))
		pause(ctx, retryPauses[tries])
	}
	return errInterrupted
}

func pause(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
