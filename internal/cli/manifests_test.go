package cli

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fairlead-lb/fairlead/internal/config"
)

func runManifests(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = Run(t.Context(), append([]string{"manifests"}, args...), strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func poolDocument(name, namespace, addresses string) string {
	return fmt.Sprintf("---\napiVersion: metallb.io/v1beta1\nkind: IPAddressPool\n"+
		"metadata: {name: %s, namespace: %q}\nspec: {addresses: [%s]}\n", name, namespace, addresses)
}

func TestManifestsCarryThePoolAndTheFiles(t *testing.T) {
	const secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: bgp}, stringData: {password: hunter2}}\n"
	code, manifest, warnings := runManifests(t, poolDocument("routed", "metallb-system", "10.9.0.0/24")+secret,
		"--pool", " 10.0.0.240 – 250,fd00::1", "--pool=10.0.1.0/30", "--config=-", "--namespace=lb")
	if code != 0 || strings.Contains(manifest, "hunter2") ||
		!strings.Contains(warnings, "Secret/bgp: the manifest leaves this object out") {
		t.Fatalf("exit code %d, with:\n%s", code, warnings)
	}
	if strings.Contains(manifest, "metallb-system") {
		t.Error("the manifest still names metallb-system")
	}
	var pools []string
	for _, pool := range config.Check("lb", []config.File{{Data: []byte(manifest)}}).Config.Pools {
		pools = append(pools, fmt.Sprint(pool.Name, " ", pool.Size()))
	}
	if got := strings.Join(pools, ", "); got != "fairlead-default 16, routed 256" {
		t.Errorf("the manifest holds the pools %s", got)
	}
	// The pool's own advertisement must not draw other pools onto layer 2.
	if !strings.Contains(warnings, "IPAddressPool/routed") || strings.Contains(warnings, "fairlead-default") {
		t.Errorf("only pool routed should lack an advertisement:\n%s", warnings)
	}
}

func TestManifestsPrintNothingForBadInput(t *testing.T) {
	var large strings.Builder
	for i := range 2500 {
		large.WriteString(poolDocument(fmt.Sprint("pool-", i), "", fmt.Sprintf("10.0.%d.%d/32", i/200, i%200+1)))
	}
	for _, test := range []struct {
		arg, stdin string
		code       int
		want       string
	}{
		{"--pool=10.0.0.9-10.0.0.1", "", 2, "10.0.0.9-10.0.0.1"},
		{"--pool=", "", 2, "--pool"},
		{"--pool=10.0.0.1\nkind: Secret", "", 2, "--pool"},
		{"--image=", "", 2, "no image name"},
		{"--namespace=Upper", "", 2, "no namespace name"},
		{"--config=absent.yaml", "", 2, "absent.yaml"},
		{"--values=absent.yaml", "", 2, "absent.yaml"},
		{"--values=-", "a: [", 1, "<stdin>:1"},
		{"--values=-", "- a", 1, "<stdin>:1: values must be a mapping"},
		{"--values=-", "speaker: {replicas: 2}", 1, `<stdin>: speaker: unexpected additional properties ["replicas"]`},
		{"--values=-", "pool: 10.0.0.9-1", 1, "10.0.0.9-1"},
		{"--values=-", "config: 'kind: ['", 1, "--values"},
		{"--set=logLevel", "", 2, "not one assignment"},
		{"--set=image.repository=a,logLevel=warn", "", 2, "not one assignment"},
		{"--set=metrics.port=http", "", 2, "metrics.port: "},
		{"--set=pool=lan", "", 2, `pool: "lan" is not of the right form`},
		{"--set=pool=[", "", 2, "not YAML"},
		{"--config=-", "", 1, "holds no object"},
		{"--config=-", poolDocument("a", "other", "10.0.0.300"), 1, "<stdin>:5: error: IPAddressPool/a"},
		{"--config=-", poolDocument("a", "one", "10.0.0.1") + poolDocument("b", "two", "10.0.0.2"), 1, `["one" "two"]`},
		{"--config=-", large.String(), 1, "apply it after the manifest"},
	} {
		code, manifest, message := runManifests(t, test.stdin, test.arg)
		if code != test.code || manifest != "" || !strings.Contains(message, test.want) {
			t.Errorf("%q: exit code %d, %d bytes, and %.300q; want %d and %q",
				test.arg, code, len(manifest), message, test.code, test.want)
		}
	}
}

