package gitops_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/cli/gitops"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// tree is the files below a directory, by name.
type tree map[string]string

// check sums up the report on a tree: its pools, its problems and what was not checked.
func check(files tree) string {
	var given []config.File
	for _, name := range slices.Sorted(maps.Keys(files)) {
		given = append(given, config.File{Name: name, Data: []byte(files[name]), InDirectory: true})
	}
	report := gitops.Check(config.DefaultNamespace, given)
	var lines []string
	for _, pool := range report.Pools {
		lines = append(lines, strings.TrimSpace("pool "+pool.Name+" "+pool.Directory))
	}
	for _, p := range report.Problems {
		lines = append(lines, fmt.Sprint(p.Severity, " ", p.File, " ", p.Why.Reason))
	}
	for _, u := range report.Unchecked {
		lines = append(lines, u.String())
	}
	return strings.Join(lines, "\n")
}

func object(kind, name, spec string) string {
	const form = "---\napiVersion: metallb.io/v1beta1\nkind: %s\nmetadata: {name: %s, namespace: metallb-system}\n"
	return fmt.Sprintf(form, kind, name) + "spec:\n  " + spec + "\n"
}

func pool(name, entry string) string { return object("IPAddressPool", name, "addresses:\n  - "+entry) }

func bare(text string) string { return strings.ReplaceAll(text, ", namespace: metallb-system", "") }

const (
	flux = "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: all}\nspec:\n  "
	sops = "sops: {mac: 'ENC[AES256_GCM,data:AAAA]'}\n"

	patchedInProd = "1 object that kustomize patches; render it first: kubectl kustomize prod | fairlead validate -"
	inChart       = "1 Helm chart; render it first: helm template lb | fairlead validate -"
)

func chart(template string) tree {
	return tree{"lb/Chart.yaml": "name: lb", "lb/templates/a.yaml": template}
}

var (
	wire = object("L2Advertisement", "wire", "ipAddressPools: [lan]")
	lan  = pool("lan", "10.0.0.1-9")
	peer = object("BGPPeer", "p", "{myASN: 1, peerASN: 2, peerAddress: 10.0.1.1, passwordSecret: {name: key}}")
)

func TestEveryWayToPatchABase(t *testing.T) {
	fragment := object("IPAddressPool", "lan", "addresses: [10.0.0.1]")
	const replacement = "source: {}\ntargets: [{select: {kind: IPAddressPool}, fieldPaths: [spec.addresses]}]"
	for patches, file := range map[string]string{
		"patches: [{path: p.yaml}]":                                    fragment,
		"patchesStrategicMerge: [p.yaml]":                              fragment,
		fmt.Sprintf("patchesStrategicMerge: [%q]", fragment):           "",
		fmt.Sprintf("patches: [{patch: %q}]", fragment):                "",
		"patches: [{path: p.yaml, target: {kind: IPAddressPool}}]":     pool("any", "10.0.0.1"),
		"patchesJson6902: [{path: p.yaml, target: {name: 'l[a-z]n'}}]": "- {op: add, path: /spec/addresses}",
		"replacements: [{path: p.yaml}]":                               replacement,
		"transformers: [p.yaml]":                                       "target: {name: lan}\npatch: addresses",
	} {
		got := check(tree{
			"base/kustomization.yaml": "resources: [all.yaml]",
			"base/all.yaml":           pool("lan", "REPLACE_ME") + wire,
			"prod/kustomization.yaml": "resources: [../base]\n" + patches,
			"prod/p.yaml":             file,
		})
		if got != patchedInProd {
			t.Errorf("with %s:\n%s", patches, got)
		}
	}
}

