package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/cli/request"
)

// moveFlags are those of the commands move and rebalance.
type moveFlags struct {
	*connection
	format        *outputFormat
	dryRun, force bool
	limit         time.Duration
}

func addMoveFlags(cmd *cobra.Command, namespaceUsage string) *moveFlags {
	f := &moveFlags{connection: addConnectionFlags(cmd, namespaceUsage), format: addOutputFlag(cmd)}
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only say what would move")
	cmd.Flags().BoolVar(&f.force, "force", false, "move even where hand-over is off, which breaks connections")
	cmd.Flags().DurationVar(&f.limit, "timeout", 30*time.Second, "how long to wait for the new node to answer")
	return f
}

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move [NAMESPACE/]SERVICE",
		Short: "Move a Service's layer 2 addresses to another node, keeping its connections",
		Long: `Move a Service's layer 2 addresses to another node, together with those of the Services that share one.

The node must be as well placed as any. The move is no pin: the addresses stay until they next have cause to move.`,
		Example: `  fairlead move web
  fairlead move shop/web --to cedar`,
		Args: needOne("a Service"),
	}
	f := addMoveFlags(cmd, serviceNamespaceUsage)
	to := cmd.Flags().String("to", "", "`node` to move to (default: the one with the fewest addresses)")
	cmd.ValidArgsFunction = f.completeService
	addCompletion(cmd, "to", f.completeNode)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkTimeout(f.limit, "30s"); err != nil {
			return err
		}
		key, err := f.openFor(args[0])
		if err != nil {
			return err
		}
		return f.run(cmd, func(ctx context.Context, s *diagnose.Snapshot) (diagnose.Moves, error) {
			return s.PlanMove(ctx, key, *to)
		})
	}
	return cmd
}

// run makes a plan, and carries it out unless the flags say otherwise.
func (f *moveFlags) run(
	cmd *cobra.Command, makePlan func(context.Context, *diagnose.Snapshot) (diagnose.Moves, error),
) error {
	return f.look(cmd.Context(), func(ctx context.Context, s *diagnose.Snapshot) error {
		if err := s.Complete(); err != nil {
			return err
		}
		plan, err := makePlan(ctx, s)
		if err != nil {
			return err
		}
		if f.dryRun {
			return f.print(cmd.OutOrStdout(), plan)
		}
		breaking := slices.IndexFunc(plan.Moves, func(m diagnose.Move) bool { return m.BreaksConnections })
		if breaking >= 0 && !f.force {
			m := plan.Moves[breaking]
			return fmt.Errorf("this would break connections, since hand-over does not work between nodes %s and %s; "+
				"fairlead doctor says why, and --force moves all the same", m.From, m.To)
		}
		done, err := request.Move(cmd.Context(), f.api, s, plan, f.limit)
		if err != nil {
			return err
		}
		if err := f.print(cmd.OutOrStdout(), done); err != nil {
			return err
		}
		if slices.ContainsFunc(done.Moves, func(m diagnose.Move) bool { return !m.Done }) {
			return errProblems
		}
		return nil
	})
}

func (f *moveFlags) print(w io.Writer, moves diagnose.Moves) error {
	if *f.format == formatJSON {
		return printJSON(w, moves)
	}
	p := newPage(w)
	if len(moves.Moves) == 0 {
		p.printf("The addresses are spread as evenly as they can be.")
	}
	for _, m := range moves.Moves {
		var addresses []string
		for _, addr := range m.Addresses {
			addresses = append(addresses, addr.String())
		}
		what := fmt.Sprintf("%s (%s)", strings.Join(m.Services, ", "), strings.Join(addresses, ", "))
		p.line(span{text: what}, outcomeOf(m, moves.DryRun))
	}
	return p.writeTo(w)
}

func outcomeOf(m diagnose.Move, dryRun bool) span {
	route := fmt.Sprintf("from %s to %s", m.From, m.To)
	switch {
	case m.From == m.To:
		return span{text: " is on " + m.To + " already"}
	case dryRun && m.BreaksConnections:
		return span{" would move " + route + ", which would break its connections and needs --force", yellow}
	case dryRun:
		return span{text: " would move " + route}
	case !m.Done:
		return span{" did not move " + route + " in time, and the request was withdrawn; " +
			"fairlead explain shows its state", red}
	case m.BreaksConnections:
		return span{" moved " + route + ", which broke its connections", yellow}
	}
	return span{text: " moved " + route + ", and its TCP connections are handed over"}
}