func TestManifestsKeepSettingsFromAFileOrFlags(t *testing.T) {
	const values = `USER-SUPPLIED VALUES:
image: {repository: example.com/lb}
pool: 10.0.0.1-9
speaker:
  ignoreExcludeLB: true
  tolerations: [{operator: Exists}]
  resources: {limits: {memory: 90Mi}}
  podAnnotations: {example.com/owner: "a,b=c"}
`
	code, want, warnings := runManifests(t, "", "--image=example.com/lb", "--pool=10.0.0.1-9",
		"--set=speaker.ignoreExcludeLB=true", "--set=speaker.tolerations=[{operator: Exists}]",
		"--set=speaker.resources.limits.memory=90Mi", `--set=speaker.podAnnotations.example\.com/owner="a,b=c"`)
	for _, part := range []string{"- --ignore-exclude-lb", "- operator: Exists", "90Mi", "example.com/owner: a,b=c"} {
		if code != 0 || warnings != "" || !strings.Contains(want, part) {
			t.Fatalf("exit code %d, no %q, and: %s", code, part, warnings)
		}
	}
	windows := strings.ReplaceAll(values, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{
		"plain": values, "with a BOM": "\ufeff" + windows, "UTF-16": utf16,
		"in two documents": "---\npool: 10.9.9.9\n---\n" + values,
	} {
		if _, got, message := runManifests(t, saved, "--values=-"); got != want {
			t.Errorf("the file, %s, gives another manifest: %s", name, message)
		}
	}
	_, got, _ := runManifests(t, values, "--set=speaker.ignoreExcludeLB=false", "-f", "-", "--image=example.com/new")
	if strings.Contains(got, "- --ignore-exclude-lb") || !strings.Contains(got, "example.com/new:") {
		t.Error("the file wins over the flags")
	}
	if _, _, warnings := runManifests(t, "frrk8s: {enabled: true}", "-f", "-"); !strings.Contains(warnings, "frrk8s") {
		t.Errorf("a value of MetalLB's that has no effect gives the warnings %q", warnings)
	}
}

func TestManifestsGiveNetAdminUnlessToldNotTo(t *testing.T) {
	for args, want := range map[string]int{
		"":                             1,
		"--net-admin=false":            0,
		"--set=speaker.netAdmin=false": 0,
		"--set=speaker.netAdmin=false --net-admin":                                    1,
		"--set=speaker.containerSecurityContext.capabilities.add=[NET_RAW,NET_ADMIN]": 1,
	} {
		code, manifest, errs := runManifests(t, "", strings.Fields(args)...)
		got := strings.Count(manifest, "- NET_ADMIN\n")
		if code != 0 || got != want || !strings.Contains(manifest, "- NET_RAW\n") {
			t.Errorf("%q: exit code %d, and NET_ADMIN %d times; want %d\n%s", args, code, got, want, errs)
		}
	}
}

func TestManifestsTakeEntriesInTheNodesSubnet(t *testing.T) {
	for _, args := range [][]string{
		{"--pool=Auto, subnet + 240-250", "--pool=subnet6+F0-FF"},
		{"--set=pool=[auto, subnet+240-250, subnet6+f0-ff]"},
	} {
		code, manifest, warnings := runManifests(t, "", args...)
		pools := config.Check(config.DefaultNamespace, []config.File{{Data: []byte(manifest)}}).Config.Pools
		if code != 0 || warnings != "" || fmt.Sprint(pools[0].Entries) != "[auto subnet+240-250 subnet6+f0-ff]" {
			t.Errorf("%q: exit code %d, pools %v, with\n%s", args, code, pools, warnings)
		}
	}
	if code, _, errs := runManifests(t, "", "--pool=subnet+300-200"); code != 2 || !strings.Contains(errs, "reversed") {
		t.Errorf("exit code %d, with\n%s", code, errs)
	}
}
