package cli

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestStaticPodNeedsNothingOfTheCluster(t *testing.T) {
	code, stdout, stderr := runLine(t, "", "manifests", "--control-plane=10.77.0.40", "--static-pod",
		"--image=example.com/lb:1", "--set=imagePullSecrets=[{name: registry}]")
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(stdout), &pod); code != 0 || err != nil || strings.Contains(stdout, "---") {
		t.Fatalf("exit code %d, %v:\n%s%s", code, err, stderr, stdout)
	}
	spec, container := pod.Spec, pod.Spec.Containers[0]
	// A kubelet refuses a static pod that refers to an API object.
	if len(spec.Volumes)+len(spec.ImagePullSecrets) > 0 || spec.ServiceAccountName != "" || !spec.HostNetwork ||
		container.Image != "example.com/lb:1" {
		t.Errorf("the pod is:\n%s", stdout)
	}
	// With --help the command reads its flags, and starts nothing.
	if code, _, stderr := runLine(t, "", append(container.Args, "--help")...); code != 0 {
		t.Errorf("%q: %s", container.Args, stderr)
	}
}

func TestManifestsRefusesABadControlPlaneAddress(t *testing.T) {
	for flags, want := range map[string]string{
		"--static-pod":                          "add --control-plane IP",
		"--control-plane=":                      "add --control-plane IP",
		"--control-plane=10.77.0.40:6443":       "with no port",
		"--control-plane=127.0.0.1":             `"127.0.0.1" cannot be`,
		"--set=controlPlane.address=10.0.0.300": `"10.0.0.300" cannot be`,
		"--static-pod --pool=10.77.0.240":       "static-pod",
	} {
		code, stdout, stderr := runLine(t, "", append([]string{"manifests"}, strings.Fields(flags)...)...)
		if code != exitMisuse || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s: exit code %d, and %s", flags, code, stderr)
		}
	}
}
