package config_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/config"
)

var wire = doc("L2Advertisement", "wire", "")

func TestVerdicts(t *testing.T) {
	result := config.Load(cluster(t, wire, withMetadata(pool("good", "10.0.0.1"), "generation: 7"),
		pool("odd", "10.0.1.9/24"),
		pool("bad", "10.0.2.9/24", "10.0.0.256"), doc("IPAddressPool", "garbled", "addresses: {a: [1]}")))
	for object, want := range map[string]string{
		"IPAddressPool/good":    "true false 7 Valid",
		"IPAddressPool/odd":     "true true 0 DoubtfulAddress ~ host bits",
		"IPAddressPool/bad":     `false false 0 InvalidAddress ~ [1]: "10.0.0.256" ~ 0 to 255 | spec.addresses[0]`,
		"IPAddressPool/garbled": "false false 0 WrongType spec.addresses: wants a list",
	} {
		v := statusOf(t, result, object)
		if got := fmt.Sprintln(v.Ready, v.Warned, v.Generation, v.Why.Reason, v.Why.Message()); !fits(got, want) {
			t.Errorf("%s: %s", object, got)
		}
	}
	wantPools(t, result.Config.Pools, "good 10.0.0.1-10.0.0.1 l2:wire; odd 10.0.1.0-10.0.1.255 l2:wire")
	got := fmt.Sprint(result.MissingPools)
	if len(result.MissingPools) != 2 || !fits(got, `"bad" is not in force ~ "10.0.0.256" ~ "garbled" is not in force`) {
		t.Errorf("missing pools: %s", got)
	}
}

func TestAVerdictIsShortWhateverItIsGiven(t *testing.T) {
	long := strings.Repeat("x", 50_000)
	result := config.Load(inConfigMap(pool(long, "10.0.0.1"), doc(long, "a", ""),
		pool("a", slices.Repeat([]string{long[:500]}, 100)...)))
	got := fmt.Sprint(result.Statuses)
	for _, missing := range result.MissingPools {
		got += missing.Why.Message()
	}
	if len(got) > 5000 || !strings.Contains(got, "fairlead validate lists the rest") {
		t.Errorf("%d bytes: %.1000s", len(got), got)
	}
}

func TestWhatIsNotLoadedIsReported(t *testing.T) {
	elsewhere := func(d string) string { return strings.Replace(d, home, "default", 1) }
	in := cluster(t, elsewhere(pool("stray", "10.0.0.1")), doc("AddressPool", "old", "protocol: layer2"))
	in.ConfigMaps = []config.ConfigMap{
		{Namespace: "default", Name: "away", Labelled: true, Data: map[string]string{"a": pool("a", "10.0.0.2")}},
		{Namespace: home, Name: "config", Data: map[string]string{"config": "address-pools:\n- name: a\n"}},
		{Namespace: home, Name: "plain", Data: map[string]string{"a": pool("b", "10.0.0.3")}},
		{Namespace: home, Name: "kube-root-ca.crt", Data: map[string]string{"config": "other: things"}},
	}
	result := config.Load(in)
	wantPools(t, result.Config.Pools, "")
	wantProblems(t, result.Problems,
		"AddressPool/old ~ kubectl get addresspools.metallb.io old -n metallb-system -o yaml | fairlead convert -",
		`ConfigMap/away ~ namespace "default" ~ --namespace default`,
		"ConfigMap/config ~ kubectl get configmap config -n metallb-system -o yaml | fairlead convert -",
		"ConfigMap/plain ~ add the label fairlead.io/config",
		`IPAddressPool/stray ~ namespace "default"`)
	if len(result.MissingPools) != 5 || len(result.Statuses) != 5 ||
		slices.ContainsFunc(result.Statuses, func(v config.Status) bool { return v.Ready }) {
		t.Errorf("missing pools %v, statuses %v", result.MissingPools, result.Statuses)
	}
}

