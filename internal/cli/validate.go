package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/config"
)

// maxRangesShown keeps a pool's line readable. The JSON has them all.
const maxRangesShown = 4

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE|DIR|- ...",
		Short: "Check configuration files, with no cluster",
		Long: `Check configuration files with the code that the controller and the speakers use.

It reads pools, advertisements, peers, BFD profiles and communities, on their own or in ConfigMaps, and what
LoadBalancer Services ask for. Other kinds are ignored. The exit code is 1 if there is an error; warnings leave it 0.`,
		Example: `  fairlead validate pools.yaml
  kustomize build . | fairlead validate -o json -`,
		Args: needFiles,
	}
	format := addOutputFlag(cmd)
	namespace := addFilesNamespaceFlag(cmd, config.DefaultNamespace, "the namespace that Fairlead is installed in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := readFiles(args, cmd.InOrStdin())
		if err != nil {
			return err
		}
		report := config.Check(string(*namespace), files)
		if *format == formatJSON {
			err = printJSON(cmd.OutOrStdout(), validationOf(report))
		} else {
			err = printReport(cmd.OutOrStdout(), report)
		}
		if err == nil && report.Failed() {
			return errProblems
		}
		return err
	}
	return cmd
}

func needFiles(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("name a file, a directory, or %q for standard input", "-")
	}
	return nil
}

// namespaceName is the value of a flag that names a namespace.
type namespaceName string

func addFilesNamespaceFlag(cmd *cobra.Command, initial namespaceName, usage string) *namespaceName {
	cmd.Flags().VarP(&initial, "namespace", "n", usage)
	return &initial
}

func (n *namespaceName) String() string { return string(*n) }

func (n *namespaceName) Type() string { return "name" }

func (n *namespaceName) Set(text string) error {
	if len(validation.IsDNS1123Label(text)) > 0 {
		return fmt.Errorf("use at most 63 lower-case letters, digits and %q", "-")
	}
	*n = namespaceName(text)
	return nil
}

type validationJSON struct {
	Pools    []poolJSON    `json:"pools"`
	Problems []problemJSON `json:"problems"`
}

type poolJSON struct {
	Name string `json:"name"`
	// Size is a string because an IPv6 pool's does not fit in a JSON reader's numbers.
	Size   string   `json:"size"`
	Ranges []string `json:"ranges"`
	// Unresolved are the entries whose addresses only a cluster can tell. Size leaves them out.
	Unresolved []string `json:"unresolved,omitempty"`
}

type problemJSON struct {
	Severity config.Severity `json:"severity"`
	Object   string          `json:"object"`
	Message  string          `json:"message"`
	Reason   string          `json:"reason"`
	File     string          `json:"file"`
	Line     int             `json:"line,omitempty"`
}

func validationOf(report config.Report) validationJSON {
	out := validationJSON{Pools: []poolJSON{}, Problems: []problemJSON{}}
	for _, pool := range report.Config.Pools {
		p := poolJSON{Name: pool.Name, Size: pool.Size().String(), Ranges: []string{}}
		for _, entry := range pool.Entries {
			if entry.Kind == config.RangeEntry {
				p.Ranges = append(p.Ranges, entry.String())
			} else {
				p.Unresolved = append(p.Unresolved, entry.String())
			}
		}
		out.Pools = append(out.Pools, p)
	}
	for _, p := range report.Problems {
		out.Problems = append(out.Problems, problemJSON{p.Severity, cmp.Or(p.Object.String(), p.File), p.Message(),
			string(p.Why.Reason), p.File, p.Line})
	}
	return out
}

func (p poolJSON) summary() string {
	var parts []string
	if len(p.Ranges) > 0 {
		parts = append(parts, fmt.Sprintf("size %s: %s", p.Size, entryList(p.Ranges)))
	}
	if len(p.Unresolved) > 0 {
		parts = append(parts, "resolved in the cluster: "+entryList(p.Unresolved))
	}
	return strings.Join(parts, "; ")
}

// entryList puts a space after each comma, which no entry has within it.
func entryList(entries []string) string {
	return strings.ReplaceAll(firstFew(entries, maxRangesShown), ",", ", ")
}

func printReport(w io.Writer, report config.Report) error {
	for _, pool := range validationOf(report).Pools {
		fmt.Fprintf(w, "pool %s: %s\n", plain(pool.Name), pool.summary())
	}
	printProblems(w, report.Problems)
	counts := map[config.Severity]int{}
	for _, p := range report.Problems {
		counts[p.Severity]++
	}
	_, err := fmt.Fprintf(w, "%s checked: %s, %s\n",
		counted(report.Objects, "object"), counted(counts[config.Error], "error"),
		counted(counts[config.Warning], "warning"))
	return err
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
