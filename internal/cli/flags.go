package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

// addCheckedFlag declares a string flag that refuses what check refuses. Its default is what value holds now.
func addCheckedFlag[T ~string](cmd *cobra.Command, value *T, name, short, usage string, check func(string) error) {
	cmd.Flags().FuncP(name, short, usage, func(text string) error {
		*value = T(text)
		return check(text)
	})
	cmd.Flags().Lookup(name).DefValue = string(*value)
}

// addFilesNamespaceFlag declares -n, with a default, for a command that asks no cluster.
func addFilesNamespaceFlag(cmd *cobra.Command, namespace, usage string) *string {
	addCheckedFlag(cmd, &namespace, "namespace", "n", usage, install.CheckNamespace)
	return &namespace
}

// outputFormat is the value of the -o flag.
type outputFormat string

const (
	formatText outputFormat = "text"
	formatJSON outputFormat = "json"
)

func addOutputFlag(cmd *cobra.Command) *outputFormat {
	format, formats := formatText, []string{string(formatText), string(formatJSON)}
	choices := strings.Join(formats, " or ")
	addCheckedFlag(cmd, &format, "output", "o", "output `format`: "+choices, func(text string) error {
		if !slices.Contains(formats, text) {
			return fmt.Errorf("use %s", choices)
		}
		return nil
	})
	addCompletion(cmd, "output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return &format
}

// checkTimeout refuses a --timeout that would end a wait before it began.
func checkTimeout(timeout time.Duration, example string) error {
	if timeout <= 0 {
		return misuseError{fmt.Errorf("--timeout %s leaves no time: give one such as %s", timeout, example)}
	}
	return nil
}

// needOne accepts exactly one argument.
func needOne(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("name %s, and only one", what)
		}
		return nil
	}
}