var repositories = map[string]struct {
	files tree
	want  string
}{
	"a mistake in a base is reported once": {tree{
		"base/kustomization.yaml": "resources: [all.yaml]",
		"base/all.yaml":           pool("bad", "10.0.0.256"),
		"east/kustomization.yaml": "resources: [../base, 'https://example.com/lb.yaml']",
		"west/kustomization.yml":  "bases: [../base/]",
	}, "error base/all.yaml InvalidAddress"},
	"two clusters do not clash, or make up for each other": {tree{
		"east/kustomization.yaml": "resources: [all.yaml]",
		"east/all.yaml":           lan + wire,
		"west/kustomization.yaml": "resources: [all.yaml]",
		"west/all.yaml":           pool("lan", "10.0.0.5-20"),
	}, "pool lan east\npool lan west\nwarning west/all.yaml NotAdvertised"},
	"two clusters without kustomize": {tree{
		"east/pool.yaml": lan, "west/pool.yaml": pool("lan", "10.0.1.1"), "common/wire.yaml": wire,
	}, "pool lan east\npool lan west"},
	"a patch leaves the rest of its object to be checked": {tree{
		"base/kustomization.yaml": "resources: [all.yaml]",
		"base/all.yaml":           pool("lan", "10.0.0.9-1") + wire,
		"prod/kustomization.yaml": "resources: [../base]\npatches: [{path: p.yaml}]",
		"prod/p.yaml":             object("IPAddressPool", "lan", "autoAssign: false"),
	}, "error base/all.yaml InvalidAddress\n" + patchedInProd},
	"a mistake in a patch": {tree{
		"prod/kustomization.yaml": fmt.Sprintf("resources: [all.yaml]\npatches: [{path: p.yaml}, {patch: %q}]",
			object("IPAddressPool", "lan", "autoasign: false")),
		"prod/all.yaml": lan + wire, "prod/p.yaml": pool("lan", "10.0.0.9-1"),
	}, "error prod/kustomization.yaml UnknownField\nerror prod/p.yaml InvalidAddress\n" + patchedInProd},
	"a patch that only mentions a field does not hide it": {tree{
		"prod/kustomization.yaml": "resources: [all.yaml]\npatches:\n- {path: addresses.yaml, target: {name: lan}}\n" +
			"- {target: {name: lan}, patch: '{kind: Any, metadata: {name: addresses, labels: {addresses: a}}}'}",
		"prod/addresses.yaml": "- {op: add, path: /metadata/labels/team, value: addresses}",
		"prod/all.yaml":       pool("lan", "10.0.0.9-1") + wire,
	}, "error prod/all.yaml InvalidAddress\n" + patchedInProd},
	"an added entry mends no other, and is checked itself": {tree{
		"prod/kustomization.yaml": "resources: [all.yaml]\npatches: [{path: p.yaml, target: {name: lan}}]",
		"prod/p.yaml":             "- {op: add, path: /spec/addresses/-, value: 10.0.0.256}",
		"prod/all.yaml":           pool("lan", "10.0.0.9-1") + wire,
	}, "error prod/all.yaml InvalidAddress\nerror prod/p.yaml InvalidAddress\n" + patchedInProd},
	"an added entry fills an empty pool": {tree{
		"prod/kustomization.yaml": "resources: [all.yaml]\npatches: [{path: p.yaml, target: {name: lan}}]",
		"prod/p.yaml":             "- {op: add, path: /spec/addresses/-, value: 10.0.0.1}",
		"prod/all.yaml":           object("IPAddressPool", "lan", "addresses: []") + wire,
	}, patchedInProd},
	"mistakes in what operations and patches of any kind set": {tree{
		"prod/kustomization.yaml": "resources: [all.yaml]\n" +
			"patches: [{path: p.yaml, target: {name: lan}}, {path: q.yaml, target: {name: lan}}]",
		"prod/p.yaml":   "- {op: replace, path: /spec/addresses, value: [10.0.0.9-1]}",
		"prod/q.yaml":   "{kind: Any, metadata: {name: any}, spec: {autoAssign: maybe}}",
		"prod/all.yaml": lan + wire,
	}, "error prod/p.yaml InvalidAddress\nerror prod/q.yaml WrongType\n" + patchedInProd},
	"all that is ours is left out of its kustomization": {tree{"kustomization.yaml": "resources: []", "a.yaml": lan},
		"error  NoEffect\n1 file that no kustomization includes; name it: fairlead validate a.yaml"},
	"a template that Helm only copies": {tree{
		"lb/Chart.yaml": "name: lb", "lb/templates/a.yaml": bare(lan + pool("bad", "10.0.1.9-1")),
	}, "pool lan\nerror lb/templates/a.yaml InvalidAddress\n" +
		"1 Helm chart; render it first: helm template lb | fairlead validate -"},
	"the old format in a kustomization's chart": {tree{
		"kustomization.yaml": "helmCharts: [{valuesInline: {configInline: {address-pools: []}}}]",
	}, "error kustomization.yaml LegacyFormat"},
	"Flux replaces the namespace": {tree{
		"repo/flux.yaml":       flux + "{path: ./lb, targetNamespace: metallb-system}",
		"repo/lb/lan/all.yaml": strings.ReplaceAll(lan+wire, "metallb-system", "default"),
		"repo/other/a.yaml":    strings.ReplaceAll(peer, "metallb-system", "default"),
	}, "pool lan\nwarning repo/other/a.yaml OtherNamespace"},
	"Fleet gives the namespace": {
		tree{"fleet.yaml": "defaultNamespace: metallb-system", "a.yaml": bare(lan + wire)}, "pool lan",
	},
	"patches that select other objects": {tree{
		"kustomization.yaml": "resources: [all.yaml]\npatches:\n- {patch: addresses, target: {labelSelector: a=b}}\n" +
			"- {patch: addresses, target: {annotationSelector: a}}\n- {patch: addresses, target: {group: apps}}",
		"all.yaml": pool("lan", "10.0.0.9-1"),
	}, "error all.yaml InvalidAddress"},
	"a patch that selects by a label of the pool": {tree{
		"prod/kustomization.yaml": "resources: [all.yaml]\npatches: [{patch: addresses, target: {labelSelector: a=b}}]",
		"prod/all.yaml":           strings.Replace(pool("lan", "REPLACE_ME"), "{", "{labels: {a: b}, ", 1),
	}, patchedInProd},
	"a mistake beside a variable": {tree{
		"flux.yaml": flux + "postBuild: {}", "a.yaml": pool("lan", "${RANGE}\n  - 10.0.0.9-1") + wire,
	}, "error a.yaml InvalidAddress\n1 object with a Flux variable; export the variables and render it first: " +
		"flux envsubst < a.yaml | fairlead validate -"},
	"a variable in a ConfigMap's documents": {tree{
		"flux.yaml": flux + "postBuild: {}",
		"a.yaml": fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\n"+
			"metadata: {name: a, labels: {fairlead.io/config: 'true'}}\ndata: {a: %q}", pool("lan", "${RANGE}")),
	}, "1 object with a Flux variable; export the variables and render it first: " +
		"flux envsubst < a.yaml | fairlead validate -"},
	"braces that are no template": {tree{
		"a.yaml": "# {{ a }}\n" + lan + "   x: y: z\n", "b.yaml": wire + "  a: '{{ b }}'\n   x: y: z\n",
		"c.yaml": "{{ if a }}\nkind: Other\n" + peer + "   x: y: z\n",
	}, "error a.yaml Unreadable\nerror b.yaml Unreadable\nerror c.yaml Unreadable\n" +
		"1 template; render it first, with your own tool: RENDER c.yaml | fairlead validate -"},
	"nothing of ours": {tree{"a.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: a}"}, "error  NoEffect"},
	"the old format in values": {tree{
		"values.yaml": "configInline: {address-pools: []}", "new.yaml": "configInline: {}",
		"lb/Chart.yaml": "name: lb", "lb/values.yaml": "metallb: {configInline: {address-pools: []}}",
	}, "error lb/values.yaml LegacyFormat\nerror values.yaml LegacyFormat\n" +
		"1 Helm chart; render it first: helm template lb | fairlead validate -"},
	"nothing gives the namespace": {tree{"a.yaml": bare(lan) + wire}, "pool lan\nwarning a.yaml OtherNamespace"},
	"a repeat within one directory is a mistake": {tree{
		"a.yaml": lan + wire, "b.yaml": pool("lan", "10.0.1.1"),
	}, "pool lan\nerror b.yaml Duplicate"},
	"an overlay without its base": {tree{
		"prod/kustomization.yaml": "resources: [../base, wire.yaml]\npatches: [{path: p.yaml}]",
		"prod/wire.yaml":          wire,
		"prod/p.yaml":             object("IPAddressPool", "lan", "autoAssign: false"),
	}, patchedInProd},
	"all is encrypted": {tree{"a.yaml": pool("lan", "ENC[AES256_GCM,data:AAAA]") + sops},
		"error  NoEffect\n1 object encrypted by SOPS; decrypt it first: sops decrypt a.yaml | fairlead validate -"},
	"all is a template": {tree{"a.yaml": lan + "  {% if a %}\n"},
		"error  NoEffect\n1 template; render it first, with your own tool: RENDER a.yaml | fairlead validate -"},
	"all is a patch of what is not here": {tree{
		"prod/kustomization.yaml": "resources: [../base]\npatches: [{path: p.yaml}]",
		"prod/p.yaml":             object("IPAddressPool", "lan", "autoAssign: false"),
	}, "error  NoEffect\n" + patchedInProd},
	"a chart that spells no object out": {chart("{{ include `metallb.pools` . }}"), "error  NoEffect\n" + inChart},
	"a schema that allows the old format": {tree{
		"a.yaml": lan + wire, "lb/Chart.yaml": "name: lb",
		"lb/values.schema.json": `{"title": "metallb.io", "properties": {"configInline": {"type": "object"}}}`,
	}, "pool lan\n" + inChart},
	"a reversed range beside an action": {
		chart(pool("{{ .Release.Name }}", "10.0.0.9-1\n  - {{ .Values.more }}")),
		"error lb/templates/a.yaml InvalidAddress\n" + inChart,
	},
	"a misspelt field in a loop": {
		chart("{{- range .Values.pools }}\n" + object("IPAddressPool", "a-{{ .name }}", "adresses: {{ .all }}") +
			"{{- end }}"),
		"error lb/templates/a.yaml UnknownField\n" + inChart,
	},
	"fields that only Helm writes": {
		chart("{{/* two\nlines */}}\n" + object("BGPPeer", "p", "myASN: {{ .a }}\n  {{ .key }}: 1\n"+
			"  holdTime: '{{ .b }}s'\n  nodeSelectors:\n    {{- toYaml .c | nindent 4 }}\n  {{- toYaml .d }}")),
		inChart,
	},
	"values that exclude each other": {
		chart(object("BGPPeer", "p", "myASN: 1\n  peerASN: 2\n  {{- if .a }}\n  peerAddress: 10.0.0.1\n"+
			"  {{- else }}\n  interface: eth0\n  {{- end }}")),
		inChart,
	},
	"one field in both branches": {
		chart(object("IPAddressPool", "lan", "{{- if .a }}\n  addresses: [10.0.0.1]\n  {{- else }}\n"+
			"  addresses: [10.0.0.2]\n  {{- end }}")),
		inChart,
	},
	"a file that is left out of its kustomization": {tree{
		"kustomization.yaml": "resources: [all.yaml]", "all.yaml": lan + wire, "old pool.yaml": lan,
	}, "pool lan\n1 file that no kustomization includes; name it: fairlead validate 'old pool.yaml'"},
	"kustomizations that include each other": {tree{
		"a/kustomization.yaml": "resources: [../b, all.yaml]", "a/all.yaml": lan + wire,
		"b/kustomization.yaml": "resources: [../a]", "kustomization.yaml": "resources: [a]",
	}, "pool lan"},
	"the outermost namespace wins": {tree{
		"base/kustomization.yaml": "namespace: other\nresources: [all.yaml]",
		"base/all.yaml":           bare(lan) + strings.ReplaceAll(wire, "metallb-system", "default"),
		"kustomization.yaml":      "namespace: metallb-system\nresources: [base]",
	}, "pool lan"},
	"Flux gives the namespace": {tree{
		"flux.yaml": flux + "targetNamespace: metallb-system", "lb/all.yaml": bare(lan + wire),
	}, "pool lan"},
	"a chart": {tree{
		"lb/Chart.yaml":            "name: lb",
		"lb/values.yaml":           "peers: [a]",
		"lb/templates/pool.yaml":   pool("{{ .Release.Name }}", "{{ .Values.range }}"),
		"lb/templates/more/a.yaml": "{{ if .Values.a }}",
		"web/Chart.yaml":           "name: web",
		"web/templates/a.yaml":     "{{ if .Values.a }}",
	}, "1 Helm chart; render it first: helm template lb | fairlead validate -"},
	"other templates": {tree{
		"a.yaml": pool("lan", "'{{ range }}'") + wire, "b.yaml": "{% if a %}\n" + pool("b", "{{ range }}"),
	}, "2 templates; render each first, with your own tool, as in: RENDER a.yaml | fairlead validate -"},
	"Flux variables": {tree{
		"flux.yaml": flux + "postBuild: {substitute: {RANGE: 10.0.0.1}}",
		"lb/a.yaml": pool("lan", "${RANGE}") + wire + pool("bad", "10.0.0.256"),
	}, "error lb/a.yaml InvalidAddress\n1 object with a Flux variable; export the variables and render it first: " +
		"flux envsubst < lb/a.yaml | fairlead validate -"},
	"a variable that nothing fills in": {tree{
		"flux.yaml": flux + "path: lb", "lb/a.yaml": pool("lan", "${RANGE}"),
	}, "error lb/a.yaml InvalidAddress"},
	"SOPS": {tree{
		"a.yaml": pool("lan", "ENC[AES256_GCM,data:AAAA]") + sops + wire + peer,
		"b.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {password: 'ENC[]'}\n" + sops,
		"c.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: other}\n" + sops,
	}, "2 objects encrypted by SOPS; decrypt each first, as in: sops decrypt a.yaml | fairlead validate -"},
	"the operator's kind": {tree{
		"a.yaml": object("MetalLB", "metallb", "logLevel: info") + lan + wire,
	}, "pool lan\nwarning a.yaml NoEffect"},
	"other tools' files": {tree{
		"a.yaml": lan + wire, "empty.yaml": "", "renovate.json": `{"extends": []}`,
		"tsconfig.json": "// note\n{\"a\":}",
		"playbook.yml":  "- hosts: all", "Taskfile.yaml": "tasks:\n  a: {{.B}}", "wireguard.yaml": "peers: [a]",
		"values.yaml": "spec: {type: LoadBalancer}",
	}, "pool lan"},
	"our own broken files": {tree{
		"a.yaml": lan + "\tx: [", "b.yaml": wire + "---\nspec: {}", "c.yaml": "address-pools: []",
	}, "error a.yaml Unreadable\nwarning b.yaml MissingReference\nerror b.yaml UnknownKind\nerror c.yaml LegacyFormat"},
}

func TestRepositories(t *testing.T) {
	for name, c := range repositories {
		if got := check(c.files); got != c.want {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got, c.want)
		}
	}
}

// Whatever a kustomization says, a mistake in a file that it has nothing to do with is reported.
func FuzzKustomization(f *testing.F) {
	f.Add("resources: [., ../a, p.yaml]\npatches: [{path: p.yaml}, {target: {name: '('}}, [kind]]", lan)
	f.Fuzz(func(t *testing.T, kustomization, patch string) {
		if strings.Contains(kustomization, "other") || strings.Contains(kustomization+patch, "fluxcd") {
			return // it may have to do with the file
		}
		got := check(tree{"a/kustomization.yaml": kustomization, "a/p.yaml": patch, "other/b.yaml": pool("b", "x")})
		if !strings.Contains(got, "error other/b.yaml InvalidAddress") {
			t.Errorf("got %s", got)
		}
	})
}
