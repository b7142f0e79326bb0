package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fairlead-lb/fairlead/internal/cli/migrate"
	"github.com/fairlead-lb/fairlead/internal/config"
)

type migrateFlags struct {
	*kubeconfigFlags
	apply   bool
	image   string
	options migrate.Options
	format  *outputFormat
}

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Replace MetalLB in a running cluster",
		Long: `Replace MetalLB, installed from its manifest or by Helm, and keep every address and all configuration.
Without --apply this only checks the cluster and prints the steps. After an interruption, run it again.`,
		Example: "  fairlead migrate\n  fairlead migrate --apply --image registry.example.com/fairlead",
		Args:    cobra.NoArgs,
	}
	f := migrateFlags{format: addOutputFlag(cmd)}
	f.kubeconfigFlags = addKubeconfigFlags(cmd, "MetalLB's namespace (default: "+config.DefaultNamespace+")")
	flags := cmd.Flags()
	flags.BoolVar(&f.apply, "apply", false, "carry out the steps")
	flags.StringVar(&f.image, "image", "", imageUsage)
	flags.StringVar(&f.options.Backup, "backup", "", "new `directory` for the backup (default: fairlead-backup-TIME)")
	flags.DurationVar(&f.options.Timeout, "timeout", 5*time.Minute, "how long each step may wait for pods")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command) error {
	if err := checkTimeout(f.options.Timeout, "5m"); err != nil {
		return err
	}
	in, err := newInstall(cmd, cmp.Or(f.kubectl.Context.Namespace, config.DefaultNamespace), f.image)
	if err != nil {
		return err
	}
	connection, err := f.restConfig()
	if err != nil {
		return err
	}
	connection.QPS, connection.WarningHandler = -1, rest.NoWarnings{}
	client, err := dynamic.NewForConfig(connection)
	if err != nil {
		return err
	}
	f.options.Backup = cmp.Or(f.options.Backup, "fairlead-backup-"+time.Now().Format("20060102-150405"))
	f.options.ImageGiven = cmd.Flags().Changed("image")
	m, err := migrate.Plan(cmd.Context(), client, in, f.options)
	if err != nil {
		return err
	}
	if *f.format == formatJSON {
		return f.runForJSON(cmd.Context(), cmd.OutOrStdout(), m)
	}
	return f.runForText(cmd.Context(), cmd.OutOrStdout(), m)
}

func (f *migrateFlags) runForText(ctx context.Context, w io.Writer, m *migrate.Migration) error {
	printProblems(w, m.Problems)
	announce := func(i int) { fmt.Fprintf(w, "%d/%d %s\n", i+1, len(m.Steps), plain(m.Steps[i].Description)) }
	switch {
	case config.Failed(m.Problems):
		fmt.Fprintln(w, "Nothing was changed. Fix the errors, and run this again.")
		return errProblems
	case len(m.Steps) == 0:
		fmt.Fprintln(w, "Fairlead has replaced MetalLB already: there is nothing to do.")
	case !f.apply:
		for i := range m.Steps {
			announce(i)
		}
		fmt.Fprintln(w, "This was a dry run. Add --apply to carry out these steps.")
	default:
		if err := m.Run(ctx, announce); err != nil {
			return err
		}
		fmt.Fprintln(w, "Fairlead has replaced MetalLB.")
	}
	return nil
}

func (f *migrateFlags) runForJSON(ctx context.Context, w io.Writer, m *migrate.Migration) error {
	report := struct {
		DryRun   bool            `json:"dryRun"`
		Problems []problemJSON   `json:"problems"`
		Steps    []*migrate.Step `json:"steps"`
		Backup   string          `json:"backup,omitempty"`
		Error    string          `json:"error,omitempty"`
	}{DryRun: !f.apply, Steps: m.Steps}
	report.Problems = problemsAsJSON(m.Problems)
	if f.apply && !config.Failed(m.Problems) {
		if err := m.Run(ctx, func(int) {}); err != nil {
			report.Error = err.Error()
		}
		if len(m.Steps) > 0 && m.Steps[0].Done {
			report.Backup = f.options.Backup
		}
	}
	if err := printJSON(w, report); err != nil {
		return err
	}
	if report.Error != "" || config.Failed(m.Problems) {
		return errProblems
	}
	return nil
}
