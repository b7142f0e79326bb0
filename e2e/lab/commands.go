package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

// Finding is what doctor -o json promises. It is spelt out here so that a renamed field fails a test.
type Finding struct{ Severity, Object, Reason, Message, Fix string }

func (f Finding) String() string {
	return fmt.Sprintf("%s %s %s: %s => %s", f.Severity, f.Reason, f.Object, f.Message, f.Fix)
}

// ExitCode returns the exit code in the error of a command, or -1 if the command did not run.
func ExitCode(err error) int {
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

// Doctor runs doctor, and holds it to what it promises of every run.
func (l *Lab) Doctor() ([]Finding, error) {
	out, ran := l.TryFairlead("", "doctor", "-o", "json")
	var report struct {
		Findings  []Finding
		Unchecked []string
	}
	if json.Unmarshal([]byte(out), &report) != nil || ExitCode(ran) != min(len(report.Findings), 1) {
		return nil, fmt.Errorf("its output and its exit code disagree: %w\n%s", ran, out)
	}
	for _, f := range report.Findings {
		if f.Fix == "" || f.Object == "" || f.Reason == "" {
			return nil, fmt.Errorf("this finding is not whole: %s", f)
		}
	}
	if len(report.Findings) == 0 && len(report.Unchecked) > 0 {
		return nil, fmt.Errorf("it did not check %q", report.Unchecked)
	}
	return report.Findings, nil
}

func listed(findings []Finding) (text string) {
	for _, f := range findings {
		text += "\n" + f.String()
	}
	return text
}

// WaitFindings waits until doctor has a finding for each pattern, and returns the first pattern's.
func (l *Lab) WaitFindings(patterns ...string) (first Finding) {
	l.Wait("doctor's findings", func() error {
		findings, err := l.Doctor()
		if err != nil {
			return err
		}
		for _, pattern := range slices.Backward(patterns) {
			i := slices.IndexFunc(findings, func(f Finding) bool {
				return regexp.MustCompile(pattern).MatchString(f.String())
			})
			if i < 0 {
				return fmt.Errorf("none matches %s:%s", pattern, listed(findings))
			}
			first = findings[i]
		}
		return nil
	})
	return first
}

// WaitNoFinding waits until no finding matches a pattern. The empty one matches all.
func (l *Lab) WaitNoFinding(pattern string) {
	l.Wait("doctor to find no "+pattern, func() error {
		findings, err := l.Doctor()
		if slices.ContainsFunc(findings,
			func(f Finding) bool { return regexp.MustCompile(pattern).MatchString(f.String()) }) {
			return fmt.Errorf("it finds:%s", listed(findings))
		}
		return err
	})
}

// FixAsTold waits for a finding, runs its fix as printed, and waits for the finding to go.
func (l *Lab) FixAsTold(pattern string) {
	l.Shell(l.WaitFindings(pattern).Fix)
	l.WaitNoFinding(pattern)
}

// WaitPrints waits until a command line exits with a code, and what it prints on either stream matches every pattern.
func (l *Lab) WaitPrints(line string, code int, patterns ...string) (out string) {
	l.Wait(line, func() error {
		var err error
		if out, err = l.TryShell("{ " + line + "; } 2>&1"); ExitCode(err) != code {
			return fmt.Errorf("exit code %d, want %d:\n%s", ExitCode(err), code, out)
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + strings.ReplaceAll(pattern, " ", " +")).MatchString(out) {
				return fmt.Errorf("nothing matches %s in:\n%s", pattern, out)
			}
		}
		return nil
	})
	return out
}
