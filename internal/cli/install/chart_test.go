package install

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/jsonpath"

	"github.com/fairlead-lb/fairlead/internal/config"
)

const chart = sources + "/chart"

// rendering is what one set of values gives.
type rendering struct {
	*testing.T
	objects  []*unstructured.Unstructured
	manifest []byte
	warnings string
}

func readTestdata(t *testing.T, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return string(text)
}

func helmTemplate(values string) ([]byte, error) {
	cmd := exec.Command("helm", "template", "lb", chart, "--namespace=123", "--values=-")
	cmd.Stdin = strings.NewReader(values)
	return cmd.CombinedOutput()
}

// renderBothWays renders values with this package and with Helm, and requires the same objects from both.
func renderBothWays(t *testing.T, values string) rendering {
	t.Helper()
	r := rendering{T: t}
	r.manifest = render(t, func(in *Install) {
		must(t, in.SetNamespace("123"))
		must(t, in.AddValues(config.File{Name: "values.yaml", Data: []byte(values)}))
		warnings, err := in.Warnings()
		must(t, err)
		r.warnings = string(warnings)
	})
	r.objects = parse(t, r.manifest)[1:] // Helm makes the Namespace itself.
	out, err := helmTemplate(values)
	if err != nil {
		t.Fatalf("helm template: %v (make test gets the tools)\n%s", err, out)
	}
	byHelm := parse(t, out)
	for _, o := range byHelm {
		annotations := o.GetAnnotations()
		holdsConfiguration := o.GetKind() == "CustomResourceDefinition" || o.GetName() == "fairlead-config"
		letsControllerFinish := o.GetName() == "123:controller" ||
			o.GetKind() == "ServiceAccount" && strings.HasSuffix(o.GetName(), "controller")
		kept := annotations["helm.sh/resource-policy"] == "keep"
		if kept != (holdsConfiguration || letsControllerFinish || o.GetName() == "control-plane") {
			t.Errorf("%s/%s: kept by an uninstall: %t", o.GetKind(), o.GetName(), kept)
		}
		if delete(annotations, "helm.sh/resource-policy"); len(annotations) == 0 {
			annotations = nil
		}
		o.SetAnnotations(annotations)
	}
	mustAgree(t, byHelm, r.objects)
	return r
}

// get returns what a JSONPath finds in the object of a KIND/NAME, or "absent" if there is no such object.
func (r rendering) get(object, path string) string {
	r.Helper()
	i := slices.IndexFunc(r.objects, func(o *unstructured.Unstructured) bool {
		return o.GetKind()+"/"+o.GetName() == object
	})
	if i < 0 {
		return "absent"
	}
	query := jsonpath.New(object).AllowMissingKeys(true)
	must(r, query.Parse("{"+path+"}"))
	var found strings.Builder
	must(r, query.Execute(&found, r.objects[i].Object))
	return found.String()
}

// expect takes rows of an object, a JSONPath, and what that should find.
func (r rendering) expect(rows ...[3]string) {
	r.Helper()
	for _, row := range rows {
		if got := r.get(row[0], row[1]); got != row[2] {
			r.Errorf("%s %s: got %s, want %s", row[0], row[1], got, row[2])
		}
	}
}

const (
	controller = "Deployment/controller"
	speaker    = "DaemonSet/speaker"
	pod        = ".spec.template.spec"
	container  = pod + ".containers[0]"
)

func scrapeFailing(job string) string {
	return `(up{job="` + job + `"} or up{instance=~".+:7472"} ` +
		"or up and on (job, instance) max_over_time(fairlead_build_info[1d])) == 0"
}

func TestChartDefaults(t *testing.T) {
	t.Parallel()
	output(t, "helm", "lint", "--strict", chart)
	r := renderBothWays(t, "{}")
	r.expect(
		[3]string{"ConfigMap/fairlead-config", ".kind", "absent"},
		[3]string{"PodMonitor/fairlead", ".kind", "absent"},
		[3]string{speaker, container + ".args[-1:]", "--metrics-secure=true"},
		[3]string{"ValidatingAdmissionPolicyBinding/123.speaker", ".spec.policyName", "123.speaker"},
		[3]string{controller, pod + ".securityContext.runAsUser", "65534"})
	if r.warnings != "" {
		t.Errorf("the defaults give the warnings %q", r.warnings)
	}
}

func TestHelmLeavesThePolicyOutOfOlderClusters(t *testing.T) {
	t.Parallel()
	for version, want := range map[string]bool{"v1.29.9+k3s1": false, "v1.30.0-eks-1": true} {
		manifest := output(t, "helm", "template", "lb", chart, "--kube-version="+version)
		if bytes.Contains(manifest, []byte("kind: ValidatingAdmissionPolicy")) != want {
			t.Errorf("%s gets the policy: %t", version, !want)
		}
	}
}

