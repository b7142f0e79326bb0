package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/cli/request"
)

type drainFlags struct {
	*connection
	format *outputFormat
	limit  time.Duration
}

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Take the traffic off a node, and wait until it is safe to reboot",
		Long: `Cordon a node, and wait until it answers for no address, sends no route and carries no connection. It
evicts no pod. The node stays cordoned until kubectl uncordon.

The exit code is 1 if something is left when the time is up.`,
		Example: `  fairlead drain birch && ssh birch reboot
  fairlead drain birch --timeout 1h`,
		Args: needOne("a node"),
	}
	f := drainFlags{connection: addConnectionFlags(cmd, "chooses among several installs"), format: addOutputFlag(cmd)}
	cmd.Flags().DurationVar(&f.limit, "timeout", 5*time.Minute, "how long to wait for the last connection to end")
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, directive) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return f.completeNode(cmd, args, typed)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), cmd.OutOrStdout(), args[0]) }
	return cmd
}

func (f *drainFlags) run(ctx context.Context, w io.Writer, node string) error {
	if err := checkTimeout(f.limit, "5m"); err != nil {
		return err
	}
	if err := f.open(); err != nil {
		return err
	}
	return f.look(ctx, func(lookCtx context.Context, s *diagnose.Snapshot) error {
		if err := s.Complete(); err != nil {
			return err
		}
		left, err := s.Drain(node)
		if err == nil && !left.Cordoned {
			err = request.Cordon(lookCtx, f.api, node)
		}
		if err != nil {
			return err
		}
		progress := w
		if *f.format == formatJSON {
			progress = io.Discard
		}
		if left, err = f.await(ctx, progress, s, left); err != nil {
			return err
		}
		return f.conclude(w, left)
	})
}

// await prints what is left whenever that changes, and returns the last that it has seen.
func (f *drainFlags) await(
	ctx context.Context, w io.Writer, s *diagnose.Snapshot, left diagnose.Drain,
) (diagnose.Drain, error) {
	if err := printProgress(w, diagnose.Drain{}, left); err != nil || left.Drained {
		return left, err
	}
	ctx, cancel := context.WithTimeout(ctx, f.limit)
	defer cancel()
	var unread error
	for next, err := range s.Successors(ctx) {
		if unread = err; err != nil {
			continue
		}
		before := left
		if left, err = next.Drain(left.Node); err == nil {
			err = printProgress(w, before, left)
		}
		if err != nil || left.Drained {
			return left, err
		}
	}
	return left, unread
}

func printProgress(w io.Writer, before, now diagnose.Drain) error {
	p := newPage(w)
	if now.Cordoned && !before.Cordoned {
		p.printf("%s  %s is cordoned", time.Now().Format(time.TimeOnly), now.Node)
	}
	if before.Node == "" || remainder(before) != remainder(now) {
		p.printf("%s  %s", time.Now().Format(time.TimeOnly), remainder(now))
	}
	if !slices.Equal(before.Staying, now.Staying) {
		p.staying(now.Staying)
	}
	return p.writeTo(w)
}

func (p *page) staying(all []diagnose.Staying) {
	for _, s := range all[:min(len(all), maxShown)] {
		p.line(span{fmt.Sprintf("  %s (%s) stays", s.Service, s.Address), yellow}, span{text: ": " + s.Message})
	}
	p.notShown(len(all))
}

func remainder(d diagnose.Drain) string {
	addresses, connections := fmt.Sprint(d.Addresses, " addresses"), "connections not counted yet"
	if d.Addresses == 1 {
		addresses = "1 address"
	}
	switch {
	case d.Addresses+d.Routes > 0:
		connections = "and their connections"
	case d.Connections != nil:
		connections = counted(int(*d.Connections), "connection")
	}
	return fmt.Sprintf("%s, %s, %s", addresses, counted(int(d.Routes), "route"), connections)
}

func (f *drainFlags) conclude(w io.Writer, left diagnose.Drain) error {
	p := newPage(w)
	switch {
	case *f.format == formatJSON:
		if err := printJSON(&p.text, left); err != nil {
			return err
		}
	case left.Drained:
		p.line(span{"No traffic passes through " + left.Node + ".", green},
			span{text: " Afterwards: kubectl uncordon " + left.Node})
	case !left.Cordoned:
		p.line(span{"Not drained", red}, span{text: ": " + left.Node + " is no longer cordoned."})
	default:
		p.line(span{"Not drained", red},
			span{text: fmt.Sprintf(": %s still has %s. It stays cordoned.", left.Node, remainder(left))})
		p.staying(left.Staying)
	}
	if err := p.writeTo(w); err != nil || left.Drained {
		return err
	}
	return errProblems
}
