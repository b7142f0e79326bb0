package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

func metalLBWorkload(kind, role, namespace, moreMetadata string) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, namespace: %[3]s, labels: {app: metallb, component: %[2]s}, %[4]s}
spec:
  selector: {matchLabels: {app: metallb, component: %[2]s}}
  template:
    metadata: {labels: {app: metallb, component: %[2]s}}
    spec: {containers: [{name: %[2]s, image: localhost/metallb}]}
`, kind, role, namespace, moreMetadata)
}

func TestMigrateChecksBeforeItChanges(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoInstall())
	backup := filepath.Join(l.Dir, "backup")
	refuses := func(t *testing.T, parts []string, args ...string) {
		t.Helper()
		_, err := l.TryFairlead("", append([]string{"migrate", "--apply", "--backup", backup}, args...)...)
		for _, part := range append(parts, "exit status 1") {
			if !strings.Contains(fmt.Sprint(err), part) {
				t.Fatalf("want %q, got: %v", part, err)
			}
		}
		if _, err := os.Stat(backup); err == nil {
			t.Fatal("it went on as far as the backup")
		}
	}
	l.Story(t, "a cluster without MetalLB", func(t *testing.T) {
		refuses(t, []string{"use fairlead manifests"})
	})
	l.Story(t, "MetalLB in another namespace", func(t *testing.T) {
		l.Kubectl("create", "namespace", "metallb-system")
		l.Apply(metalLBWorkload("DaemonSet", "speaker", "metallb-system",
			"annotations: {argocd.argoproj.io/tracking-id: lb}"))
		refuses(t, []string{"add --namespace metallb-system"}, "-n", "default")
	})
	for _, obstacle := range []struct {
		name, objects string
		want          []string
	}{
		{"a second MetalLB", metalLBWorkload("Deployment", "controller", "default", ""),
			[]string{"a second MetalLB runs in namespace default"}},
		{"an operator", metalLBWorkload("Deployment", "controller", "metallb-system",
			"ownerReferences: [{apiVersion: metallb.io/v1beta1, kind: MetalLB, name: lb, uid: '1', controller: true}]"),
			[]string{`MetalLB "lb" owns it`}},
		{"another program's object", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: controller}}",
			[]string{"ServiceAccount/controller", "needs this name"}},
		{"a write that would be refused", `{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding,
  metadata: {name: speaker, labels: {app: metallb}},
  roleRef: {kind: Role, name: other}}`, []string{"RoleBinding/speaker", "cannot change roleRef"}},
		{"broken configuration",
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: lb, labels: {fairlead.io/config: "true"}},
  data: {a: "{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: a},
    spec: {addresses: [10.0.0.300]}}"}}`, []string{"10.0.0.300"}},
	} {
		l.Story(t, obstacle.name, func(t *testing.T) {
			l.Apply(obstacle.objects)
			refuses(t, append(obstacle.want, "Nothing was changed"))
			l.Delete(obstacle.objects)
		})
	}
	l.Story(t, "an address that only the old ConfigMap has", func(t *testing.T) {
		const old = "address-pools: [{name: old, protocol: layer2, addresses: [10.77.0.240/30]}]"
		l.Kubectl("-n", "metallb-system", "create", "configmap", "config", "--from-literal=config="+old)
		l.Kubectl("-n", "default", "create", "service", "loadbalancer", "web", "--tcp=80")
		l.Kubectl("-n", "default", "patch", "service/web", "--subresource=status",
			`--patch={"status":{"loadBalancer":{"ingress":[{"ip":"10.77.0.241"}]}}}`)
		refuses(t, []string{`"reason": "AddressOutsidePools"`, "Service/default/web", "fairlead convert"}, "-o", "json")

		converted := l.Fairlead("convert", l.WriteFile("old.yaml", old))
		l.Kubectl("-n", "metallb-system", "create", "configmap", "converted", "--from-literal=pools.yaml="+converted)
		l.Kubectl("-n", "metallb-system", "label", "configmap", "converted", "fairlead.io/config=true")
		plan := l.Fairlead("migrate")
		if !strings.Contains(plan, "Argo CD manages it") || !strings.Contains(plan, "dry run") {
			t.Errorf("the plan is:\n%s", plan)
		}
	})
	l.Story(t, "an earlier backup is never overwritten", func(t *testing.T) {
		refuses(t, []string{"step 1 failed", "does not exist yet"}, "--backup", l.Dir)
		l.Kubectl("-n", "metallb-system", "get", "daemonset/speaker")
	})
}
