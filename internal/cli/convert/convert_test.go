package convert_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/cli/convert"
	"github.com/fairlead-lb/fairlead/internal/config"
)

func contents(tb testing.TB, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func run(namespace, text string) (string, []config.Problem) {
	out, problems := convert.Files(namespace, []config.File{{Name: "old", Data: []byte(text)}})
	return string(out), problems
}

func load(namespace, text string) config.Report {
	return config.Check(namespace, []config.File{{Data: []byte(text)}})
}

func TestNothingIsLost(t *testing.T) {
	out, problems := run("", contents(t, "testdata/everything.yaml"))
	if out != contents(t, "testdata/everything.converted.yaml") {
		t.Errorf("got\n%s", out)
	}
	if len(problems) != 1 || !strings.HasPrefix(problems[0].String(),
		`old:3: name: "Office LAN" cannot be an object's name, so the pool is now "office-lan"`) {
		t.Errorf("problems: %v", problems)
	}
}

func TestTheOldSamples(t *testing.T) {
	for name, want := range map[string]string{
		"legacy-addresspool-v1alpha1": "attic [10.77.0.200-10.77.0.209] auto=true l2=1 bgp=0;",
		"legacy-configmap-layer2": "attic [10.77.0.200-10.77.0.209] auto=true l2=1 bgp=0;" +
			"kept [10.77.0.220-10.77.0.220] auto=false l2=1 bgp=0;",
		"legacy-configmap-bgp": "attic [10.77.0.208-10.77.0.223] auto=true l2=0 bgp=1;" +
			"64601 to 64600 at 10.77.0.1 for 2m0s;",
	} {
		out, problems := run("", contents(t, "../../config/testdata/configs/"+name+".yaml"))
		report := load(config.DefaultNamespace, out)
		got := ""
		for _, p := range report.Config.Pools {
			got += fmt.Sprintf("%s %v auto=%v l2=%d bgp=%d;", p.Name, p.Ranges, p.AutoAssign, len(p.L2), len(p.BGP))
		}
		for _, p := range report.Config.Peers {
			got += fmt.Sprintf("%d to %d at %s for %s;", p.MyASN, p.PeerASN, p.Address, p.HoldTime)
		}
		if got != want || len(problems)+len(report.Problems) > 0 {
			t.Errorf("%s gives %s, problems %v and %v", name, got, problems, report.Problems)
		}
	}
}

const (
	lan         = "{name: lan, protocol: layer2, addresses: [10.0.0.1]}"
	inConfigMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config, namespace: lb}\ndata:\n  config: |\n" +
		"    address-pools:\n    - "
)

func TestWhereTheNewObjectsGo(t *testing.T) {
	for _, c := range []struct{ flag, text, want string }{
		{"", inConfigMap + lan, "lb"},
		{"edge", inConfigMap + lan, "edge"},
		{"", "configInline: {address-pools: [" + lan + "]}", config.DefaultNamespace},
	} {
		out, problems := run(c.flag, c.text)
		if strings.Count(out, "namespace: "+c.want+"\n") != 2 || len(problems) > 0 {
			t.Errorf("%+v gives %v and\n%s", c, problems, out)
		}
	}
}

func TestConfigInlineWhereverHelmValuesAreKept(t *testing.T) {
	const values = "configInline: {address-pools: [" + lan + "]}"
	const object = "apiVersion: example.com/v1\nmetadata: {name: a, namespace: tools}\nkind: "
	for _, c := range []struct{ text, namespace string }{
		{"metallb: {" + values + "}", config.DefaultNamespace},
		{"configInline: |\n  address-pools: [" + lan + "]", config.DefaultNamespace},
		{"releases: [{namespace: lb, values: [{" + values + "}]}]", "lb"},
		{object + "HelmRelease\nspec: {values: {" + values + "}}", "tools"},
		{object + "HelmRelease\nspec: {targetNamespace: lb, values: {" + values + "}}", "lb"},
		{object + "HelmChart\nspec:\n  targetNamespace: lb\n  valuesContent: |\n    " + values, "lb"},
		{object + "Application\nspec: {destination: {namespace: lb}, sources: [{helm: {values: '" + values + "'}}]}",
			"lb"},
		{object + "ConfigMap\ndata: {values.yaml: '" + values + "'}", "tools"},
		{object + "Secret\ndata: {values.yaml: " + base64.StdEncoding.EncodeToString([]byte(values)) + "}", "tools"},
	} {
		out, problems := run("", c.text)
		pools := load(c.namespace, out).Config.Pools
		if len(problems) > 0 || len(pools) != 1 || len(pools[0].L2) != 1 {
			t.Errorf("%s gives %v and\n%s", c.text, problems, out)
		}
	}
	_, problems := run("", "spec:\n  valuesContent: |\n    configInline: |\n      peers: []\n      address-pools: 1")
	if len(problems) != 1 || problems[0].Line != 5 {
		t.Errorf("a mistake on line 5, in a text within a text, gives %v", problems)
	}
}