func TestACustomResourceWinsOverADocument(t *testing.T) {
	in := inConfigMap(pool("a", "10.0.0.1"), pool("b", "10.0.0.2"), wire, "apiVersion: v1\nkind: Secret\n")
	in.Objects = cluster(t, pool("a", "10.0.0.9")).Objects
	result := config.Load(in)
	wantPools(t, result.Config.Pools, "a 10.0.0.9-10.0.0.9 l2:wire; b 10.0.0.2-10.0.0.2 l2:wire")
	v := statusOf(t, result, "ConfigMap/lan")
	if !v.Warned ||
		!fits(v.Why.Message(), "lan/lan.yaml:3: IPAddressPool/a ~ custom resource ~ not read from a ConfigMap") {
		t.Errorf("got %+v", v)
	}
}

func TestACopyInAnotherConfigMapDisplacesNothing(t *testing.T) {
	in := inConfigMap(pool("a", "10.0.0.1"), wire)
	first := config.Load(in)
	in.ConfigMaps = append(in.ConfigMaps, config.ConfigMap{Namespace: home, Name: "copy", Labelled: true,
		Data: map[string]string{"k": pool("a", "10.0.0.2")}})
	second := after(first.Memory, in)
	wantPools(t, second.Config.Pools, "a 10.0.0.1-10.0.0.1 l2:wire")
	wantProblems(t, second.Problems, "error: copy/k:3: IPAddressPool/a ~ lan/lan.yaml:1 has the same kind and name")
}

func TestFieldsThatOnlyTheAPIServerKnowsOf(t *testing.T) {
	const applied = `annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec": {"interface": ` +
		`["eth1"]}}'}`
	result := config.Load(cluster(t, pool("a", "10.0.0.1"), doc("L2Advertisement", "blank", "future: false"),
		doc("L2Advertisement", "narrowed", "futureSelectors: [{a: b}]"),
		withMetadata(doc("L2Advertisement", "pruned", ""), applied)))
	wantPools(t, result.Config.Pools, "a 10.0.0.1-10.0.0.1 l2:blank l2:pruned")
	wantProblems(t, result.Problems, "error ~ narrowed ~ unknown field",
		`warning ~ pruned ~ last kubectl apply ~ did you mean "interfaces"?`)
}

var someObject = rapid.SampledFrom([]string{
	pool("a", "10.0.0.0/28"), pool("b", "10.0.0.4-20"), pool("c", "fd77::/64"), pool("d", "nonsense"), wire,
	doc("L2Advertisement", "some", "ipAddressPools: [b, d]"),
	doc("BGPAdvertisement", "r", "communities: [x], aggregationLength: 28"),
	doc("BGPAdvertisement", "s", "localPref: 5"), doc("Community", "c", "communities: [{name: x, value: '1:2'}]"),
	doc("BGPPeer", "p", router+", bfdProfile: f"), doc("BGPPeer", "q", router), doc("BFDProfile", "f", ""),
})

func someObjects(t *rapid.T) []string {
	return rapid.SliceOfDistinct(someObject, rapid.ID).Draw(t, "objects")
}

func TestOrderNeverMatters(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		objects := someObjects(t)
		shuffled := rapid.Permutation(objects).Draw(t, "order")
		var oneByOne config.Result
		for i := range len(shuffled) + 1 {
			oneByOne = after(oneByOne.Memory, cluster(t, shuffled[:i]...))
		}
		if atOnce := config.Load(cluster(t, objects...)); !reflect.DeepEqual(oneByOne, atOnce) {
			t.Fatalf("one by one: %+v\nat once: %+v", oneByOne, atOnce)
		}
	})
}

func TestBreakingAnyObjectChangesNothingInForce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		objects := someObjects(t)
		good := config.Load(cluster(t, objects...))
		for i := range objects {
			if rapid.Bool().Draw(t, "break") {
				objects[i] = strings.Replace(objects[i], "spec: {", "spec: {typo: 1, ", 1)
			}
		}
		broken := after(restarted(t, good.Memory), cluster(t, objects...))
		if !reflect.DeepEqual(broken.Config, good.Config) {
			t.Fatalf("%s became %s", sketch(good.Config.Pools), sketch(broken.Config.Pools))
		}
	})
}

