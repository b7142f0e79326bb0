package cli

import (
	"os"
	"regexp"
	"testing"
)

// repositorySamples has the command for each file or folder, and what the first line of that comes to.
var repositorySamples = map[string]struct {
	command string
	code    int
	output  string
}{
	"folder-braces-in-comment":          {"validate", 1, `pool.yaml:10: error: not valid YAML: mapping values`},
	"folder-flux-patch-by-label":        {"validate", 1, `error: .* is after the end.*\n2 objects checked`},
	"folder-helm-chart":                 {"validate", 0, `^unchecked: 1 Helm chart; render .*\n1 object checked: 0 e`},
	"folder-kustomize-patch":            {"validate", 0, `^pool attic: (?s:.*) 0 errors, 0 warnings`},
	"folder-namespace-from-flux-patch":  {"validate", 0, `^pool attic: .*\n2 objects checked: 0 errors, 0 warnings`},
	"folder-two-clusters":               {"validate", 0, `4 objects checked: 0 errors, 0 warnings`},
	"flux-variable-defined-beside.yaml": {"validate", 0, `^unchecked: .* Flux variable.*\n.* 0 errors, 0 warnings`},
	"old-format-in-helmchart.yaml":      {"validate", 1, `:13: error: HelmChart/addresses: .* fairlead convert`},
	"operator-kind.yaml":                {"validate", 0, `^pool attic: `},
	"same-key-different-pins.yaml":      {"validate", 0, `4 objects checked: 0 errors, 0 warnings`},
	"sops-encrypted-pool.yaml":          {"validate", 0, `unchecked: 1 object encrypted by SOPS`},
	"sops-encrypted-secret.yaml":        {"validate", 0, `unchecked: 1 object encrypted by SOPS`},
	"folder-old-config-beside-chart":    {"convert", 0, convertedAttic},
	"inline-argo-parameters.yaml":       {"convert", 0, convertedAttic},
	"inline-flux-helmrelease.yaml":      {"convert", 0, convertedAttic},
	"inline-k3s-helmchart.yaml":         {"convert", 0, convertedAttic},
	"inline-with-variable.yaml":         {"convert", 0, `(?s)warning: .* carried over.*\$\{ATTIC_RANGE\}.*L2Adv`},
}

const convertedAttic = `(?s)^apiVersion.*attic.*metallb-system.*10.77.0.200-10.77.0.209.*L2Advertisement`

func TestEveryRepositorySampleGetsTheResultOnItsFirstLine(t *testing.T) {
	t.Chdir("testdata/repositories")
	entries, err := os.ReadDir(".")
	if err != nil || len(entries) != len(repositorySamples) {
		t.Fatalf("%d samples for %d expectations: %v", len(entries), len(repositorySamples), err)
	}
	for name, want := range repositorySamples {
		code, out, errs := runLine(t, "", want.command, name)
		if code != want.code || !regexp.MustCompile(want.output).MatchString(errs+out) {
			t.Errorf("%s %s: exit code %d, with\n%s%s", want.command, name, code, errs, out)
		}
	}
}

func TestValidateFailsOnNothing(t *testing.T) {
	for _, input := range []string{"", "# a comment", "apiVersion: v1\nkind: Pod\nmetadata: {name: a}"} {
		if code, out, errs := runLine(t, input, "validate", "-"); code != 1 {
			t.Errorf("%q: exit code %d, with\n%s%s", input, code, out, errs)
		}
	}
}
