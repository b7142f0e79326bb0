package install

import (
	"bytes"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

const sources = "../../../manifests"

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func render(t rapid.TB, change func(*Install)) []byte {
	t.Helper()
	in, err := New()
	must(t, err)
	change(in)
	manifest, err := in.Render()
	must(t, err)
	return manifest
}

func parse(t *testing.T, manifest []byte) (objects []*unstructured.Unstructured) {
	t.Helper()
	for text := range bytes.SplitSeq(manifest, []byte("\n---\n")) {
		o := &unstructured.Unstructured{}
		must(t, yaml.UnmarshalStrict(slices.Concat(text, []byte("\n")), &o.Object))
		objects = append(objects, o)
	}
	return objects
}

func output(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v (make test gets the tools)\n%s", cmd, err, &stderr)
	}
	return out
}

func mustAgree(t *testing.T, got, want []*unstructured.Unstructured) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("got %d objects, want %d", len(got), len(want))
	}
	for _, o := range want {
		same := func(other *unstructured.Unstructured) bool { return reflect.DeepEqual(o, other) }
		if !slices.ContainsFunc(got, same) {
			t.Errorf("%s/%s is missing or differs", o.GetKind(), o.GetName())
		}
	}
}

func TestKustomizeAndCommittedFilesAgree(t *testing.T) {
	plain := parse(t, render(t, func(*Install) {}))
	mustAgree(t, parse(t, output(t, "kubectl", "kustomize", sources)), plain)
	committed, err := os.ReadFile(sources + "/replace-metallb.yaml")
	must(t, err)
	mustAgree(t, parse(t, committed), parse(t, render(t, func(in *Install) { must(t, in.ReplaceMetalLB()) })))
}

func TestValuesAreAValuesFile(t *testing.T) {
	const peer = "apiVersion: metallb.io/v1beta2\nkind: BGPPeer\nmetadata:\n  name: '{{ .Release.Name }}'"
	var file []byte
	want := render(t, func(in *Install) {
		must(t, in.SetNamespace("123"))
		must(t, in.AddPool("10.0.0.1-9,fd00::/120"))
		must(t, in.Values.Image.Set("example.com:5000/lb"))
		in.Values.Config, in.Values.Speaker.Tolerations = peer, []corev1.Toleration{}
		var err error
		file, err = yaml.Marshal(in.Values)
		must(t, err)
	})
	// With a tag in it, the file would hold every upgrade back.
	if bytes.Contains(file, []byte("tag")) || bytes.Contains(file, []byte("controller")) {
		t.Errorf("the file has values that were not set:\n%s", file)
	}
	r := renderBothWays(t, string(file))
	mustAgree(t, r.objects, parse(t, want)[1:])
	r.expect([3]string{speaker, pod + ".tolerations", ""})
}

func TestObjectsComeAfterWhatTheyNeed(t *testing.T) {
	var kinds []string
	for _, o := range parse(t, render(t, func(in *Install) { must(t, in.AddPool("10.0.0.1")) })) {
		kinds = append(kinds, o.GetKind())
	}
	last := kinds[len(kinds)-3:]
	if kinds[0] != "Namespace" || !slices.Equal(last, []string{"ConfigMap", "Deployment", "DaemonSet"}) {
		t.Errorf("the order is %v", kinds)
	}
}

func TestImage(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"example.com/lb": "example.com/lb:v1", "example.com:5000/lb": "example.com:5000/lb:v1", "lb:1.0": "lb:1.0",
		"[fd00::1]:5000/lb:2": "[fd00::1]:5000/lb:2", "lb" + digest: "lb:v1" + digest, "lb:2" + digest: "lb:2" + digest,
		"": "", "Upper": "", "lb:": "", "lb:v1+x": "", "https://example.com/lb": "", "lb\nx: y": "", "lb@sha256:ab": "",
	} {
		image := Image{Tag: "v1"}
		if err := image.Set(text); (err != nil) != (want == "") || err == nil && image.String() != want {
			t.Errorf("%q: got %q, %v; want %q", text, image, err, want)
		}
	}
}

func TestTextInConfigurationStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\n", "\r", "\u0085", "\u2028", "\u2029", "\ufeff", "\x7f", "\x01", "\t", " ",
		"---", "{{ . }}", "$(X)", "#", ": ", "'", `"`, `\`, "|", "no", "1e3", "0o7", "1:20", "=", "<<",
		"é", "😀",
	})
	rapid.Check(t, func(t *rapid.T) {
		password := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "password"), "")
		encoded := (&document.Node{Type: document.String, Text: password}).JSON()
		peer := `{"apiVersion":"metallb.io/v1beta2","kind":"BGPPeer","metadata":{"name":"a"},
			"spec":{"myASN":4200000000,"peerASN":1,"peerAddress":"10.0.0.1","password":` + string(encoded) + "}}"
		in, err := New()
		must(t, err)
		_, err = in.Configure([]config.File{{Name: "peer.json", Data: []byte(peer)}})
		must(t, err)
		rendered, err := in.render("config.yaml")
		must(t, err)
		var configMap struct{ Data map[string]string }
		must(t, yaml.Unmarshal(rendered, &configMap))
		loaded := config.Load(config.Input{
			ConfigMaps: []config.ConfigMap{{Name: "c", Labelled: true, Data: configMap.Data}},
		})
		if peers := loaded.Config.Peers; len(peers) != 1 || string(peers[0].Password) != password {
			t.Fatalf("the password did not survive: %v\n%s", loaded.Problems, rendered)
		}
	})
}

func FuzzImage(f *testing.F) {
	f.Add("example.com:5000/lb:v2@sha256:" + strings.Repeat("0", 64))
	f.Add("[fd77::1]:5000/lb")
	f.Fuzz(func(t *testing.T, text string) {
		image, again := Image{Tag: "v1"}, Image{}
		if image.Set(text) != nil {
			return
		}
		if err := again.Set(image.String()); err != nil || again != image {
			t.Errorf("%q gives %+v, and that gives %+v, %v", text, image, again, err)
		}
	})
}
