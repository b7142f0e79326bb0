package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
)

func rebalanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Spread the layer 2 addresses evenly over the nodes, keeping their connections",
		Long: `Spread the layer 2 addresses of all namespaces evenly, with the fewest moves.

An address moves only to a node that is as well placed as any, and takes its Services' other addresses along.`,
		Example: `  fairlead rebalance --dry-run
  fairlead rebalance`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := addMoveFlags(cmd, "chooses among several installs; Services of every namespace are moved")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := checkTimeout(f.limit, "30s"); err != nil {
			return err
		}
		if err := f.open(); err != nil {
			return err
		}
		return f.run(cmd, func(_ context.Context, s *diagnose.Snapshot) (diagnose.Moves, error) {
			return s.PlanRebalance(), nil
		})
	}
	return cmd
}
