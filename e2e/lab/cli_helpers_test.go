package lab_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// finding is what doctor -o json promises. It is spelt out here so that a renamed field fails a test.
type finding struct{ Severity, Object, Reason, Message, Fix string }

func (f finding) String() string {
	return fmt.Sprintf("%s %s %s: %s => %s", f.Severity, f.Reason, f.Object, f.Message, f.Fix)
}

func exitCode(err error) int {
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}

// examine runs doctor, and holds it to what it promises of every run.
func examine(l *lab.Lab) ([]finding, error) {
	out, ran := l.TryFairlead("", "doctor", "-o", "json")
	var report struct {
		Findings  []finding
		Unchecked []string
	}
	if json.Unmarshal([]byte(out), &report) != nil || exitCode(ran) != min(len(report.Findings), 1) {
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

func listed(findings []finding) (text string) {
	for _, f := range findings {
		text += "\n" + f.String()
	}
	return text
}

// waitFindings waits until doctor has a finding for each pattern, and returns the first pattern's.
func waitFindings(l *lab.Lab, patterns ...string) (first finding) {
	l.Wait("doctor's findings", func() error {
		findings, err := examine(l)
		if err != nil {
			return err
		}
		for _, pattern := range slices.Backward(patterns) {
			i := slices.IndexFunc(findings, func(f finding) bool { return regexp.MustCompile(pattern).MatchString(f.String()) })
			if i < 0 {
				return fmt.Errorf("none matches %s:%s", pattern, listed(findings))
			}
			first = findings[i]
		}
		return nil
	})
	return first
}

// waitNoFinding waits until no finding matches a pattern. The empty one matches all.
func waitNoFinding(l *lab.Lab, pattern string) {
	l.Wait("doctor to find no "+pattern, func() error {
		findings, err := examine(l)
		if slices.ContainsFunc(findings, func(f finding) bool { return regexp.MustCompile(pattern).MatchString(f.String()) }) {
			return fmt.Errorf("it finds:%s", listed(findings))
		}
		return err
	})
}

// mendAsTold waits for a finding, runs its fix as printed, and waits for the finding to go.
func mendAsTold(l *lab.Lab, pattern string) {
	l.Shell(waitFindings(l, pattern).Fix)
	waitNoFinding(l, pattern)
}

// waitPrints waits until a command line exits with a code, and what it prints on either stream matches every pattern.
func waitPrints(l *lab.Lab, line string, code int, patterns ...string) (out string) {
	l.Wait(line, func() error {
		var err error
		if out, err = l.TryShell("{ " + line + "; } 2>&1"); exitCode(err) != code {
			return fmt.Errorf("exit code %d, want %d:\n%s", exitCode(err), code, out)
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
