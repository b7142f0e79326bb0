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
	// parts say what it changes: operations of a JSON patch, parts of objects, or a replacement's target.
	parts []*document.Node
}

// patchesOf reads an entry of a list of patches, given the documents that it stands for.
func patchesOf(entry *document.Node, documents []*document.Node) []patch {
	if target := entry.Get("target"); target != nil {
		var parts []*document.Node
		for _, n := range documents {
			parts = append(parts, partsOf(n)...)
		}
		return []patch{{target, parts}}
	}
	var patches []patch
	for _, replaced := range entry.Get("targets").List() {
		patches = append(patches, patch{replaced.Get("select"), []*document.Node{replaced}})
	}
	if metadata := entry.Get("metadata"); entry.Get("kind") != nil && metadata != nil {
		patches = append(patches, patch{metadata.With("kind", entry.Get("kind")), []*document.Node{entry}})
	}
	for _, n := range slices.Concat(documents, entry.List()) {
		// A transformer holds its patch as text.
		inline, _ := document.Parse(n.Get("patch").String())
		patches = append(patches, patchesOf(n, inline)...)
	}
	return patches
}

// partsOf returns the operations of a JSON patch, or else the document itself.
func partsOf(n *document.Node) []*document.Node {
	if n.Type == document.List {
		return n.Items
	}
	return []*document.Node{n}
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

// writes reports whether the patch may change the value of a field, such as spec.addresses[0]. It goes by the field's
// first two steps. A patch that cannot be read may change any.
func (p patch) writes(field string) bool {
	steps := stepsOf(field)
	return len(p.parts) == 0 || slices.ContainsFunc(p.parts, func(part *document.Node) bool {
		// An item that is added to a list changes none of the others.
		if written := stepsOf(part.Get("path").String()); addsItem(part) {
			return len(steps) <= 2 && overlap(steps, written)
		}
		return slices.ContainsFunc(pathsOf(part), func(written []string) bool { return overlap(steps, written) })
	})
}

// pathsOf returns the places that a part of a patch writes. An empty one stands for the whole object.
func pathsOf(part *document.Node) (paths [][]string) {
	switch {
	case part.Get("op") != nil:
		return [][]string{stepsOf(part.Get("path").String())}
	case part.Get("select") != nil:
		for _, path := range part.Get("fieldPaths").List() {
			paths = append(paths, stepsOf(path.String()))
		}
		return paths
	case part.Type != document.Map || part.Get("$patch") != nil:
		return [][]string{nil}
	}
	for _, section := range part.Entries() {
		if section.Value.Get("$patch") != nil {
			paths = append(paths, []string{section.Key})
		}
		for _, f := range section.Value.Entries() {
			paths = append(paths, []string{section.Key, f.Key})
		}
	}
	return paths
}

// stepsOf splits a problem's field, a replacement's path or a JSON pointer.
func stepsOf(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune("./[]", r) })
}

func overlap(a, b []string) bool {
	common := min(len(a), len(b), 2)
	return slices.Equal(a[:common], b[:common])
}

// listItem matches the path of an item of a list directly below spec.
var listItem = regexp.MustCompile(`^/spec/\w+/(-|\d+)$`)

func addsItem(operation *document.Node) bool {
	return operation.Get("op").String() == "add" && listItem.MatchString(operation.Get("path").String())
}

// fragment is a part of a patch, and where it is written.
type fragment struct {
	part *document.Node
	file string
	// within is the value that holds it, if it is not a file of its own.
	within *document.Node
}

// asObject returns what the fragment sets as part of an object of ours, or nil. One that is not written so takes its
// kind from an object that its patch selects.
func (f fragment) asObject(all []patch, objects []*document.Node) *document.Node {
	if config.IsOurs(f.part) {
		return f.part
	}
	spec, path := f.part.Get("spec"), f.part.Get("path").String()
	if value, steps := f.part.Get("value"), stepsOf(path); value != nil && f.part.Get("op").String() != "test" {
		empty := &document.Node{Type: document.Map, Line: value.Line}
		switch {
		case listItem.MatchString(path):
			spec = empty.With(steps[1], &document.Node{Type: document.List, Line: value.Line, Items: partsOf(value)})
		case len(steps) == 2 && steps[0] == "spec":
			spec = empty.With(steps[1], value)
		}
	}
	own := slices.IndexFunc(all, func(p patch) bool { return slices.Contains(p.parts, f.part) })
	if spec == nil || own < 0 {
		return nil
	}
	i := slices.IndexFunc(objects, func(n *document.Node) bool { return config.IsOurs(n) && all[own].selects(n) })
	if i < 0 {
		return nil
	}
	return objects[i].With("spec", spec)
}

// mistakes returns the errors in the values that the fragment sets, unless another patch may set them again.
func (f fragment) mistakes(namespace string, all []patch, objects []*document.Node) (problems []config.Problem) {
	n := f.asObject(all, objects)
	if n == nil || config.HasVariable(string(f.part.JSON())) {
		return nil
	}
	source := config.Source{Name: f.file, Documents: []*document.Node{n}}
	for _, p := range config.CheckSources(namespace, []config.Source{source}).Problems {
		steps, cause := stepsOf(p.Field), p.Why.Reason
		isSet := p.Field == "spec" || strings.HasPrefix(p.Field, "spec.") && !n.Get(steps[:2]...).Blank()
		standsAlone := cause == config.InvalidAddress || cause == document.UnknownField || cause == document.WrongType
		setAgain := func(other patch) bool {
			return p.Field != "spec" && !slices.Contains(other.parts, f.part) &&
				other.selects(n) && other.writes(p.Field)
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
