package cli

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/migrate"
	"github.com/fairlead-lb/fairlead/internal/cli/shell"
	"github.com/fairlead-lb/fairlead/internal/config"
)

type migrateFlags struct {
	*procedureFlags
	apply, undo, force bool
	image, backup      string
}

func migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Replace MetalLB in a running cluster",
		Long: `Replace MetalLB, installed from its manifest or by Helm, and keep every address and all configuration.
Without --apply this only checks the cluster, and prints what would differ and the steps.

With --apply, the nodes ask their LANs who answers for each address, and look at their BGP sessions, before and after.
If Fairlead does not start or does not serve what MetalLB did, or at Ctrl-C, it puts MetalLB back. After any other
interruption, run it again. --undo checks the same way, and puts Fairlead back if MetalLB does not serve what it did.`,
		Example: `  fairlead migrate
  fairlead migrate --apply --image registry.example.com/fairlead
  fairlead migrate --undo --apply`,
		Args: cobra.NoArgs,
	}
	f := migrateFlags{procedureFlags: addProcedureFlags(cmd, "MetalLB's namespace")}
	flags := cmd.Flags()
	flags.BoolVar(&f.apply, "apply", false, "carry out the steps")
	flags.BoolVar(&f.undo, "undo", false, "put MetalLB back from the backup, and remove Fairlead")
	flags.BoolVar(&f.force, "force", false, "go on although the checks predict a loss of traffic")
	flags.StringVar(&f.image, "image", "", imageUsage)
	flags.StringVar(&f.backup, "backup", "",
		"new `directory` for the backup (default: fairlead-backup-TIME); for --undo, an old one (default: the newest)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if f.dryRun, f.howToApply = !f.apply, "Add --apply"; f.undo {
			return f.runUndo(cmd)
		}
		return f.run(cmd)
	}
	return cmd
}

func (f *migrateFlags) run(cmd *cobra.Command) error {
	in, err := newInstall(cmd, f.namespace(), f.image)
	if err != nil {
		return err
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	f.backup = cmp.Or(f.backup, migrate.BackupPrefix+time.Now().Format("20060102-150405"))
	options := migrate.Options{
		Backup: f.backup, Timeout: f.timeout, ImageGiven: cmd.Flags().Changed("image"), Force: f.force,
	}
	m, err := migrate.Plan(cmd.Context(), client, in, options)
	if err != nil {
		return err
	}
	report, err := f.carryOut(cmd, &m.Procedure)
	if len(m.Steps) > 0 && m.Steps[0].Done {
		if report.Backup = f.backup; m.Replaces() {
			report.Values = filepath.Join(f.backup, migrate.ValuesFile)
		}
	}
	if err != nil && report.Values != "" && !m.RolledBack && m.Begun {
		err = fmt.Errorf("%w\nThe way back: %s", err, f.wayBack())
	}
	report.Idle, report.Dark, report.Unheard = m.Idle, m.Dark, m.Unheard
	return f.conclude(cmd.OutOrStdout(), report, err,
		"Fairlead has replaced MetalLB already: there is nothing to do.",
		"Fairlead has replaced MetalLB."+f.nextSteps(report))
}

func (f *migrateFlags) runUndo(cmd *cobra.Command) error {
	if _, err := newInstall(cmd, f.namespace(), f.image); err != nil {
		return err
	}
	client, err := f.connect()
	if err != nil {
		return err
	}
	options := migrate.Options{Backup: f.backup, Timeout: f.timeout, Image: f.image, Force: f.force}
	p, err := migrate.PlanUndo(cmd.Context(), client, options)
	if err != nil {
		return err
	}
	report, err := f.carryOut(cmd, p)
	return f.conclude(cmd.OutOrStdout(), report, err,
		"MetalLB is back already: there is nothing to do.", "MetalLB is back, and Fairlead is gone.")
}

func (f *migrateFlags) nextSteps(report procedureReport) string {
	if report.Values == "" {
		return ""
	}
	var text strings.Builder
	if len(report.Idle) > 0 {
		fmt.Fprintf(&text, "\nNot announced, as under MetalLB: %s", strings.Join(report.Idle, ", "))
	}
	if len(report.Dark) > 0 {
		fmt.Fprintf(&text, "\nNo longer announced in full, as forced: %s", strings.Join(report.Dark, ", "))
	}
	if len(report.Unheard) > 0 {
		fmt.Fprintf(&text, "\nChecked only by the speakers' reports, since no other node heard MetalLB answer: %s",
			strings.Join(report.Unheard, ", "))
	}
	f.printUpgrades(&text, shell.Word(report.Values))
	fmt.Fprintf(&text, "\nThe way back needs the backup, which holds passwords and keys:\n  %s", f.wayBack())
	return text.String()
}

func (f *migrateFlags) printUpgrades(w io.Writer, values string) {
	namespace := ""
	if f.namespace() != config.DefaultNamespace {
		namespace = " -n " + f.namespace()
	}
	fmt.Fprintf(w, `

MetalLB's settings are in %[1]s. Keep that file, and give it to every upgrade:
  fairlead manifests%[2]s --values %[1]s | kubectl%[4]s apply -f -
Or hand Fairlead to Helm:
  helm install fairlead manifests/chart%[5]s -n %[3]s --values %[1]s --take-ownership`,
		values, namespace, f.namespace(), f.clusterFlags("--context"), f.clusterFlags("--kube-context"))
}

func (f *migrateFlags) wayBack() string {
	return "fairlead migrate" + f.clusterFlags("--context") + " --undo --apply --backup " + shell.Word(f.backup)
}

// clusterFlags repeats the flags that chose the cluster, so that a printed command cannot go to another.
func (f *migrateFlags) clusterFlags(contextFlag string) (flags string) {
	if file := f.rules.ExplicitPath; file != "" {
		flags += " --kubeconfig " + shell.Word(file)
	}
	if name := f.kubectl.CurrentContext; name != "" {
		flags += " " + contextFlag + " " + shell.Word(name)
	}
	return flags
}
