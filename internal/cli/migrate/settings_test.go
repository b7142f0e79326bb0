package migrate

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
	"github.com/fairlead-lb/fairlead/internal/config"
)

func TestSpeakersRunWhereMetalLBsDid(t *testing.T) {
	var speaker object
	err := yaml.Unmarshal([]byte(`
kind: DaemonSet
metadata: {labels: {component: speaker}}
spec:
  template:
    spec:
      nodeSelector: {edge: "true"}
      tolerations: [{key: edge, operator: Exists}]
      imagePullSecrets: [{name: registry}]
      affinity:
        nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]}
        podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}
      containers: [{name: frr}, {name: speaker, args: [--ignore-exclude-lb, --lb-class=example.com/lan]}]`), &speaker)
	if err != nil {
		t.Fatal(err)
	}
	in, err := install.New()
	if err != nil {
		t.Fatal(err)
	}
	// A second run carries the same over again.
	for range 2 {
		if err := carryOver(&in.Values, []*object{&speaker}); err != nil {
			t.Fatal(err)
		}
	}
	v, pod := in.Values, in.Values.Speaker
	if v.LoadBalancerClass != "example.com/lan" || len(v.ImagePullSecrets) != 1 ||
		v.Controller.NodeSelector["edge"] != "" {
		t.Errorf("got the values %+v", v)
	}
	if args := strings.Join(pod.ExtraArgs, " "); args != "--ignore-exclude-lb" {
		t.Errorf("got the arguments %q", args)
	}
	if pod.NodeSelector["edge"] != "true" || len(pod.Tolerations) != 1 || pod.Affinity.NodeAffinity == nil ||
		pod.Affinity.PodAntiAffinity != nil {
		t.Errorf("got the speaker %+v", pod)
	}
}

func TestValuesFileRendersWhatWasCarriedOver(t *testing.T) {
	var speaker object
	must(t, yaml.Unmarshal([]byte(`
kind: DaemonSet
metadata:
  labels: {app.kubernetes.io/name: metallb, app.kubernetes.io/component: speaker, helm.sh/chart: metallb, team: net}
  annotations: {meta.helm.sh/release-name: metallb, owner: "a: b", argocd.argoproj.io/tracking-id: metallb}
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/instance: metallb, team: net, tier: "010"}
      annotations: {prometheus.io/port: "9120", note: "{{ no }}"}
    spec:
      priorityClassName: edge
      containers:
        - {name: speaker, args: [--ignore-exclude-lb], resources: {limits: {memory: 50Mi}, requests: {cpu: 7m}}}
        - {name: frr, resources: {limits: {memory: 999Mi}}}`), &speaker))
	migrated, err := install.New()
	must(t, err)
	must(t, migrated.Values.Image.Set("registry.example.com/fairlead"))
	must(t, carryOver(&migrated.Values, []*object{&speaker}))
	want, err := migrated.Render()
	must(t, err)
	_, set, _ := strings.Cut(string(want), "kind: DaemonSet")
	wantAll(t, set, "team: net", "owner: 'a: b'", `tier: "010"`, "note: '{{ no }}'", "cpu: 7m",
		"priorityClassName: edge")
	if strings.Count(set, "memory: 50Mi") != 2 {
		t.Errorf("the request is not the limit in:\n%s", set)
	}
	for _, theirs := range []string{"helm.sh", "argocd", "instance", "9120", "999Mi", "tolerations"} {
		if strings.Contains(set, theirs) {
			t.Errorf("%q was carried over to:\n%s", theirs, set)
		}
	}

	file, err := valuesFile(migrated.Values)
	must(t, err)
	upgraded, err := install.New()
	must(t, err)
	must(t, upgraded.AddValues(config.File{Name: ValuesFile, Data: file}))
	if got, err := upgraded.Render(); err != nil || string(got) != string(want) {
		t.Errorf("this file renders another manifest (%v):\n%s", err, file)
	}
	if strings.Contains(string(file), "tag") {
		t.Errorf("this file would hold back an upgrade:\n%s", file)
	}
	must(t, migrated.Values.Image.Set("registry.example.com/fairlead:mine"))
	file, err = valuesFile(migrated.Values)
	must(t, err)
	wantAll(t, string(file), "tag: mine", "pins the image")
}
