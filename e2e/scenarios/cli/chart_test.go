package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// monitoringCRD stands in for a CRD of the Prometheus Operator, and takes any spec.
func monitoringCRD(kind string) string {
	return fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, kind, strings.ToLower(kind))
}

// One release is upgraded through every kind of values, since the API server refuses changes that it would accept as
// new objects.
func TestChartOnARealAPIServer(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(0), lab.NoInstall())
	l.Apply(monitoringCRD("PodMonitor") + monitoringCRD("ServiceMonitor") + monitoringCRD("PrometheusRule"))
	helm := func(chart, flags string) string {
		return l.Shell(fmt.Sprintf("HELM_CACHE_HOME=%q helm upgrade --install lb %q --namespace=%s %s",
			l.Dir, chart, l.Namespace, flags))
	}
	chart, samples := lab.Path("manifests/chart"), lab.Path("internal/cli/install/testdata")
	get := func(args ...string) string { return l.Kubectl(append([]string{"get", "-n", l.Namespace}, args...)...) }
	specs := func() string { return get("deployment/controller", "daemonset/speaker", "-o=jsonpath={..spec}") }

	l.Story(t, "an upgrade from the first release can reuse its values", func(t *testing.T) {
		const values = "--set pool=10.77.0.240-250,speaker.resources=null,metrics.podMonitor.enabled=true"
		old := shell(t, `git -C "$CHECKOUT" archive `+lab.FirstRelease+` manifests/chart | tar -x`)
		helm(old+"/manifests/chart", "--create-namespace "+values)
		// The old defaults are reused too, and under those metrics were open.
		helm(chart, "--reuse-values --set metrics.secure=true,controller.terminationGracePeriodSeconds=30")
		reused := specs()
		get("configmap/fairlead-config", "podmonitor/fairlead", "role/speaker", "serviceaccount/speaker")
		if helm(chart, values); specs() != reused {
			t.Errorf("reused values give\n%s\nand the same values anew give\n%s", reused, specs())
		}
	})
	l.Story(t, "an upgrade that takes the pool away leaves nothing for doctor to find", func(t *testing.T) {
		helm(chart, "--reset-values")
		if left := get("configmap/fairlead-config", "-o=jsonpath={.data}"); left != "" {
			t.Errorf("the ConfigMap still holds %s", left)
		}
		if _, err := l.TryFairlead("", "doctor"); strings.Contains(fmt.Sprint(err), "fairlead-config") {
			t.Errorf("doctor says: %v", err)
		}
		l.Kubectl("-n", l.Namespace, "delete", "configmap/fairlead-config")
		if helm(chart, "--reset-values"); strings.Contains(get("configmaps"), "fairlead-config") {
			t.Error("an upgrade with no configuration made a ConfigMap")
		}
	})
	l.Story(t, "MetalLB's values install, with Recreate, and with warnings", func(t *testing.T) {
		notes := helm(chart, "--values "+samples+"/metallb-values.yaml")
		if !strings.Contains(notes, "warning: speaker.memberlist: no effect") {
			t.Errorf("Helm says:\n%s", notes)
		}
		if got := get("deployment/controller", "-o=jsonpath={.spec.strategy}"); got != `{"type":"Recreate"}` {
			t.Errorf("the strategy is %s", got)
		}
		get("servicemonitor/fairlead", "service/fairlead-metrics", "prometheusrule/fairlead")
	})
	l.Story(t, "so do Bitnami's, with a container's fields among the pod's", func(*testing.T) {
		helm(chart, "--values "+samples+"/bitnami-values.yaml")
		l.Shell("fairlead manifests --values " + samples + "/bitnami-values.yaml | " +
			"kubectl apply --server-side --validate=strict --dry-run=server -f -")
	})
	l.Story(t, "the values for production install, and so does the same without Helm", func(*testing.T) {
		helm(chart, "--values "+samples+"/production-values.yaml")
		get("poddisruptionbudget/controller", "podmonitor/fairlead")
		l.Shell("fairlead manifests --values " + samples + "/production-values.yaml | " +
			"kubectl apply --server-side --validate=strict --dry-run=server -f -")
	})
	l.Story(t, "the speakers can be turned off", func(t *testing.T) {
		helm(chart, "--set speaker.enabled=false,pool=10.77.0.240-250")
		if left := get("daemonsets,roles,serviceaccounts", "-o=name"); strings.Contains(left, "speaker") {
			t.Errorf("these are left:\n%s", left)
		}
	})
}
