package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/gitops"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// maxRangesShown keeps a pool's line readable. The JSON has them all.
const maxRangesShown = 4

func validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE|DIR|- ...",
		Short: "Check configuration files, with no cluster",
		Long: `Check configuration files with the code that the controller and the speakers use.

It reads pools, advertisements, peers, BFD profiles and communities, on their own or in ConfigMaps, and what
LoadBalancer Services ask for. Other kinds are ignored. The exit code is 1 if there is an error, or if nothing of that
could be checked; warnings leave it 0.

A directory may be a whole repository. Each kustomization that no other includes is checked on its own. What Helm,
kustomize, Flux or SOPS has yet to complete is counted as unchecked, with the command that renders it.`,
		Example: `  fairlead validate pools.yaml
  kustomize build . | fairlead validate -o json -`,
		Args: needFiles,
	}
	format := addOutputFlag(cmd)
	namespace := addFilesNamespaceFlag(cmd, config.DefaultNamespace, "the `namespace` that Fairlead is installed in")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files, err := readFiles(args, cmd.InOrStdin())
		if err != nil {
			return err
		}
		report := gitops.Check(*namespace, files)
		if *format == formatJSON {
			err = printJSON(cmd.OutOrStdout(), validationOf(report))
		} else {
			err = printReport(cmd.OutOrStdout(), report)
		}
		if err == nil && config.Failed(report.Problems) {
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

type validationJSON struct {
	Pools     []poolJSON         `json:"pools"`
	Problems  []problemJSON      `json:"problems"`
	Unchecked []gitops.Unchecked `json:"unchecked,omitempty"`
}

type poolJSON struct {
	Name string `json:"name"`
	// Directory tells apart the pools of several clusters.
	Directory string `json:"directory,omitempty"`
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

func validationOf(report gitops.Report) validationJSON {
	out := validationJSON{Pools: []poolJSON{}, Problems: problemsAsJSON(report.Problems), Unchecked: report.Unchecked}
	for _, pool := range report.Pools {
		p := poolJSON{Name: pool.Name, Directory: pool.Directory, Size: pool.Size().String(), Ranges: []string{}}
		for _, entry := range pool.Entries {
			if entry.Kind == config.RangeEntry {
				p.Ranges = append(p.Ranges, entry.String())
			} else {
				p.Unresolved = append(p.Unresolved, entry.String())
			}
		}
		out.Pools = append(out.Pools, p)
	}
	return out
}

func problemsAsJSON(problems []config.Problem) []problemJSON {
	out := []problemJSON{}
	for _, p := range problems {
		object := cmp.Or(p.Object.String(), p.File)
		out = append(out, problemJSON{p.Severity, object, p.Message(), string(p.Why.Reason), p.File, p.Line})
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
	return reason.List(entries, maxRangesShown)
}

func printReport(w io.Writer, report gitops.Report) error {
	for _, pool := range validationOf(report).Pools {
		name := pool.Name
		if pool.Directory != "" {
			name += " in " + pool.Directory
		}
		fmt.Fprintf(w, "pool %s: %s\n", plain(name), pool.summary())
	}
	printProblems(w, report.Problems)
	for _, unchecked := range report.Unchecked {
		fmt.Fprintln(w, "unchecked:", plain(unchecked.String()))
	}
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
