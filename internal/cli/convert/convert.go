// Package convert turns the configuration of MetalLB 0.12 and earlier, a ConfigMap or AddressPool objects, into
// today's kinds. It is pure.
package convert

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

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
		// In a directory, most files are for other tools, which are the ones to judge them.
		text, _ := document.Text(file.Data)
		mentionsOld := config.IsLegacyText(text) || oldMarks.MatchString(text)
		if mentionsOld || !file.InDirectory {
			c.faults(origin{file: file.Name}, faults)
		}
		for _, n := range nodes {
			ref := config.RefOf(n)
			from := origin{file: file.Name, object: ref, namespace: ref.Namespace, line: n.Line}
			// A Secret's values are in base64, so the text does not show what it holds.
			if file.InDirectory && !mentionsOld && ref.Kind != config.KindSecret {
				continue
			}
			if !c.document(from, n) && !file.InDirectory {
				c.leaveOut(from, "the document")
			}
		}
	}
	switch {
	case config.Failed(c.problems):
	case len(c.documents) == 0:
		c.fail(origin{}, "", config.NoEffect, "there is nothing to convert",
			`give a ConfigMap with the key "config", that key's text, Helm values with configInline, `+
				"or AddressPool objects")
	default:
		if out := []byte(strings.Join(c.documents, "---\n")); c.check(out) {
			return out, c.problems
		}
	}
	return nil, c.problems
}

// oldMarks matches the forms of the old format in which its keys have no colon after them.
var oldMarks = regexp.MustCompile(`(?m)kind"?: *["']?AddressPool\b|` + inlineKey + `\.(address-pools|peers|bgp-|bfd-)`)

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
	// namespace is the one that the old configuration was applied to, if that is known.
	namespace string
	line      int
	// before is the number of the file's lines before the text that is being read, if that is a value in the file.
	before int
	// folded is true if that value is not a block under "|", so that its own lines mean nothing in the file.
	folded bool
}

// at returns the origin of a line of the text that is being read.
func (o origin) at(line int) origin {
	if o.line = o.before; !o.folded {
		o.line += line
	}
	return o
}

// inside returns the origin for reading a value as a text of its own.
func (o origin) inside(value *document.Node) origin {
	o.before, o.folded = o.at(value.Line).line, o.folded || !value.Literal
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

// document converts what a document holds of the old format, and reports whether it holds any.
func (c *converter) document(from origin, n *document.Node) bool {
	switch kind := from.object.Kind; {
	case config.IsLegacyDocument(n):
		c.configuration(from, n)
	case c.convertInline(from, n):
	case kind == config.KindConfigMap && config.IsLegacyText(n.Get("data", "config").String()):
		c.configMap(from, n)
	case kind == config.KindConfigMap && config.IsLegacyDocument(n.Get("data", "config")):
		c.fail(from.at(n.LineOf("data.config")), "data.config", document.WrongType, "it is not a string",
			"put | after the colon")
	case kind == config.KindLegacyPool && config.IsOurs(n):
		c.addressPool(from, n)
	default:
		return false
	}
	return true
}

func (c *converter) configMap(from origin, n *document.Node) {
	value := n.Get("data", "config")
	for _, f := range n.Get("data").Entries() {
		if f.Value != value {
			c.leaveOut(from.at(f.Line), "the key "+document.Quote(f.Key))
		}
	}
	c.configurationText(from, value)
}

// configurationText converts a string that holds the old format.
func (c *converter) configurationText(from origin, value *document.Node) {
	from = from.inside(value)
	nodes, faults := document.Parse(value.String())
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
	typeMeta := metav1.TypeMeta{APIVersion: version.String(), Kind: string(kind)}
	encoded, _ := json.Marshal(output[Spec]{typeMeta, meta, spec}) // Specs hold only strings, numbers and booleans.
	if len(c.documents) == 0 {
		c.first = ref
	}
	c.documents, c.origins[ref] = append(c.documents, document.YAML(encoded)+"\n"), from
}

func (c *converter) ref(from origin, kind config.Kind, name string) config.Ref {
	return config.Ref{Kind: kind, Namespace: cmp.Or(c.namespace, from.namespace, config.DefaultNamespace),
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
	source := config.File{Name: "the output", Data: out}.Parse()
	problems := config.CheckSources(c.first.Namespace, []config.Source{source}).Problems
	for _, p := range allowVariables(problems, source.Documents) {
		if from, known := c.origins[p.Object]; known {
			p.File, p.Line = from.file, from.line
		}
		c.problems = append(c.problems, p)
	}
	slices.SortStableFunc(c.problems, config.ByPlace)
	return !config.Failed(c.problems)
}

// allowVariables turns the errors in values with a variable into warnings. Whatever filled the variable in for the old
// configuration will do so for the new.
func allowVariables(problems []config.Problem, documents []*document.Node) []config.Problem {
	byRef := map[config.Ref]*document.Node{}
	for _, n := range documents {
		byRef[config.RefOf(n)] = n
	}
	allowed := false
	for i, p := range problems {
		value, _ := byRef[p.Object].Find(p.Field)
		if p.Severity != config.Error || p.Field == "spec.password" || !config.HasVariable(value.String()) {
			continue
		}
		allowed, problems[i].Severity = true, config.Warning
		problems[i].Why = reason.Why{
			Reason: config.DoubtfulValue,
			Detail: document.Quote(value.Text) + " looks like a variable, and is carried over as written",
			Fix:    "have your template tool fill it in before the object is applied",
		}
	}
	// An object with a variable is not in force in the check, so those that refer to it miss it.
	return slices.DeleteFunc(problems, func(p config.Problem) bool {
		return allowed && (p.Why.Reason == config.MissingReference || p.Why.Reason == config.NotAdvertised)
	})
}
