package gitops

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// patch is a patch, a transformer or a replacement, as far as can be told without applying it.
type patch struct {
	// target selects the objects that it changes, in kustomize's form.
	target *document.Node
	// text has the name of every field that it writes.
	text string
}

// patchesOf reads an entry of a list of patches, given the documents that it stands for.
func patchesOf(entry *document.Node, documents []*document.Node) []patch {
	text := string(entry.JSON())
	if target := entry.Get("target"); target != nil {
		for _, n := range documents {
			text += string(n.JSON())
		}
		return []patch{{target, text}}
	}
	var patches []patch
	for _, replaced := range entry.Get("targets").List() {
		patches = append(patches, patch{replaced.Get("select"), string(replaced.JSON())})
	}
	if metadata := entry.Get("metadata"); entry.Get("kind") != nil && metadata != nil {
		patches = append(patches, patch{metadata.With("kind", entry.Get("kind")), text})
	}
	for _, n := range slices.Concat(documents, entry.List()) {
		patches = append(patches, patchesOf(n, nil)...)
	}
	return patches
}

// inlineText returns the value that holds an entry's patch, if that is not in a file.
func inlineText(entry *document.Node) *document.Node { return cmp.Or(entry.Get("patch"), entry) }

func inlineDocuments(entry *document.Node) []*document.Node {
	documents, _ := document.Parse(inlineText(entry).String()) // kustomize reports a patch that cannot be read.
	return documents
}

func (p patch) selects(n *document.Node) bool {
	named := func(key, text string) bool {
		pattern := p.target.Get(key).String()
		matched, err := regexp.MatchString("^(?:"+pattern+")$", text)
		return pattern == "" || matched || err != nil
	}
	marked := func(key, field string) bool {
		selector, err := labels.Parse(p.target.Get(key).String())
		return err != nil || selector.Matches(labels.Set(n.Get("metadata", field).Strings()))
	}
	ref := config.RefOf(n)
	group, _, _ := strings.Cut(n.Get("apiVersion").String(), "/")
	return named("kind", string(ref.Kind)) && named("name", ref.Name) && named("group", group) &&
		marked("labelSelector", "labels") && marked("annotationSelector", "annotations")
}

func (p patch) writes(key string) bool { return strings.Contains(p.text, key) }

// keyOf returns the key of a field below spec or metadata, as "addresses" is of spec.addresses[0], or else "".
func keyOf(field string) string {
	steps := strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' })
	if len(steps) < 2 {
		return ""
	}
	return steps[1]
}

// fragment is a patch that is written as part of an object.
type fragment struct {
	*document.Node
	file string
	// within is the value that holds it, if it is not a file of its own.
	within *document.Node
}

// mistakes returns the errors in the values that the fragment sets, unless another patch may set them again.
func (f fragment) mistakes(namespace string, all []patch) (problems []config.Problem) {
	own := string(f.JSON())
	if !config.IsOurs(f.Node) || config.HasVariable(own) {
		return nil
	}
	source := config.Source{Name: f.file, Documents: []*document.Node{f.Node}}
	for _, p := range config.CheckSources(namespace, []config.Source{source}).Problems {
		key, cause := keyOf(p.Field), p.Why.Reason
		isSet := p.Field == "spec" || strings.HasPrefix(p.Field, "spec.") && !f.Get("spec", key).Blank()
		standsAlone := cause == config.InvalidAddress || cause == document.UnknownField || cause == document.WrongType
		setAgain := func(other patch) bool {
			return key != "" && !other.writes(own) && other.selects(f.Node) && other.writes(key)
		}
		if p.Severity != config.Error || !isSet || !standsAlone || slices.ContainsFunc(all, setAgain) {
			continue
		}
		if f.within != nil && f.within.Literal {
			p.Line += f.within.Line
		} else if f.within != nil {
			p.Line = f.within.Line
		}
		problems = append(problems, p)
	}
	return problems
}
