package cli

import "github.com/spf13/cobra"

// Commands returns every command, for the reference.
func Commands() []*cobra.Command { return commands() }
