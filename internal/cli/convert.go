package cli

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/convert"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

func convertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert FILE|DIR|- ...",
		Short: "Turn the configuration of MetalLB 0.12 and earlier into today's kinds",
		Long: `Turn the configuration of MetalLB 0.12 and earlier into today's kinds. It reads the old ConfigMap,
the text inside it, Helm values with configInline, and AddressPool objects.

The objects go to standard output, and problems to standard error. After an error there is no output.`,
		Example: `  kubectl get configmap config -n metallb-system -o yaml | fairlead convert - | kubectl apply -f -
  fairlead convert old.yaml > new.yaml`,
		Args: needFiles,
	}
	format := cmd.Flags().StringP("output", "o", "yaml", "output format: yaml or json")
	namespace := addFilesNamespaceFlag(cmd, "",
		"the `namespace` of the new objects (default: that of the old ones, or "+config.DefaultNamespace+")")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *format != "yaml" && *format != string(formatJSON) {
			return misuseError{fmt.Errorf("invalid argument %q for --output: use yaml or json", *format)}
		}
		files, err := readFiles(args, cmd.InOrStdin())
		if err != nil {
			return err
		}
		out, problems := convert.Files(*namespace, files)
		printProblems(cmd.ErrOrStderr(), problems)
		switch {
		case config.Failed(problems):
			return errProblems
		case *format == string(formatJSON):
			return printAsList(cmd.OutOrStdout(), out)
		}
		_, err = cmd.OutOrStdout().Write(out)
		return err
	}
	return cmd
}

func printAsList(w io.Writer, documents []byte) error {
	list := struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Items      []json.RawMessage `json:"items"`
	}{APIVersion: "v1", Kind: "List"}
	nodes, _ := document.Read(documents) // The converter has read its own output once already.
	for _, n := range nodes {
		list.Items = append(list.Items, n.JSON())
	}
	return printJSON(w, list)
}
