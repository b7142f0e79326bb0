package config_test

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

const (
	home   = config.DefaultNamespace
	router = "myASN: 64601, peerASN: 64600, peerAddress: 10.77.0.1"
)

// TestMain fixes the property tests' seed, so that a failure repeats. -rapid.seed picks another.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var ip = netip.MustParseAddr

// doc writes an object whose spec has the given fields, in YAML's flow style.
func doc(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: metallb.io/v1beta1\nkind: %s\nmetadata: {name: %s, namespace: %s}\nspec: {%s}\n",
		kind, name, home, spec)
}

func pool(name string, addresses ...string) string {
	return doc("IPAddressPool", name, `addresses: ["`+strings.Join(addresses, `", "`)+`"]`)
}

func withMetadata(text, fields string) string {
	return strings.Replace(text, "metadata: {", "metadata: {"+fields+", ", 1)
}

func joined(documents ...string) string { return strings.Join(documents, "---\n") }

func check(documents ...string) config.Report {
	return config.Check(home, []config.File{{Name: "in.yaml", Data: []byte(joined(documents...))}})
}

// failer is what testing.T and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster makes custom resources of the documents, as an API server would send them.
func cluster(t failer, documents ...string) config.Input {
	t.Helper()
	in := config.Input{Namespace: home}
	for _, d := range documents {
		var object map[string]any
		if err := yaml.Unmarshal([]byte(d), &object); err != nil {
			t.Fatalf("%v in\n%s", err, d)
		}
		in.Objects = append(in.Objects, document.FromValue(object))
	}
	return in
}

func inConfigMap(documents ...string) config.Input {
	return config.Input{Namespace: home, ConfigMaps: []config.ConfigMap{
		{Namespace: home, Name: "lan", Labelled: true, Data: map[string]string{"lan.yaml": joined(documents...)}},
	}}
}

func after(memory config.Memory, in config.Input) config.Result {
	in.Memory = memory
	return config.Load(in)
}

// restarted passes a Memory through its stored form.
func restarted(t failer, memory config.Memory) config.Memory {
	t.Helper()
	decoded, err := config.DecodeMemory(encoded(t, memory))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return decoded
}

func encoded(t failer, memory config.Memory) map[string]string {
	t.Helper()
	data, err := memory.Encode()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func lines(problems []config.Problem) []string {
	var all []string
	for _, p := range problems {
		all = append(all, string(p.Severity)+": "+p.String())
	}
	return all
}

// fits reports whether a text has the parts of a pattern, which " ~ " separates, in order.
func fits(text, pattern string) bool {
	for part := range strings.SplitSeq(pattern, " ~ ") {
		var found bool
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
	return true
}

// wantProblems checks that there are exactly these problems, in this order.
func wantProblems(t *testing.T, problems []config.Problem, patterns ...string) {
	t.Helper()
	if got := lines(problems); !slices.EqualFunc(got, patterns, fits) {
		t.Errorf("problems:\n\t%s\nwant:\n\t%s", strings.Join(got, "\n\t"), strings.Join(patterns, "\n\t"))
	}
}

func statusOf(t *testing.T, result config.Result, object string) config.Status {
	t.Helper()
	i := slices.IndexFunc(result.Statuses, func(v config.Status) bool { return v.Object.String() == object })
	if i < 0 {
		t.Fatalf("no status of %s in %+v", object, result.Statuses)
	}
	return result.Statuses[i]
}

// sketch sums up pools: each one's name, ranges and advertisements.
func sketch(pools []*config.Pool) string {
	var all []string
	for _, p := range pools {
		words := []string{p.Name}
		for _, r := range p.Ranges {
			words = append(words, r.String())
		}
		for _, ad := range p.L2 {
			words = append(words, "l2:"+ad.Name)
		}
		for _, ad := range p.BGP {
			words = append(words, "bgp:"+ad.Name)
		}
		all = append(all, strings.Join(words, " "))
	}
	return strings.Join(all, "; ")
}

func wantPools(t *testing.T, pools []*config.Pool, want string) {
	t.Helper()
	if got := sketch(pools); got != want {
		t.Errorf("pools are %q, want %q", got, want)
	}
}
