package metrics_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const shipped = "../../../manifests/monitoring/"

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v (make test gets the tools)\n%s", strings.Join(args, " "), err, out)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(shipped + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "test", "rules", shipped+"alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yaml"), -1) {
		if !strings.Contains(read(t, "alerts_test.yaml"), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test in alerts_test.yaml", alert[1])
		}
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard); err != nil || len(dashboard.Panels) == 0 {
		t.Fatalf("the dashboard has no panels: %v", err)
	}
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n",
				i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "check", "rules", path)
}
