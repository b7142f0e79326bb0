package diagnose

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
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
			"spec: {containers: [{args: "+args+"}]}"))).Name; got != want {
			t.Errorf("%s: got %q, want %q", args, got, want)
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