func TestAVariableIsCarriedOverWithAWarning(t *testing.T) {
	out, problems := run("", "configInline: {address-pools: [{name: lan, protocol: layer2, addresses: ['${RANGE}']}]}")
	if len(problems) != 1 || !strings.Contains(problems[0].String(), `"${RANGE}" looks like a variable`) {
		t.Errorf("problems: %v", problems)
	}
	filled := load(config.DefaultNamespace, strings.Replace(out, "${RANGE}", "10.0.0.1-9", 1))
	if len(filled.Problems) > 0 || len(filled.Config.Pools) != 1 {
		t.Errorf("got %v from\n%s", filled.Problems, out)
	}
}

func TestInADirectoryOtherFilesAreSkippedInSilence(t *testing.T) {
	out, problems := convert.Files("", []config.File{
		{Name: "a", Data: []byte("{{ if a }}"), InDirectory: true},
		{Name: "b", Data: []byte("apiVersion: v1\nkind: Namespace\n---\n" + inConfigMap + lan), InDirectory: true},
	})
	if len(out) == 0 || len(problems) > 0 {
		t.Errorf("got %v and\n%s", problems, out)
	}
}

func TestARenamedPoolTakesNoOtherPoolsName(t *testing.T) {
	out, _ := run("", "address-pools: [{name: LAN, protocol: layer2, addresses: [10.0.0.2]}, "+lan+"]")
	pools := load(config.DefaultNamespace, out).Config.Pools
	if len(pools) != 2 || pools[0].Name != "lan" || pools[0].Ranges[0].From().String() != "10.0.0.1" ||
		pools[1].Name != "lan-2" || len(pools[1].L2) != 1 {
		t.Errorf("got\n%s", out)
	}
}

func TestAfterAnErrorThereIsNoOutput(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{inConfigMap + "{name: a, protocol: layer2, adresses: [10.0.0.1]}",
			`old:7: ConfigMap/config: address-pools[0]: unknown field "adresses"; did you mean "addresses"?`},
		{inConfigMap + "{name: a, protocol: layer2, addresses: [10.0.0.256]}",
			`old:7: IPAddressPool/a: spec.addresses[0]: "10.0.0.256"`},
		{inConfigMap + "{name: a, protocol: l2, addresses: [10.0.0.1]}", `"l2" is not a protocol`},
		{inConfigMap + "{protocol: bgp, addresses: [10.0.0.1]}", "has no name"},
		{inConfigMap + "{name: a, protocol: layer2, bgp-advertisements: [{}]}", "a layer2 pool has BGP advertisements"},
		{inConfigMap + lan + "\n    - " + lan, `old:8: ConfigMap/config: name: another pool is also named "lan"`},
		{inConfigMap + lan + "\n    \tx", "not valid YAML"},
		{strings.Replace(inConfigMap, "|", "", 1) + lan, "put | after the colon"},
		{"bfd-profiles: [{name: a}, {name: a}]", `another BFD profile is also named "a"`},
		{"peers: [{peer-address: 10.0.0.1, peer-asn: 1}]", "spec.myASN: it is missing"},
		{"apiVersion: v1\nkind: Namespace", "nothing to convert"},
		{"", "nothing to convert"},
	} {
		out, problems := run("", c.text)
		if out != "" || !config.Failed(problems) || !strings.Contains(fmt.Sprint(problems), c.want) {
			t.Errorf("%q gives %v and output %q", c.text, problems, out)
		}
	}
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	out, problems := run("",
		inConfigMap+lan+"\n  notes: x\n---\napiVersion: v1\nkind: Service\nmetadata: {name: web}\n")
	got := fmt.Sprint(problems)
	if out == "" || len(problems) != 2 || !strings.Contains(got, `old:8: ConfigMap/config: the key "notes"`) ||
		!strings.Contains(got, "Service/web") {
		t.Errorf("got %s", got)
	}
}

// A password reaches the new peer byte for byte. The conversion fails only if it is too long for TCP MD5.
func FuzzPasswordSurvives(f *testing.F) {
	for _, password := range []string{
		"no", "0123", "a: b\n---\nkind: x", "*&!#", " \t", "\u0085", "\u2028", "\x7f", "\ufeff", "", "\x00", "a\r\n",
		"\n\ufeff", "<<", "=", "1e3", "2001-02-03", strings.Repeat("x", 80), strings.Repeat("x", 81),
	} {
		f.Add(password)
	}
	f.Fuzz(func(t *testing.T, password string) {
		password = strings.ToValidUTF8(password, "")
		out, problems := run("",
			fmt.Sprintf("peers: [{my-asn: 1, peer-asn: 2, peer-address: 10.0.0.1, password: %+q}]", password))
		tooLong := len(password) > 80
		if config.Failed(problems) != tooLong {
			t.Fatalf("%+q gives %v", password, problems)
		}
		if tooLong {
			return
		}
		peers := load(config.DefaultNamespace, out).Config.Peers
		if len(peers) != 1 || string(peers[0].Password) != password {
			t.Errorf("%+q became\n%s", password, out)
		}
	})
}

// There is output unless there is an error, and the output validates unless it has a variable.
func FuzzFiles(f *testing.F) {
	f.Add(contents(f, "testdata/everything.yaml"))
	f.Add(inConfigMap + lan)
	f.Fuzz(func(t *testing.T, text string) {
		if out, problems := run("lb", text); (out == "") != config.Failed(problems) ||
			load("lb", out).Failed() && !strings.Contains(fmt.Sprint(problems), "variable") {
			t.Errorf("problems %v with output\n%s", problems, out)
		}
	})
}
