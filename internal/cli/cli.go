// Package cli is Fairlead's command line, with one file for each command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/version"
)

// The exit codes.
const (
	exitFine     = 0
	exitProblems = 1
	exitMisuse   = 2
)

const (
	ownName    = "fairlead"
	pluginName = "kubectl fairlead"
)

// errProblems ends a command with exit code 1 after it has printed the problems itself.
var errProblems = errors.New("problems found")

// misuseError is a mistake in the command line that only the command itself could see.
type misuseError struct{ error }

// Main runs a command line with the process's own streams and signals, and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	name, args := calledAs(os.Args[0], args)
	return runAs(ctx, name, args, os.Stdin, os.Stdout, os.Stderr)
}

// calledAs returns what the user typed to run the program, and the arguments that go with that. kubectl runs
// kubectl-fairlead as a plugin, and kubectl_complete-fairlead for that plugin's completions.
func calledAs(program string, args []string) (string, []string) {
	switch strings.TrimSuffix(filepath.Base(program), ".exe") {
	case "kubectl-fairlead":
		return pluginName, args
	case "kubectl_complete-fairlead":
		return pluginName, append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return ownName, args
}

// Run runs a command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return runAs(ctx, ownName, args, stdin, stdout, stderr)
}

func rootCommand(name string) *cobra.Command {
	root := &cobra.Command{
		Use:   ownName,
		Short: "A load balancer for bare-metal Kubernetes",
		Example: `  fairlead manifests --pool 192.168.1.240-250 | kubectl apply -f -
  fairlead status --wait
  fairlead explain default/web
  fairlead doctor`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: name},
		Version:       version.String() + " " + platform,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.Flags().Bool("version", false, "print the version")
	root.SetVersionTemplate(ownName + " {{.Version}}\n")
	root.AddCommand(Commands()...)
	// kubectl completes its plugins by itself.
	root.CompletionOptions.DisableDefaultCmd = name == pluginName
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		cmd.Example = strings.ReplaceAll(cmd.Example, " "+ownName+" ", " "+name+" ")
	}
	return root
}

func runAs(ctx context.Context, name string, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand(name)
	root.SetArgs(withTwoDashes(root, args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command starts is a mistake in the command line.
	started := false
	for _, cmd := range root.Commands() {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return run(cmd, args)
		}
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitFine
	case errors.Is(err, errProblems):
		return exitProblems
	case !started || errors.As(err, new(misuseError)):
		printError(stderr, err)
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitMisuse
	}
	printError(stderr, err)
	return exitProblems
}

// printError keeps an error's lines and their indents, and nothing else that a terminal would act on: it may quote the
// cluster.
func printError(w io.Writer, err error) {
	for line := range strings.Lines(ownName + ": " + err.Error()) {
		fmt.Fprintln(w, plain(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    ")))
	}
}
