package podstate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	var value T
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return &value
}

func TestDiagnosisNamesTheCause(t *testing.T) {
	const exited, runs = "{terminated: {reason: Error, exitCode: 1, message: \"no port\\n\"}}", "state: {running: {}}"
	containers := func(fields string) string { return "containerStatuses: [{" + fields + "}]" }
	for _, test := range []struct {
		status string
		want   Diagnosis
	}{
		{"conditions: [{type: PodScheduled, status: 'False', message: No cpu}]", Diagnosis{Unschedulable, "No cpu"}},
		{"phase: Running, " + containers(runs+", lastState: "+exited), Diagnosis{Running, "Running"}},
		{containers("image: a, state: {waiting: {reason: ErrImageNeverPull}}"),
			Diagnosis{NoImage, "a: ErrImageNeverPull"}},
		{containers("state: {waiting: {}}, lastState: {terminated: {reason: OOMKilled, exitCode: 137}}"),
			Diagnosis{OutOfMemory, "OOMKilled, exit code 137"}},
		{containers("state: {waiting: {reason: ContainerCreating}}"), Diagnosis{Starting, "ContainerCreating"}},
		{containers("state: " + exited), Diagnosis{Exited, "Error, exit code 1: no port"}},
		{containers(runs + "}, {lastState: " + exited), Diagnosis{Exited, "Error, exit code 1: no port"}},
		{"phase: Failed, reason: NodePorts, message: taken", Diagnosis{Starting, "NodePorts: taken"}},
		{"phase: Pending", Diagnosis{Starting, "Pending"}},
	} {
		if got := Diagnose(decode[corev1.Pod](t, "status: {"+test.status+"}")); got != test.want {
			t.Errorf("{%s}: got %+v, want %+v", test.status, got, test.want)
		}
	}
}

func required(terms string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" +
		terms + "]}}}"
}

const onlyBirch = "{matchFields: [{key: metadata.name, operator: In, values: [birch]}]}"

func TestWhichNodesADaemonSetMeans(t *testing.T) {
	taints := *decode[[]corev1.Taint](t, `[{key: gpu, effect: NoSchedule}, {key: slow, effect: PreferNoSchedule},
  {key: node.kubernetes.io/unschedulable, effect: NoSchedule}]`)
	const tolerant = "tolerations: [{key: gpu, operator: Exists}], "
	for _, test := range []struct {
		spec string
		want bool
	}{
		{"", false}, {tolerant, true}, {"tolerations: [{operator: Exists}]", true},
		{tolerant + "nodeSelector: {edge: 'yes'}", true}, {tolerant + "nodeSelector: {edge: 'no'}", false},
		{tolerant + required("{matchExpressions: [{key: edge, operator: DoesNotExist}]}"), false},
		{tolerant + required("{matchExpressions: [{key: a, operator: Exists}]}, "+onlyBirch), true},
		{tolerant + required("{}"), false},
	} {
		pod := decode[corev1.PodSpec](t, "{"+test.spec+"}")
		_, repelled := Untolerated(pod, taints)
		if got := Selects(pod, "birch", map[string]string{"edge": "yes"}) && !repelled; got != test.want {
			t.Errorf("{%s}: got %t", test.spec, got)
		}
	}
}

func TestAPodThatIsNotScheduledHasANodeAllTheSame(t *testing.T) {
	for spec, want := range map[string]string{"": "", "nodeName: elm": "elm", required(onlyBirch): "birch"} {
		if got := Node(decode[corev1.Pod](t, "spec: {"+spec+"}")); got != want {
			t.Errorf("{%s}: got %q, want %q", spec, got, want)
		}
	}
}
