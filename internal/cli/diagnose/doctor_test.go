package diagnose

import (
	"fmt"
	"strings"
	"testing"
)

func kubeVIP(kind, fields string) string {
	spec := "{nodeName: birch, containers: [{name: vip, image: example.com/kube-vip/kube-vip:v0.9.0, " + fields + "}]}"
	if kind != "Pod" {
		return `{apiVersion: apps/v1, kind: ` + kind + `, metadata: {name: api-address, namespace: edge},
  spec: {template: {spec: ` + spec + `}}}`
	}
	return `{apiVersion: v1, kind: Pod, metadata: {name: vip-birch, namespace: kube-system,
  annotations: {kubernetes.io/config.mirror: a}}, spec: ` + spec + `}`
}

func TestDoctorNamesOtherLoadBalancers(t *testing.T) {
	env := func(variables ...string) string {
		var all []string
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			all = append(all, fmt.Sprintf("{name: %s, value: %q}", name, value))
		}
		return "env: [" + strings.Join(all, ", ") + "]"
	}
	for _, test := range []struct{ object, finding string }{
		{kubeVIP("DaemonSet", env("cp_enable=true", "svc_enable=true")),
			`warning OtherLoadBalancer DaemonSet/api-address: kube-vip .* => .*svc_enable.*-n edge edit daemonset`},
		{kubeVIP("Pod", "args: [manager, --services]"), `Pod/vip-birch: kube-vip .* => .*manifests on node birch`},
		{kubeVIP("Deployment", env("svc_enable=true")), `Deployment/api-address: kube-vip .* edit deployment`},
		{kubeVIP("DaemonSet", "envFrom: [{configMapRef: {name: vip}}]"), `DaemonSet/api-address: kube-vip`},
		{kubeVIP("DaemonSet", "envFrom: [{configMapRef: {name: vip}}], "+env("svc_enable=false")), ""},
		{kubeVIP("DaemonSet", "envFrom: [{configMapRef: {name: absent}}]"), ""},
		{kubeVIP("DaemonSet", "env: [{name: svc_enable, valueFrom: {configMapKeyRef: {name: vip, key: svc_enable}}}]"),
			`DaemonSet/api-address: kube-vip`},
		{kubeVIP("Pod", env("cp_enable=true")), ""},
		{kubeVIP("Pod", "args: [--services], "+env("svc_enable=false")), ""},
		{kubeVIP("DaemonSet", env("svc_enable=True", "lb_class_only=true")), ""},
		{service("shop", "10.0.0.204", "loadBalancerClass: example.com/front"),
			`warning OtherClass Service/default/shop: it shows 10.0.0.204 of pool "lan".*"example.com/front"`},
		{service("shop", "10.0.9.204", "loadBalancerClass: example.com/front"), ""},
	} {
		c := newCluster(t, test.object,
			`{apiVersion: v1, kind: ConfigMap, metadata: {name: vip, namespace: edge}, data: {svc_enable: "true"}}`)
		mustFind(t, c.read().Examine(t.Context()).Findings, test.finding)
	}
}

func TestAdviceIsNoWarning(t *testing.T) {
	c := newCluster(t, speaker("birch", "handOver: {enabled: false, 'off': {reason: NoNetAdmin, message: a, fix: b}}"))
	report := c.read().Examine(t.Context())
	mustFind(t, report.Findings, "")
	mustFind(t, report.Advice, "^advice NoNetAdmin Node/birch")
}

func TestNothingIsWritten(t *testing.T) {
	c := newCluster(t, append(announced("web", "10.0.0.200"), node("elm", ""))...)
	s := c.read()
	keys, err := s.Holding(s.Status("").Services[0].Addresses[0].Address)
	if err != nil {
		t.Fatal(err)
	}
	s.Examine(t.Context())
	s.PlanRebalance()
	if _, err := s.PlanMove(t.Context(), keys[0], ""); err != nil {
		t.Error(err)
	}
	c.apply(pool("10.0.0.100/32"))
	if plans := c.read().PlanRenumberings(""); len(plans.Services) != 1 || len(c.writes) > 0 {
		t.Errorf("it plans %+v, and has written %q", plans, c.writes)
	}
}
