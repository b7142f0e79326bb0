package cli

import (
	"fmt"
	"strings"
	"testing"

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
