// Package convert turns the configuration of MetalLB 0.12 and earlier, a ConfigMap or AddressPool objects, into
// today's kinds. It is pure.
package convert

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// Files converts what the files hold, and checks the result as validate would. Objects go into the given namespace
// or, if that is empty, stay in their own. If any problem is an error there is no output, so that a pipe into kubectl
// applies all of a configuration or none of it.
func Files(namespace string, files []config.File) ([]byte, []config.Problem) {
	c := &converter{namespace: namespace, origins: map[config.Ref]origin{}, repeats: map[config.Ref]int{}}
	for _, file := range files {
		nodes, faults := document.Read(file.Data)
		c.faults(origin{file: file.Name}, faults)
		for _, n := range nodes {
			c.document(origin{file: file.Name, object: config.RefOf(n), line: n.Line}, n)
		}
	}
	switch {
	case config.Failed(c.problems):
	case len(c.documents) == 0:
		c.fail(origin{}, "", config.NoEffect, "there is nothing to convert",
			`give a ConfigMap with the key "config", that key's text, or AddressPool objects`)
	default:
		if out := []byte(strings.Join(c.documents, "---\n")); c.check(out) {
			return out, c.problems
		}
	}
	return nil, c.problems
}

type converter struct {
	namespace string
	documents []string
	problems  []config.Problem
	// origins has the place that each new object came from, and first names the first of them.
	origins map[config.Ref]origin
	first   config.Ref
	// repeats counts the numbered names that have been made from each name.
	repeats map[config.Ref]int
}

// origin is a place in the input.
type origin struct {
	file   string
	object config.Ref
	line   int
	// within is the ConfigMap's value that the place is in, if any.
	within *document.Node
}

// at returns the origin of a line of the text that is being read.
func (o origin) at(line int) origin {
	switch {
	case o.within == nil:
		o.line = line
	case o.within.Literal:
		o.line = o.within.Line + line
	default:
		o.line = o.within.Line
	}
	return o
}

func (c *converter) report(severity config.Severity, from origin, field string, why reason.Why) {
	c.problems = append(c.problems, config.Problem{Severity: severity, Object: from.object, Field: field, Why: why,
		File: from.file, Line: from.line})
}

func (c *converter) fail(from origin, field string, cause reason.Reason, detail, fix string) {
	c.report(config.Error, from, field, reason.Why{Reason: cause, Detail: detail, Fix: fix})
}

// faults reports the faults of a document, and whether there were any.
func (c *converter) faults(from origin, faults []document.Fault) bool {
	for _, f := range faults {
		c.report(config.Error, from.at(f.Line), f.Path, f.Why)
	}
	return len(faults) > 0
}

func (c *converter) leaveOut(from origin, what string) {
	c.report(config.Warning, from, "",
		reason.Why{Reason: config.NoEffect, Detail: what + " is not in the old format, and is left out"})
}

func (c *converter) document(from origin, n *document.Node) {
	switch kind := from.object.Kind; {
	case config.IsLegacyDocument(n):
		c.configuration(from, n)
	case kind == "" && n.Get("configInline") != nil:
		// This is where the Helm chart's values kept it.
		c.configuration(from, n.Get("configInline"))
	case kind == config.KindConfigMap && config.IsLegacyText(n.Get("data", "config").String()):
		c.configMap(from, n)
	case kind == config.KindConfigMap && config.IsLegacyDocument(n.Get("data", "config")):
		c.fail(from.at(n.LineOf("data.config")), "data.config", document.WrongType, "it is not a string",
			"put | after the colon")
	case kind == config.KindLegacyPool && config.IsOurs(n):
		c.addressPool(from, n)
	default:
		c.leaveOut(from, "the document")
	}
}

func (c *converter) configMap(from origin, n *document.Node) {
	value := n.Get("data", "config")
	for _, f := range n.Get("data").Entries() {
		if f.Value != value {
			c.leaveOut(from.at(f.Line), "the key "+document.Quote(f.Key))
		}
	}
	from.within = value
	nodes, faults := document.Read([]byte(value.String()))
	c.faults(from, faults)
	for _, inner := range nodes {
		c.configuration(from, inner)
	}
}

// output is an object as it is written.
type output[Spec any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            Spec              `json:"spec"`
}

func emit[Spec any](c *converter, from origin, kind config.Kind, meta metav1.ObjectMeta, spec Spec) {
	version := v1beta1.GroupVersion
	if kind == config.KindPeer {
		version = v1beta2.GroupVersion
	}
	ref := c.ref(from, kind, meta.Name)
	meta.Namespace = ref.Namespace
	text, err := toYAML(output[Spec]{metav1.TypeMeta{APIVersion: version.String(), Kind: string(kind)}, meta, spec})
	if err != nil {
		c.report(config.Error, from, "",
			reason.Why{Reason: document.Unreadable, Detail: "it cannot be written as YAML: " + err.Error()})
	}
	if len(c.documents) == 0 {
		c.first = ref
	}
	c.documents, c.origins[ref] = append(c.documents, string(text)), from
}

// notInYAML matches what JSON may hold as it is, but YAML refuses or takes for a line break.
var notInYAML = regexp.MustCompile(`[\x7f-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// toYAML does what yaml.Marshal does, which is to parse the JSON as YAML, without letting that change a password.
func toYAML[Spec any](object output[Spec]) ([]byte, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	return yaml.JSONToYAML(notInYAML.ReplaceAllFunc(data, func(char []byte) []byte {
		r, _ := utf8.DecodeRune(char)
		return fmt.Appendf(nil, `\u%04x`, r)
	}))
}

func (c *converter) ref(from origin, kind config.Kind, name string) config.Ref {
	return config.Ref{Kind: kind, Namespace: cmp.Or(c.namespace, from.object.Namespace, config.DefaultNamespace),
		Name: name}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// freeName returns the wanted name if it is valid and no object has it yet, or else the nearest one that is.
func (c *converter) freeName(from origin, kind config.Kind, wanted string) string {
	const roomForNumber = 10
	name := wanted
	if !isValidName(name) {
		name = notInName.ReplaceAllString(strings.ToLower(name), "-")
		name = strings.Trim(name[:min(len(name), validation.DNS1123SubdomainMaxLength-roomForNumber)], "-")
		if name == "" {
			name = strings.ToLower(string(kind))
		}
	}
	for base := c.ref(from, kind, name); ; {
		if _, taken := c.origins[c.ref(from, kind, name)]; !taken {
			return name
		}
		c.repeats[base]++
		name = base.Name + "-" + strconv.Itoa(c.repeats[base]+1)
	}
}

func isValidName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// check validates the output, and points each problem at the part of the input that caused it.
func (c *converter) check(out []byte) bool {
	for _, p := range config.Check(c.first.Namespace, []config.File{{Name: "the output", Data: out}}).Problems {
		if from, known := c.origins[p.Object]; known {
			p.File, p.Line = from.file, from.line
		}
		c.problems = append(c.problems, p)
	}
	slices.SortStableFunc(c.problems, config.ByPlace)
	return !config.Failed(c.problems)
}
