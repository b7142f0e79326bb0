package cli

import (
	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/migrate"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Fairlead, and keep the configuration",
		Long: `Remove Fairlead, whether kubectl, Helm or migrate installed it, or what an earlier removal left behind.

The namespace stays, with the configuration and the CRDs that hold it. Services keep their addresses, unannounced, and
have them again after a new install.`,
		Example: "  fairlead uninstall --dry-run\n  fairlead uninstall",
		Args:    cobra.NoArgs,
	}
	f := addProcedureFlags(cmd, "Fairlead's namespace")
	f.howToApply = "Leave out --dry-run"
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "only print the steps")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := f.connect()
		if err != nil {
			return err
		}
		p, err := migrate.PlanUninstall(cmd.Context(), client, f.namespace(), f.timeout)
		if err != nil {
			return err
		}
		report, err := f.carryOut(cmd, p)
		return f.conclude(cmd.OutOrStdout(), report, err,
			"Nothing of Fairlead is in namespace "+f.namespace()+": there is nothing to do.",
			"Fairlead is gone. Namespace "+f.namespace()+" stays, with any configuration.")
	}
	return cmd
}
