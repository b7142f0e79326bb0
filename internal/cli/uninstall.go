package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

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
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first, as is done on a terminal")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := f.connect()
		if err != nil {
			return err
		}
		p, err := migrate.PlanUninstall(cmd.Context(), client, f.namespace(), f.timeout)
		if err != nil {
			return err
		}
		if len(p.Steps) > 0 && !f.dryRun && !*yes && !confirmed(cmd, "Remove Fairlead from namespace "+f.namespace()+
			"? Its Services will no longer be announced.") {
			return errors.New("nothing was changed")
		}
		report, err := f.carryOut(cmd, p)
		return f.conclude(cmd.OutOrStdout(), report, err,
			"Nothing of Fairlead is in namespace "+f.namespace()+": there is nothing to do.",
			"Fairlead is gone. Namespace "+f.namespace()+" stays, with any configuration.")
	}
	return cmd
}

// confirmed asks a question if somebody is there to answer it. A script has said what it wants already.
func confirmed(cmd *cobra.Command, question string) bool {
	in, isFile := cmd.InOrStdin().(*os.File)
	if !isFile || !term.IsTerminal(int(in.Fd())) {
		return true
	}
	fmt.Fprint(cmd.ErrOrStderr(), plain(question), " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // The end of the input is a no.
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return slices.Contains([]string{"y", "yes"}, answer)
	case <-cmd.Context().Done():
		return false
	}
}
