package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
)

const samplesDir = "../config/testdata/configs/"

func runLine(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = Run(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func TestValidateAsJSON(t *testing.T) {
	for _, c := range []struct {
		file string
		code int
		want string
	}{
		{"range-short-form.yaml", 0,
			`{"pools":[{"name":"attic","size":"11","ranges":["10.77.0.240-10.77.0.250"]}],"problems":[]}`},
		{"pool-without-advertisement.yaml", 0,
			`"problems":[{"severity":"warning","object":"IPAddressPool/attic","message":"no advertisement`},
		{"range-reversed.yaml", 1,
			`{"pools":[],"problems":[{"severity":"error","object":"IPAddressPool/attic","message":"spec.addr`},
		{"missing-document-separator.yaml", 1,
			`"reason":"DuplicateKey","file":"` + samplesDir + `missing-document-separator.yaml","line":11}]}`},
	} {
		code, out, errs := runLine(t, "", "validate", "-o", "json", samplesDir+c.file)
		var compact bytes.Buffer
		err := json.Compact(&compact, []byte(out))
		if err != nil || code != c.code || errs != "" || !strings.Contains(compact.String(), c.want) {
			t.Errorf("%s: exit code %d, %v, with\n%s%s", c.file, code, err, out, errs)
		}
	}
}

func TestValidateTakesADirectoryAsOneConfiguration(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"pool.YML": poolDocument("lan", "lb", "10.0.0.1-9"),
		"more/wire.json": `{"apiVersion": "metallb.io/v1beta1", "kind": "L2Advertisement",
			"metadata": {"name": "wire", "namespace": "lb"}}`,
		"more/bad.yaml":   poolDocument("bad", "lb", "10.0.0.256"),
		"README.md":       "[",
		".git/other.yaml": "[",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	const want = `pool lan: size 9: 10.0.0.1-10.0.0.9
pool piped: size 1: 10.0.1.1-10.0.1.1
more/bad.yaml:5: error: IPAddressPool/bad: spec.addresses[0]: ` +
		`"10.0.0.256" has the octet "256"; use a number from 0 to 255
4 objects checked: 1 error, 0 warnings
`
	code, out, errs := runLine(t, poolDocument("piped", "lb", "10.0.1.1"), "validate", "-n", "lb", ".", "pool.YML", "-")
	if code != 1 || out != want {
		t.Errorf("exit code %d, with\n%s%s", code, out, errs)
	}
}

func TestValidateOnARepository(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", fstest.MapFS{
		"east/pool.yaml":         {Data: []byte(poolDocument("lan", "lb", "10.0.0.1-9"))},
		"west/pool.yaml":         {Data: []byte(poolDocument("lan", "lb", "auto"))},
		"common/wire.yaml":       {Data: []byte(wireDocument)},
		"chart/Chart.yaml":       {Data: []byte("name: lan")},
		"chart/templates/a.yaml": {Data: []byte(poolDocument("{{ .Release.Name }}", "lb", "{{ .Values.range }}"))},
	}); err != nil {
		t.Fatal(err)
	}
	const want = `pool lan in east: size 9: 10.0.0.1-10.0.0.9
pool lan in west: resolved in the cluster: auto
unchecked: 1 Helm chart; render it first: helm template chart | fairlead validate -
4 objects checked: 0 errors, 0 warnings
`
	if code, out, errs := runLine(t, "", "validate", "-n", "lb", "."); code != 0 || out != want {
		t.Errorf("exit code %d, with\n%s%s", code, out, errs)
	}
	// A file that is named on its own is meant to be applied as it is.
	if code, out, _ := runLine(t, "", "validate", "chart/templates/a.yaml"); code != 1 {
		t.Errorf("exit code %d, with\n%s", code, out)
	}
}

const wireDocument = "apiVersion: metallb.io/v1beta1\nkind: L2Advertisement\nmetadata: {name: wire, namespace: lb}\n"

func TestValidateAndConvertRefuseMisuse(t *testing.T) {
	for _, command := range []string{"validate", "convert"} {
		for want, args := range map[string][]string{
			"name a file":               nil,
			`cannot read "absent.yaml"`: {"absent.yaml"},
			"has no .yaml":              {t.TempDir()},
			"or json":                   {"-o", "xml", "-"},
			"lower-case":                {"-n", "My Namespace", "-"},
		} {
			code, out, errs := runLine(t, "", append([]string{command}, args...)...)
			if code != 2 || out != "" || !strings.Contains(errs, want) {
				t.Errorf("%s %v: exit code %d, with\n%s%s", command, args, code, out, errs)
			}
		}
	}
}

func TestWhatConvertPrintsValidates(t *testing.T) {
	for _, format := range []string{"yaml", "json"} {
		code, converted, errs := runLine(t, "", "convert", "-o", format, samplesDir+"legacy-configmap-bgp.yaml")
		if code != 0 || errs != "" || json.Valid([]byte(converted)) != (format == "json") {
			t.Fatalf("exit code %d, with\n%s%s", code, converted, errs)
		}
		_, out, _ := runLine(t, converted, "validate", "-")
		if !strings.HasSuffix(out, "3 objects checked: 0 errors, 0 warnings\n") {
			t.Errorf("%s gives\n%s", format, out)
		}
	}
	code, out, errs := runLine(t, "address-pool: []\npeers: []", "convert", "-")
	if code != 1 || out != "" || !strings.HasPrefix(errs, "<stdin>:1: error: unknown field") {
		t.Errorf("exit code %d, with\n%s%s", code, out, errs)
	}
}

func TestTheConfigurationPagesExamplesValidate(t *testing.T) {
	page, err := os.ReadFile("../../docs/guide/configure.md")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		_, out, _ := runLine(t, string(example[1]), "validate", "-")
		if !strings.HasSuffix(out, "2 objects checked: 0 errors, 0 warnings\n") {
			t.Errorf("%s\ngives\n%s", example[1], out)
		}
	}
}
