package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/version"
)

const platform = runtime.GOOS + "/" + runtime.GOARCH

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: cobra.NoArgs}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *format == formatJSON {
			return printJSON(cmd.OutOrStdout(), struct {
				Version  string `json:"version"`
				Platform string `json:"platform"`
			}{version.String(), platform})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), ownName, version.String(), platform)
		return err
	}
	return cmd
}
