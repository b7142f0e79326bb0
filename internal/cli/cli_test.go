package cli

import (
	"strings"
	"testing"
)

func TestMisuseExitsWithTwoAndSaysWhy(t *testing.T) {
	t.Setenv("NODE_NAME", "")
	for line, want := range map[string]string{
		"speakr":         `unknown command "speakr"`,
		"version -o xml": "use text or json",
		"version now":    `unknown command "now"`,
		"speaker":        "--node-name is missing",
		"speaker --node-name a --probe-interval 50":   "missing unit",
		"speaker --node-name a --probe-interval 1ms":  "--probe-interval 1ms is out of range",
		"speaker --node-name a --probe-misses 1":      "--probe-misses 1 is out of range",
		"speaker --node-name a --announce-rate 0":     "--announce-rate 0 leaves no room",
		"speaker --node-name a --lease-duration 2.5s": "give whole seconds",
	} {
		var out, errs strings.Builder
		if code := Run(t.Context(), strings.Fields(line), nil, &out, &errs); code != exitMisuse || !strings.Contains(errs.String(), want) {
			t.Errorf("fairlead %s: exit code %d and %q, want 2 and %q", line, code, errs.String(), want)
		}
	}
}