func TestChartForProduction(t *testing.T) {
	t.Parallel()
	r := renderBothWays(t, readTestdata(t, "production-values.yaml"))
	r.expect([][3]string{
		{speaker, ".spec.template.metadata.labels",
			`{"app":"metallb","app.kubernetes.io/name":"fairlead","component":"speaker","team":"network","tier":"no"}`},
		{speaker, ".spec.template.metadata.annotations", ""},
		{speaker, ".spec.updateStrategy", `{"type":"OnDelete"}`},
		{speaker, container + ".env[*].name", "NODE_NAME FAIRLEAD_POD_NAME GOGC"},
		{speaker, container + ".args[3:]",
			"--health-probe-port=18000 --metrics-secure=true --tls-min-version=VersionTLS12 " +
				"--metrics-cert-dir=/etc/fairlead/metrics"},
		{speaker, container + "..httpGet.port", "18000 18000"},
		{speaker, container + ".securityContext['seLinuxOptions','readOnlyRootFilesystem']", `{"type":"spc_t"} true`},
		{speaker, pod + ".containers[*].name", "speaker sidecar"},
		{speaker, pod + ".volumes[*].secret.secretName", "speakers"},
		{controller, pod + ".volumes[*].secret.secretName", "certificate"},
		{controller, pod + ".securityContext", `{"runAsNonRoot":true,"seccompProfile":{"type":"RuntimeDefault"}}`},
		{controller, pod + ".topologySpreadConstraints[0].labelSelector.matchLabels.component", "controller"},
		{controller, ".metadata.annotations", `{"example.com/reload":"true","example.com/ticket":"123"}`},
		{"PodDisruptionBudget/controller", ".spec['minAvailable','maxUnavailable']", "50%"},
		{"PodMonitor/fairlead", ".metadata.labels.release", "prometheus"},
		{"PodMonitor/fairlead", "..relabelings[*].targetLabel", "job node"},
		{"PodMonitor/fairlead", "..relabelings[0].replacement", "fairlead"},
		{"PodMonitor/fairlead", "..authorization.credentials.name", "scraper"},
		{"PrometheusRule/fairlead", ".spec.groups[0].rules[0].expr", scrapeFailing("fairlead")},
		{"ClusterRole/123:metrics-reader", ".rules[0].nonResourceURLs", `["/metrics"]`},
		{"ConfigMap/fairlead-dashboard", ".metadata.namespace", "default"},
	}...)
	for _, o := range r.objects {
		common := o.GetLabels()["team"] == "network" && o.GetAnnotations()["example.com/ticket"] == "123"
		if o.GetKind() != "CustomResourceDefinition" && (!common || o.GetLabels()[NameLabel] != "fairlead") {
			t.Errorf("%s/%s has %v and %v", o.GetKind(), o.GetName(), o.GetLabels(), o.GetAnnotations())
		}
	}
	if !json.Valid([]byte(r.get("ConfigMap/fairlead-dashboard", `.data.fairlead\.json`))) {
		t.Error("the dashboard is not JSON")
	}
	report := config.Check("123", []config.File{{Data: r.manifest}})
	peers := report.Config.Peers
	if report.Failed() || len(report.Config.Pools) != 1 || len(peers) != 1 || peers[0].Password != "no: #{{ 1 }}" {
		t.Errorf("the configuration did not survive: %v", report.Problems)
	}
}