func TestDocumentsThatAreNotOurs(t *testing.T) {
	community := doc("Community", "c", "")
	for document, want := range map[string][]string{
		"apiVersion: projectcalico.org/v3\nkind: BGPPeer\nspec: {peerIP: x}": nil,
		"apiVersion: serving.knative.dev/v1\nkind: Service":                  nil,
		"apiVersion: v1\nkind: Namespace\na: 1\na: 2":                        nil,
		"apiVersion: v1\nkind: Service\nspec: {loadBalancerIP: x}":           nil,
		"apiVersion: metallb.io/v1beta1\nkind: ServiceL2Status":              nil,
		"replicas: 2":                          {"warning ~ no kind"},
		"# nothing\n":                          {"warning ~ no documents"},
		"hello":                                {"error ~ not a Kubernetes object"},
		"spec: {addresses: []}":                {"error ~ stray ---"},
		"address-pools: []":                    {"error ~ fairlead convert"},
		"apiVersion: v1\nkind: Configmap":      {`error ~ did you mean "ConfigMap"?`},
		"kind: Service":                        {"error ~ write apiVersion: v1"},
		"apiVersion: v1\nkind: List\nitem: []": {"error ~ no list of items"},
		"kind: Map\ndata: {}\nmetadata: {labels: {fairlead.io/config: a}}": {"error ~ is not a ConfigMap"},
		"apiVersion: metallb.io/v1beta1\nkind: IpAddressPool":              {`error ~ did you mean "IPAddressPool"?`},
		"apiVersion: metallb.io/v1beta1\nkind: Community":                  {"error ~ no name"},

		doc("Community", "My_Tags", ""):  {`error ~ "My_Tags" is not a valid name`},
		doc("Community", `"\e[31m"`, ""): {`error ~ Community/"\x1b[31m"`},

		strings.Replace(community, "v1beta1", "v1beta2", 1):      {"error ~ write apiVersion: metallb.io/v1beta1"},
		strings.Replace(community, "metallb.io", "metalb.io", 1): {"error ~ write apiVersion: metallb.io/v1beta1"},
		joined(community, community):                             {"warning ~ repeats the object at in.yaml:1"},
	} {
		wantProblems(t, check(document).Problems, want...)
	}
}

func TestLinesInsideAConfigMapAreTheFilesOwn(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: lan, namespace: metallb-system, labels: " +
		"{fairlead.io/config: \"true\"}}\ndata:\n"
	text := joined(wire, pool("a", "10.0.0.256"))
	wantProblems(t, check(head+"  a: |\n    "+strings.ReplaceAll(text, "\n", "\n    ")).Problems,
		"error: in.yaml:14: IPAddressPool/a")
	wantProblems(t, check(head+fmt.Sprintf("  a: %q", text)).Problems, "error: in.yaml:5: IPAddressPool/a")
	wantProblems(t, check(head+"  a:\n    kind: IPAddressPool").Problems, "error ~ put | after the colon",
		"warning ~ no documents")
}

func TestServicesInFiles(t *testing.T) {
	for fields, want := range map[[2]string]string{
		{"metallb.io/address-pool: lna", ""}:                         `warning ~ pool "lna"`,
		{"metallb.io/address-pool: lan", "loadBalancerIP: 10.0.1.1"}: `warning ~ belongs to pool "wan"`,
		{"metallb.io/allow-shared-ip: true", ""}:                     "error ~ put it in quotes",
		{"metallb.io/loadBalancerIPs: 10.0.0.256", ""}:               `error: in.yaml:20: Service/web ~ octet "256"`,
		{"", "loadBalancerIP: 10.0.0.256"}:                           `error: in.yaml:22: Service/web ~ octet "256"`,
		{"", "loadBalancerIP: 10.0.9.9"}:                             "warning ~ in no pool",
		{"", "loadbalancerIP: 10.0.0.1"}:                             `error ~ did you mean "loadBalancerIP"?`,
	} {
		service := fmt.Sprintf("apiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  annotations: {%s}\nspec:\n"+
			"  %s\n  type: LoadBalancer\n", fields[0], fields[1])
		wantProblems(t, check(pool("lan", "10.0.0.1"), pool("wan", "10.0.1.1"), wire, service).Problems, want)
	}
}
