package install

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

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
		if !slices.ContainsFunc(got, func(other *unstructured.Unstructured) bool {
			return reflect.DeepEqual(o, other)
		}) {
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

func TestHelmAgreesAndKeepsConfiguration(t *testing.T) {
	const peer = "apiVersion: metallb.io/v1beta2\nkind: BGPPeer\nmetadata:\n  name: '{{ .Release.Name }}'"
	file := filepath.Join(t.TempDir(), "peer.yaml")
	must(t, os.WriteFile(file, []byte(peer), 0o600))
	for _, pool := range []string{"10.0.0.1-9", "{10.0.0.1-9,fd00::/120}"} {
		want := parse(t, render(t, func(in *Install) {
			must(t, in.SetNamespace("123"))
			must(t, in.AddPool(strings.Trim(pool, "{}")))
			must(t, in.Values.Image.Set("example.com:5000/lb"))
			in.Values.Config, in.Values.LoadBalancerClass = peer, "example.com/lan"
		}))
		got := parse(t,
			output(t, "helm", "template", "fairlead", sources+"/chart", "--namespace=123", "--set", "pool="+pool,
				"--set-file", "config="+file,
				"--set", "image.repository=example.com:5000/lb,loadBalancerClass=example.com/lan"))
		for _, o := range got {
			annotations := o.GetAnnotations()
			if kept := annotations["helm.sh/resource-policy"] == "keep"; kept != (o.GetKind() == "CustomResourceDefinition" || o.GetKind() == "ConfigMap") {
				t.Errorf("%s/%s: kept by an uninstall: %t", o.GetKind(), o.GetName(), kept)
			}
			if delete(annotations, "helm.sh/resource-policy"); len(annotations) == 0 {
				annotations = nil
			}
			o.SetAnnotations(annotations)
		}
		// Helm makes the Namespace itself.
		mustAgree(t, got, want[1:])
	}
}

func TestChartRefusesMistakes(t *testing.T) {
	output(t, "helm", "lint", "--strict", sources+"/chart")
	for _, value := range []string{
		"pools=10.0.0.1", "pool=$RANGE", "logLevel=loud", "image.tag=a b", "speaker.replicas=2", "metrics.port=17472",
	} {
		out, err := exec.Command("helm", "template", sources+"/chart", "--set", value).CombinedOutput()
		if err == nil || !bytes.Contains(out, []byte("schema")) {
			t.Errorf("--set %s: got %v, want the schema's refusal", value, err)
		}
	}
}

func TestChartMetrics(t *testing.T) {
	const secure = "metrics.secure=true,metrics.certSecret=certificate,metrics.port=9120,metrics.podMonitor.enabled=true"
	args := []string{"template", sources + "/chart", "--set", secure}
	if out, err := exec.Command("helm", args...).CombinedOutput(); err == nil ||
		!bytes.Contains(out, []byte("set metrics.podMonitor.tokenSecret")) {
		t.Errorf("a PodMonitor that could never scrape was not refused: %v", err)
	}
	on := output(t, "helm",
		append(args, "--set", "metrics.podMonitor.tokenSecret=scraper,metrics.podMonitor.labels.release=prometheus")...)
	off := output(t, "helm", "template", sources+"/chart")
	parse(t, on)
	for text, counts := range map[string][2]int{
		"kind: PodMonitor": {0, 1}, "port: monitoring": {0, 1}, "scheme: https": {0, 1}, "release: prometheus": {0, 1},
		"name: monitoring": {2, 2}, "containerPort: 9120": {0, 2}, "--port=9120": {0, 2},
		"prometheus.io/scrape": {2, 0},
		"tokenreviews":         {0, 2}, "--metrics-secure": {0, 2},
		"/etc/fairlead/metrics": {0, 4}, `secretName: "certificate"`: {0, 2},
	} {
		if got := [2]int{bytes.Count(off, []byte(text)), bytes.Count(on, []byte(text))}; got != counts {
			t.Errorf("%s: by default and with the values it is there %v times, want %v", text, got, counts)
		}
	}
}

func TestObjectsComeAfterWhatTheyNeed(t *testing.T) {
	var kinds []string
	for _, o := range parse(t, render(t, func(in *Install) { must(t, in.AddPool("10.0.0.1")) })) {
		kinds = append(kinds, o.GetKind())
	}
	if last := kinds[len(kinds)-3:]; kinds[0] != "Namespace" ||
		!slices.Equal(last, []string{"ConfigMap", "Deployment", "DaemonSet"}) {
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
			t.Errorf("%q: got %q, %v; want %q", text, &image, err, want)
		}
	}
}

func TestTextInConfigurationStaysText(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\r", "\u0085", "\u2028", "\u2029", "\ufeff", "\x7f", "\x01", "\t", " ",
		"---", "{{ . }}",
		"$(X)", "#", ": ", "'", `"`, `\`, "|", "no", "1e3", "0o7", "1:20", "=", "<<", "é", "😀"})
	rapid.Check(t, func(t *rapid.T) {
		password := strings.Join(rapid.SliceOfN(pieces, 1, 8).Draw(t, "password"), "")
		encoded := (&document.Node{Type: document.String, Text: password}).JSON()
		peer := `{"apiVersion":"metallb.io/v1beta2","kind":"BGPPeer","metadata":{"name":"a"},
			"spec":{"myASN":4200000000,"peerASN":1,"peerAddress":"10.0.0.1","password":` + string(encoded) + "}}"
		in, err := New()
		must(t, err)
		_, err = in.Configure([]config.File{{Name: "peer.json", Data: []byte(peer)}})
		must(t, err)
		rendered, err := in.render("chart/templates/config.yaml")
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