func TestChartTakesMetalLBsValues(t *testing.T) {
	t.Parallel()
	r := renderBothWays(t, readTestdata(t, "metallb-values.yaml"))
	r.expect([][3]string{
		{controller, container + ".args[1:]",
			"--log-level=all --port=9120 --health-probe-port=18000 --metrics-secure=true --lb-class=example.com/lan"},
		{controller, container + ".imagePullPolicy", "Always"},
		{controller, container + ".livenessProbe", ""},
		{controller, container + ".readinessProbe.initialDelaySeconds", "10"},
		{controller, ".spec.strategy", `{"type":"Recreate"}`},
		{controller, ".spec.template.metadata.labels.tier", "edge"},
		{controller, pod + ".serviceAccountName", "lb-controller"},
		{controller, pod + ".securityContext['fsGroup','runAsUser']", "65534 65534"},
		{"ServiceAccount/lb-controller", ".metadata.annotations.team", "network"},
		{"ClusterRoleBinding/123:controller", ".subjects[*].name", "lb-controller"},
		{speaker, container + ".args[-1:]", "--ignore-exclude-lb"},
		{speaker, container + ".resources['limits','requests'].memory", "100Mi 64Mi"},
		{speaker, pod + ".tolerations[*].key",
			"node-role.kubernetes.io/control-plane node-role.kubernetes.io/master edge"},
		{speaker, ".spec.template.metadata.annotations", `{"example.com/owner":"network"}`},
		{"Service/fairlead-metrics", ".spec.ports[0].port", "9120"},
		{"ServiceMonitor/fairlead", ".metadata.labels['release','team']", "prometheus network"},
		{"ServiceMonitor/fairlead", ".spec.endpoints[0].relabelings[0].replacement", "metallb"},
		{"ServiceMonitor/fairlead", ".spec.endpoints[0].metricRelabelings[0].regex", "go_.*"},
		{"RoleBinding/fairlead-prometheus", ".subjects[0]['namespace','name']", "monitoring prometheus-k8s"},
		{"PrometheusRule/fairlead", ".spec.groups[0].rules[0].expr", scrapeFailing("metallb")},
		{"PrometheusRule/fairlead", ".spec.groups[1].rules[*].alert", "PoolGone"},
	}...)
	var warned []string
	for line := range strings.Lines(r.warnings) {
		warned = append(warned, strings.Split(line, ": ")[1])
	}
	want := []string{
		"fullnameOverride", "controller.image.repository", "crds.validationFailurePolicy", "speaker.memberlist",
		"frrk8s, speaker.frr", "prometheus.prometheusRule.addressPoolUsage",
	}
	if !slices.Equal(warned, want) || bytes.Contains(r.manifest, []byte("registry.example.com")) {
		t.Errorf("MetalLB's image is used, or the warnings are:\n%s", r.warnings)
	}
}

func TestChartTakesBitnamisValues(t *testing.T) {
	t.Parallel()
	r := renderBothWays(t, readTestdata(t, "bitnami-values.yaml"))
	r.expect([][3]string{
		{controller, pod + ".securityContext['fsGroup','enabled']", "1001"},
		{controller, container + ".securityContext['runAsUser','enabled']", "1001"},
		{speaker, pod + ".nodeSelector.zone", "attic"},
		{speaker, pod + ".securityContext", `{"runAsUser":0,"seccompProfile":{"type":"RuntimeDefault"}}`},
		{speaker, container + ".securityContext", `{"allowPrivilegeEscalation":false,` +
			`"capabilities":{"add":["NET_RAW","NET_ADMIN"],"drop":["ALL"]},"readOnlyRootFilesystem":true}`},
		{speaker, container + ".env[*].name", "NODE_NAME FAIRLEAD_POD_NAME GOGC"},
		{speaker, container + ".ports[0].containerPort", "7000"},
		{"ServiceMonitor/fairlead", ".spec.endpoints[0].interval", "10s"},
		{"ServiceMonitor/fairlead", ".metadata.labels.release", "prometheus"},
		{"ServiceMonitor/fairlead", "..replacement", "metallb"},
		{"PrometheusRule/fairlead", ".kind", "PrometheusRule"},
	}...)
	for _, value := range []string{
		"global.imageRegistry", "controller.image.registry", "controller.image.pullSecrets", "networkPolicy",
		"controller.resourcesPreset", "speaker.metrics.enabled", "speaker.securityContext.capabilities",
		"speaker.containerSecurityContext.fsGroup",
	} {
		if !strings.Contains(r.warnings, value) {
			t.Errorf("no warning names %s in:\n%s", value, r.warnings)
		}
	}
}

