package migrate

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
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
		if err := carryOver(&in.Values, &inventory{speakers: []*object{&speaker}}); err != nil {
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
