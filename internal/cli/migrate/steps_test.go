package migrate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func clusterWithMetalLB(t *testing.T) *fakeCluster {
	documents, err := os.ReadFile("testdata/metallb.yaml")
	must(t, err)
	return newFakeCluster(t, string(documents))
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestPlanWritesNothing(t *testing.T) {
	c := clusterWithMetalLB(t)
	m, backup := c.plan()
	if _, err := os.Stat(backup); err == nil || len(c.writes) > 0 || len(m.Steps) == 0 {
		t.Errorf("a plan of %d steps wrote %v; its backup gives %v", len(m.Steps), c.writes, err)
	}
}

func TestStepsComeInASafeOrder(t *testing.T) {
	c := clusterWithMetalLB(t)
	must(t, c.migrate())
	rest := c.writes
	for _, write := range []string{
		"create pods/fairlead-image-check-",
		"create configmaps/" + recordName,
		"delete deployments/controller",
		"delete validatingwebhookconfigurations/metallb-webhook-configuration",
		"patch customresourcedefinitions/bgppeers.metallb.io",
		"create deployments/controller",
		"delete daemonsets/speaker",
		"update clusterroles/metallb-system:speaker",
		"create daemonsets/speaker",
		"delete roles/pod-lister",
		"delete secrets/memberlist",
		"delete configmaps/" + recordName,
	} {
		i := slices.Index(rest, write)
		if i < 0 {
			t.Fatalf("%q is missing, or comes too early in:\n%s", write, strings.Join(c.writes, "\n"))
		}
		rest = rest[i:]
	}
	wantAll(t, c.contents(), "name: router-password", "--ignore-exclude-lb", "key: edge")
	if m, _ := c.plan(); len(m.Steps) > 0 {
		t.Errorf("a second run would still %s", m.Steps[1].Description)
	}
}

func TestSecondRunFinishesWhereverTheFirstLostTheCluster(t *testing.T) {
	whole := clusterWithMetalLB(t)
	must(t, whole.migrate())
	for cut, write := range whole.writes {
		if strings.HasPrefix(write, "create customresourcedefinitions/") {
			continue // These are many, and all alike.
		}
		c := clusterWithMetalLB(t)
		c.refuse = func(string) bool { return len(c.writes) == cut }
		if err := c.migrate(); !errors.Is(err, errRefused) {
			t.Fatalf("cut off at %q, the first run gives %v", write, err)
		}
		c.refuse = func(string) bool { return false }
		must(t, c.migrate())
		if got := c.contents(); got != whole.contents() {
			t.Fatalf("cut off at %q, the second run leaves:\n%s", write, got)
		}
	}
}

func TestMetalLBStaysIfTheImageDoesNotRun(t *testing.T) {
	for status, want := range map[string]string{
		"{containerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}":            "node birch cannot run",
		"{phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 126}}}]}": "exit code 126",
		"{phase: Pending}": "after 1m0s, node birch has not run the image",
	} {
		synctest.Test(t, func(t *testing.T) {
			c := clusterWithMetalLB(t)
			before := c.contents()
			c.imageCheckStatus = status
			wantAll(t, fmt.Sprint(c.migrate()), want)
			if after := c.contents(); after != before {
				t.Errorf("the cluster has changed to:\n%s", after)
			}
		})
	}
}

func TestLastStepReportsALostAddress(t *testing.T) {
	c := clusterWithMetalLB(t)
	m, _ := c.plan()
	must(t, c.Tracker().Delete(resourceOf(serviceKind), "shop", "web"))
	c.add("{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {type: LoadBalancer}}")
	wantAll(t, fmt.Sprint(m.Run(t.Context(), func(int) {})), "shop/web had [192.0.2.241] and now has []")
}

func TestBackupIsPrivateAndCanBeApplied(t *testing.T) {
	m, backup := clusterWithMetalLB(t).plan()
	must(t, m.Steps[0].run(t.Context()))
	for name, parts := range map[string][]string{
		"configuration.yaml": {"192.0.2.240/30", "kind: L2Advertisement", "aHVudGVyMg=="},
		"metallb.yaml":       {"kind: DaemonSet", "strategy: Webhook", "name: pod-lister", "name: memberlist"},
		"addresses.txt":      {"shop/web 192.0.2.241\n"},
	} {
		path := filepath.Join(backup, name)
		text, err := os.ReadFile(path)
		must(t, err)
		wantAll(t, string(text), parts...)
		for _, field := range []string{"uid:", "resourceVersion:", "status:"} {
			if strings.Contains(string(text), field) {
				t.Errorf("%s has %q, which belongs to the API server", name, field)
			}
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("others can read %s (%v)", name, err)
		}
	}
}