func TestChartOptions(t *testing.T) {
	for values, test := range map[string]struct {
		rows    [][3]string
		warning string
	}{
		"{crds: {enabled: false}, rbac: {create: false}, speaker: {serviceAccount: {create: false}}}": {
			rows: [][3]string{
				{"CustomResourceDefinition/speakers.fairlead.io", ".kind", "absent"},
				{"Role/controller", ".kind", "absent"},
				{"ServiceAccount/speaker", ".kind", "absent"},
				{"ServiceAccount/controller", ".kind", "ServiceAccount"},
			},
		},
		"{metrics: {port: 1, job: lb, podMonitor: {enabled: true}}, prometheus: {metricsPort: 2}}": {rows: [][3]string{
			{speaker, container + ".ports[0].containerPort", "1"},
			{"PodMonitor/fairlead", "..replacement", "lb"},
		}},
		"{speaker: {tolerateMaster: false, resources: null}, controller: {nodeSelector: null}}": {rows: [][3]string{
			{speaker, pod + ".tolerations", ""},
			{speaker, container + ".resources", ""},
			{controller, pod + ".nodeSelector", ""},
		}},
		"speaker: {tolerations: [{key: edge}]}": {
			[][3]string{{speaker, pod + ".tolerations[*].key", "edge"}}, "control-plane nodes get no speaker",
		},
		"speaker: {fastFailover: true}": {rows: [][3]string{
			{speaker, container + ".args[-2:]", "--probe-interval=12ms --probe-retry-interval=6ms"},
		}},
		"speaker: {resources: {limits: {cpu: 100m}}}":                          {warning: "throttling"},
		"{metrics: {secure: false}, tls: {speakerMetricsTLSSecret: speakers}}": {warning: "metrics are plain HTTP"},
		"prometheus: {scrapeAnnotations: true}":                                {warning: "Metrics need a token"},
		"metrics: {secure: false}": {rows: [][3]string{
			{speaker, container + ".args[-1:]", "--metrics-secure=false"},
			{speaker, `.spec.template.metadata.annotations.prometheus\.io/port`, "7472"},
			{"ClusterRole/123:speaker", `.rules[?(@.resources[0]=="tokenreviews")]`, ""},
		}},
		"metrics: {serviceMonitor: {enabled: true}}": {rows: [][3]string{
			{"ServiceMonitor/fairlead", ".spec.endpoints[0]['scheme','honorLabels']", "https true"},
			{"ServiceMonitor/fairlead", "..credentials.name", "fairlead-scraper"},
			{"Secret/fairlead-scraper", ".metadata.annotations.*", "fairlead-scraper"},
			{"ClusterRoleBinding/123:metrics-reader", ".subjects[*].name", "fairlead-scraper"},
		}},
		"controlPlane: {address: 'fd77::40', extraArgs: [--port=8443]}": {rows: [][3]string{
			{"DaemonSet/control-plane", container + ".args[0,1,-1]", "control-plane --address=fd77::40 --port=8443"},
			{"DaemonSet/control-plane", pod + ".serviceAccountName", "control-plane"},
			{"DaemonSet/control-plane", ".metadata.labels.*", "fairlead-control-plane"},
			{"ServiceAccount/control-plane", ".kind", "ServiceAccount"},
		}},
		"speaker: {containerSecurityContext: {privileged: true}}": {rows: [][3]string{
			{speaker, container + ".securityContext['privileged','allowPrivilegeEscalation']", "true"},
		}},
		"rbac: {admissionPolicy: false}": {rows: [][3]string{
			{"ValidatingAdmissionPolicy/123.speaker", ".kind", "absent"},
		}},
		"configInline: {address-pools: [{name: a}]}": {warning: "fairlead convert"},
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			r := renderBothWays(t, values)
			r.expect(test.rows...)
			if !strings.Contains(r.warnings, test.warning) || test.warning == "" && r.warnings != "" {
				t.Errorf("the warnings are %q, want %q", r.warnings, test.warning)
			}
		})
	}
}

func TestChartWithoutSpeakersOnlyAllocates(t *testing.T) {
	t.Parallel()
	r := renderBothWays(t, "{pool: [10.0.0.1-9, 'fd00::/120'], speaker: {enabled: false}}")
	r.expect([3]string{speaker, ".kind", "absent"}, [3]string{"ClusterRole/123:speaker", ".kind", "absent"})
	if args := r.get(controller, container+".args"); !strings.Contains(args, "--allocation-only") {
		t.Errorf("the controller's arguments are %s", args)
	}
	pool := r.get("ConfigMap/fairlead-config", `.data.pool\.yaml`)
	if !strings.Contains(pool, `fairlead.io/announce: "false"`) || strings.Contains(pool, "Advertisement") {
		t.Errorf("the pool is:\n%s", pool)
	}
}

func TestChartRefusesMistakes(t *testing.T) {
	for values, want := range map[string]string{
		"pools: 10.0.0.1": "pools",
		"pool: $RANGE":    "$RANGE",
		"logLevel: ''":    "logLevel",
		"speaker: {livenessProbe: {periodSecond: 3}}":   "periodSecond",
		"controlPlane: {address: 10.0.0.1/24}":          "10.0.0.1/24",
		"logLevel: loud":                                "logLevel",
		"image: {tag: a b}":                             "a b",
		"speaker: {replicas: 2}":                        "replicas",
		"speaker: {podLabels: {a: 1}}":                  "podLabels",
		"prometheus: {podMonitors: {enabled: true}}":    "podMonitors",
		"config: [{spec: {}}]":                          "apiVersion",
		"metrics: {port: 17472}":                        "give each its own",
		"metrics: {port: 0, podMonitor: {enabled: on}}": "needs metrics",

		"metrics: {podMonitor: {enabled: true}, serviceMonitor: {enabled: true}}": "enable only one",
	} {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			out, err := helmTemplate(values)
			if err == nil || !bytes.Contains(out, []byte(want)) {
				t.Errorf("Helm gives %v and %.300s; want %q", err, out, want)
			}
			in, err := New()
			must(t, err)
			if err = in.AddValues(config.File{Name: "values.yaml", Data: []byte(values)}); err == nil {
				_, err = in.Render()
			}
			if message := fmt.Sprint(err); !strings.Contains(message, want) || strings.Contains(message, "template:") {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}
