package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/config"
)

var severityColours = map[config.Severity]colour{config.Error: red, config.Warning: yellow}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong, and say what fixes it",
		Long: `Check the install, the rest of the cluster, the configuration, the nodes and every Service, and
give each finding with the command or edit that fixes it. It changes nothing, and needs none of Fairlead's pods.

The exit code is 1 if there is any finding. Advice, such as on why hand-over is off, is no finding.`,
		Example: `  fairlead doctor
  fairlead doctor --context staging -o json | jq -r '.findings[].fix'`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	c := addConnectionFlags(cmd, "chooses among several installs; Services of every namespace are checked")
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := c.open(); err != nil {
			return err
		}
		return c.look(cmd.Context(), func(ctx context.Context, s *diagnose.Snapshot) error {
			report := s.Examine(ctx)
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("the checks were cut short: %w", err)
			}
			if err := printDiagnosis(cmd.OutOrStdout(), *format, report); err != nil || len(report.Findings) == 0 {
				return err
			}
			return errProblems
		})
	}
	return cmd
}

func printDiagnosis(w io.Writer, format outputFormat, report diagnose.Report) error {
	if format == formatJSON {
		return printJSON(w, report)
	}
	p := newPage(w)
	p.line(span{"Fairlead in namespace " + report.Namespace, bold})
	p.findings(report.Findings)
	p.findings(report.Advice)
	p.line()
	for _, unchecked := range report.Unchecked {
		p.line(span{"Not checked", yellow}, span{text: ": " + unchecked})
	}
	counts := map[config.Severity]int{}
	for _, finding := range report.Findings {
		counts[finding.Severity]++
	}
	switch {
	case len(report.Findings) == 0 && len(report.Unchecked) > 0:
		p.line(span{"No findings in the checks that could be made.", yellow})
	case len(report.Findings) == 0:
		p.line(span{"No findings.", green})
	default:
		p.printf("%s, %s. Fix the first, since it may cause others.",
			counted(counts[config.Error], "error"), counted(counts[config.Warning], "warning"))
	}
	return p.writeTo(w)
}

// findings prints each run of one reason together, so that a cause that thousands of Services share takes a few lines.
func (p *page) findings(findings []diagnose.Finding) {
	for len(findings) > 0 {
		first, n := findings[0], 1
		for n < len(findings) && findings[n].Reason == first.Reason && findings[n].Severity == first.Severity {
			n++
		}
		p.line()
		p.line(span{fmt.Sprintf("%s: %s", first.Severity, first.Reason), severityColours[first.Severity]})
		shown := findings[:min(n, maxShown)]
		for i, finding := range shown {
			p.printf("  %s: %s", finding.Object, finding.Message)
			if i+1 == len(shown) || shown[i+1].Fix != finding.Fix {
				p.fix(finding.Fix)
			}
		}
		p.notShown(n)
		findings = findings[n:]
	}
}

// notShown counts the items of a list beyond the first maxShown.
func (p *page) notShown(total int) {
	if total > maxShown {
		p.printf("  and %d more, which -o json lists", total-maxShown)
	}
}
