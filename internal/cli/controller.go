package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/controller"
	"github.com/fairlead-lb/fairlead/internal/verdict"
)

func controllerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller, which gives Services their addresses",
		Long: `Run the controller, which gives LoadBalancer Services their addresses and writes the conditions
that say how they and the configuration stand. Several may run: one leads, and the others stand by.`,
		Args: cobra.NoArgs,
	}
	flags := addRoleFlags(cmd, obsoleteForController)
	renumber := cmd.Flags().Bool("renumber-stranded", false,
		"move a Service whose pool no longer allows its address, as MetalLB does, instead of warning")
	allocationOnly := cmd.Flags().Bool("allocation-only", false,
		"only give out addresses, for an install without speakers whose CNI announces them")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return flags.run(cmd, func(ctx context.Context, r role) error {
			controller.Run(ctx, r.client, controller.Options{
				LBClass: r.lbClass, AllocationOnly: *allocationOnly, Log: r.log, Monitor: r.monitor,
				Options: verdict.Options{RenumberStranded: *renumber},
			})
			return nil
		})
	}
	return cmd
}
