package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/cli/request"
)

type renumberFlags struct {
	*connection
	format      *outputFormat
	all, dryRun bool
	limit       time.Duration
}

func renumberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "renumber [NAMESPACE/]SERVICE",
		Short: "Move a stranded Service to an address that a pool allows",
		Long: `Move a Service whose pool no longer allows its address. Connections to the old address break.

It refuses a Service that is not stranded, or that asks for its address. If no pool has another address for the
Service, it keeps the one that it has.`,
		Example: `  fairlead renumber web --dry-run
  fairlead renumber shop/web
  fairlead renumber --all`,
	}
	f := renumberFlags{connection: addConnectionFlags(cmd, serviceNamespaceUsage), format: addOutputFlag(cmd)}
	cmd.ValidArgsFunction = f.completeService
	cmd.Flags().BoolVar(&f.all, "all", false, "move every stranded Service: of all namespaces, or of the one given")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only say where it would move")
	cmd.Flags().DurationVar(&f.limit, "timeout", 30*time.Second,
		"how long to wait for a new address to be given, and then to be announced")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if !f.all {
			return needOne("a Service")(cmd, args)
		}
		if len(args) > 0 {
			return errors.New("with --all, name no Service")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkTimeout(f.limit, "30s"); err != nil {
			return err
		}
		if f.all {
			return f.runAll(cmd.Context(), cmd.OutOrStdout())
		}
		return f.runOne(cmd.Context(), cmd.OutOrStdout(), args[0])
	}
	return cmd
}

func (f *renumberFlags) runOne(ctx context.Context, w io.Writer, service string) error {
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
		done, err := f.carryOut(ctx, s, []diagnose.Renumbering{plan})
		switch {
		case len(done) == 0:
			return err
		case *f.format == formatJSON:
			return errors.Join(printJSON(w, done[0]), err)
		}
		return errors.Join(printRenumberings(w, diagnose.Renumberings{Services: done}), err)
	})
}

func (f *renumberFlags) runAll(ctx context.Context, w io.Writer) error {
	if err := f.open(); err != nil {
		return err
	}
	return f.look(ctx, func(_ context.Context, s *diagnose.Snapshot) error {
		if err := s.Complete(); err != nil {
			return err
		}
		all := s.PlanRenumberings(f.servicesNamespace(s))
		done, err := f.carryOut(ctx, s, all.Services)
		if err != nil && len(done) == 0 {
			return err
		}
		if all.DryRun, all.Services = f.dryRun, done; err == nil && len(all.Refused) > 0 {
			err = errProblems
		}
		if *f.format == formatJSON {
			return errors.Join(printJSON(w, all), err)
		}
		return errors.Join(printRenumberings(w, all), err)
	})
}

// carryOut returns what has been done, or in a dry run what would be, even with an error.
func (f *renumberFlags) carryOut(
	ctx context.Context, s *diagnose.Snapshot, plans []diagnose.Renumbering,
) ([]diagnose.Renumbering, error) {
	if f.dryRun || len(plans) == 0 {
		return plans, nil
	}
	if s.Leader == "" {
		return nil, errors.New("no controller is running to move it; fairlead doctor says why")
	}
	done, err := request.Renumber(ctx, f.api, plans, f.limit)
	for i := range done {
		if err == nil && plans[i].Ready && !done[i].Ready {
			err = errProblems
		}
	}
	return done, err
}

func printRenumberings(w io.Writer, all diagnose.Renumberings) error {
	p := newPage(w)
	if len(all.Services)+len(all.Refused) == 0 {
		p.printf("No Service is stranded.")
	}
	for _, r := range all.Services {
		verb := "moved"
		if r.DryRun {
			verb = "would move"
		}
		for _, move := range r.Moves {
			to := "a new address, once the DHCP server grants a lease"
			if move.To.IsValid() {
				to = move.To.String()
			}
			p.printf("%s %s from %s to %s", r.Key(), verb, move.From, to)
		}
		if !r.DryRun && !r.Ready {
			p.line(span{"It is not ready", yellow}, span{text: ": " + r.Message})
		}
	}
	for _, refusal := range all.Refused {
		p.line(span{refusal.Message, red})
	}
	return p.writeTo(w)
}
