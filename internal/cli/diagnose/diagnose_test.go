package diagnose

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/view"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestClassIsReadOffACommandLine(t *testing.T) {
	for args, want := range map[string]string{
		"[controller]": "", "[--lb-class=a/b]": "a/b", "[--lb-class, a/b, --x]": "a/b",
		"[-lb-class=a, --lb-class=b]": "b", "[--lb-classy=a, --lb-class]": "",
	} {
		if got := classOf(new(decode[corev1.PodTemplateSpec](t,
			"spec: {containers: [{args: "+args+"}]}"))); got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestWhichNodesADaemonSetMeans(t *testing.T) {
	required := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" +
			terms + "]}}}"
	}
	node := &view.Node{Name: "birch", Labels: map[string]string{"edge": "yes"}}
	taints := decode[[]corev1.Taint](t,
		"[{key: gpu, effect: NoSchedule}, {key: slow, effect: PreferNoSchedule}, {key: "+
			"node.kubernetes.io/unschedulable, effect: NoSchedule}]")
	const tolerant = "tolerations: [{key: gpu, operator: Exists}], "
	for spec, want := range map[string]bool{
		"": false, tolerant: true, "tolerations: [{operator: Exists}]": true,
		tolerant + "nodeSelector: {edge: 'yes'}": true, tolerant + "nodeSelector: {edge: 'no'}": false,
		tolerant +
			required("{matchExpressions: [{key: edge, operator: DoesNotExist}]}"): false,
		tolerant +
			required("{matchExpressions: [{key: a, operator: Exists}]}, {matchFields: [{key: metadata.name, "+
				"operator: In, values: [birch]}]}"): true,
	} {
		pod := new(decode[corev1.PodTemplateSpec](t, "spec: {"+spec+"}"))
		if got := selects(pod, node) && untolerated(pod, taints) == nil; got != want {
			t.Errorf("{%s}: got %t", spec, got)
		}
	}
}

func TestPodProblemNamesTheCause(t *testing.T) {
	const exited = "{terminated: {exitCode: 1}}"
	container := func(fields string) string { return "containerStatuses: [{" + fields + "}]" }
	for _, test := range []struct{ status, want string }{
		{"conditions: [{type: PodScheduled, status: 'False', message: No cpu}]", "cannot be scheduled: No cpu"},
		{container("state: {running: {}}"), "runs, but holds no Lease"},
		{container("state: {waiting: {reason: ErrImageNeverPull}}"), "cannot get its image"},
		{container("state: {waiting: {}}, lastState: {terminated: {reason: OOMKilled}}"), "ran out of memory"},
		{container("state: {waiting: {reason: ContainerCreating}}"), "has not started"},
		{container("state: " + exited + ", lastState: " + exited), "keeps exiting, with code 1"},
	} {
		got := new(Snapshot).podProblem(new(decode[corev1.Pod](t, "status: {"+test.status+"}")))
		if !strings.Contains(got.Message, test.want) || got.Fix == "" {
			t.Errorf("{%s}: got %+v, want %q", test.status, got, test.want)
		}
	}
}

func TestOnlyACRDThatLosesSomethingDiffers(t *testing.T) {
	version := func(fields string) crd {
		return decode[crd](t, "spec: {versions: [{name: v1, served: true, "+fields+"}]}")
	}
	spec := func(properties string) string {
		return "schema: {openAPIV3Schema: {properties: {spec: {" + properties + "}}}}"
	}
	const same = "properties: {a: {}, list: {items: {properties: {b: {}}}}}"
	for fields, want := range map[string]string{
		spec(same): "", spec("x-kubernetes-preserve-unknown-fields: true"): "",
		spec("properties: {a: {}, more: {}, list: {items: {properties: {b: {}}}}}"): "",
		spec("properties: {list: {items: {properties: {c: {}}}}}"):                  "drops spec.a, spec.list.b",
		spec(same) + ", subresources: {status: {}}":                                 "status subresource",
	} {
		if got := differs(version(fields), version(spec(same))); !strings.Contains(got, want) ||
			want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
	if got := differs(crd{}, version("")); got != "it does not serve v1" {
		t.Errorf("with no version: got %q", got)
	}
}
