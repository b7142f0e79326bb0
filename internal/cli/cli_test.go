package cli

import (
	"strings"
	"testing"
)

func TestMisuseExitsWithTwoAndSaysWhy(t *testing.T) {
	t.Setenv("NODE_NAME", "")
	for line, want := range map[string]string{
		"speakr":                           `unknown command "speakr"`,
		"version -o xml":                   "use text or json",
		"version now":                      `unknown command "now"`,
		"status --timeout 1m":              "--timeout needs --wait or --watch",
		"status --wait --timeout 0":        "leaves no time",
		"status -n Shop":                   `--namespace "Shop"`,
		"status --kubeconfig /no/such":     "/no/such",
		"doctor web":                       `unknown command "web"`,
		"explain":                          "name a Service or an address",
		"explain 10.0.0.300":               `"10.0.0.300" is not of the form [NAMESPACE/]SERVICE|ADDRESS`,
		"explain a/b/c":                    "is not of the form",
		"explain /web":                     "is not of the form",
		"explain shop/web -n lab":          "leave one of the two out",
		"history --since 0":                "give a length of time",
		"history a/b/c":                    "is not of the form",
		"drain":                            "name a node",
		"drain birch --timeout 0":          "leaves no time",
		"renumber a b":                     "and only one",
		"renumber web --all":               "name no Service",
		"renumber web --timeout -1s":       "leaves no time",
		"manifests --crds --pool 10.0.0.1": "crds",
		"speaker":                          "--node-name is missing",
		"speaker --node-name a --probe-interval 50":       "missing unit",
		"speaker --node-name a --probe-interval 1ms":      "--probe-interval 1ms is out of range",
		"speaker --node-name a --probe-retry-interval 1s": "--probe-retry-interval 1s is out of range",
		"speaker --node-name a --probe-misses 1":          "--probe-misses 1 is out of range",
		"speaker --node-name a --announce-rate 0":         "--announce-rate 0 leaves no room",
		"speaker --node-name a --lease-duration 2.5s":     "give whole seconds",
	} {
		var out, errs strings.Builder
		code := Run(t.Context(), strings.Fields(line), nil, &out, &errs)
		if code != exitMisuse || !strings.Contains(errs.String(), want) {
			t.Errorf("fairlead %s: exit code %d and %q, want 2 and %q", line, code, errs.String(), want)
		}
	}
}

func TestVersionIsAFlagToo(t *testing.T) {
	var flag, command strings.Builder
	Run(t.Context(), []string{"version"}, nil, &command, &command)
	code := Run(t.Context(), []string{"--version"}, nil, &flag, &flag)
	if code != 0 || flag.String() != command.String() {
		t.Errorf("--version exits with %d and prints %q, and version %q", code, &flag, &command)
	}
}
