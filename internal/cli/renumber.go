package cli

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
)

type renumberFlags struct {
	*connection
	format *outputFormat
	dryRun bool
	limit  time.Duration
}

func renumberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renumber [NAMESPACE/]SERVICE",
		Short: "Move a stranded Service to an address that a pool allows",
		Long: `Move a Service whose pool no longer allows its address. Connections to the old address break.

It refuses a Service that is not stranded, or that asks for its address. If no pool has another address for the
Service, it keeps the one that it has.`,
		Example: `  fairlead renumber web --dry-run
  fairlead renumber shop/web`,
		Args: needOne("a Service"),
	}
	f := renumberFlags{connection: addConnectionFlags(cmd, serviceNamespaceUsage), format: addOutputFlag(cmd)}
	cmd.ValidArgsFunction = f.completeService
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only say where it would move")
	cmd.Flags().DurationVar(&f.limit, "timeout", 30*time.Second,
		"how long to wait for the new address to be given and announced")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), cmd.OutOrStdout(), args[0]) }
	return cmd
}

func (f *renumberFlags) run(ctx context.Context, w io.Writer, service string) error {
	if err := checkTimeout(f.limit, "30s"); err != nil {
		return err
	}
	key, err := f.openFor(service)
	if err != nil {
		return err
	}
	return f.look(ctx, func(lookCtx context.Context, s *diagnose.Snapshot) error {
		if err := s.Complete(); err != nil {
			return err
		}
		plan, err := s.PlanRenumbering(lookCtx, key)
		if err != nil {
			return err
		}
		if f.dryRun {
			return f.print(w, plan)
		}
		ctx, cancel := context.WithTimeout(ctx, f.limit)
		defer cancel()
		done, err := s.Renumber(ctx, plan)
		if err != nil {
			return err
		}
		if err := f.print(w, done); err != nil || done.Ready || !plan.Ready {
			return err
		}
		return errProblems
	})
}

func (f *renumberFlags) print(w io.Writer, r diagnose.Renumbering) error {
	if *f.format == formatJSON {
		return printJSON(w, r)
	}
	p, verb := newPage(w), "moved"
	if r.DryRun {
		verb = "would move"
	}
	for _, move := range r.Moves {
		p.printf("%s/%s %s from %s to %s", r.Namespace, r.Name, verb, move.From, move.To)
	}
	if !r.DryRun && !r.Ready {
		p.line(span{"It is not ready", yellow}, span{text: ": " + r.Message})
	}
	return p.writeTo(w)
}
