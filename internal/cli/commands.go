package cli

import "github.com/spf13/cobra"

// Commands returns every command. Each is in the file of its name.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(),
		explainCommand(),
		doctorCommand(),
		historyCommand(),
		drainCommand(),
		moveCommand(),
		rebalanceCommand(),
		renumberCommand(),
		controllerCommand(),
		speakerCommand(),
		controlPlaneCommand(),
		validateCommand(),
		convertCommand(),
		manifestsCommand(),
		migrateCommand(),
		observeCommand(),
		uninstallCommand(),
		versionCommand(),
	}
}
