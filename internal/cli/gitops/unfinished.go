package gitops

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// unfinished is an object of which another tool has yet to write some values. The rest is checked as it stands.
type unfinished struct {
	node  *document.Node
	cause Cause
	// patches are those that select it, and marks the openings of the placeholders that a tool fills in.
	patches []patch
	marks   []string
}

// whatIsLeft returns nil for a document that is what the cluster will get.
func (r *repository) whatIsLeft(f *file, n *document.Node, applied *overlay) *unfinished {
	u := &unfinished{node: n}
	if f.InDirectory && hasMark(cmp.Or(n.Get("spec"), n.Get("data")), document.TemplateMarks...) {
		u.cause, u.marks = Template, document.TemplateMarks
	}
	if r.substitutes && hasMark(n, document.VariableMark) {
		u.cause, u.marks = FluxVariable, append(slices.Clone(u.marks), document.VariableMark)
	}
	for _, p := range slices.Concat(applied.patches, r.fluxPatches) {
		if p.selects(n) {
			u.cause, u.patches = Patched, append(u.patches, p)
		}
	}
	if u.cause == "" {
		return nil
	}
	return u
}

func hasMark(n *document.Node, marks ...string) bool {
	text := string(n.JSON())
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) })
}

func (u *unfinished) isPatchedIn(field string) bool {
	return u != nil && slices.ContainsFunc(u.patches, func(p patch) bool { return p.writes(field) })
}

// mayMend reports whether a problem lies in a value that is yet to be written. One with no field may lie anywhere.
func (u *unfinished) mayMend(p config.Problem) bool {
	switch {
	case u == nil:
		return false
	case config.RefOf(u.node).Kind == config.KindConfigMap:
		return u.isPatchedIn("data") || hasMark(u.node, u.marks...)
	case p.Why.Reason == document.UnknownField:
		return false
	}
	value, _ := u.node.Find(p.Field)
	return u.isPatchedIn(p.Field) || hasMark(value, u.marks...)
}

// objectIn names an object in a file.
type objectIn struct {
	file string
	ref  config.Ref
}

// unfinishedAt returns the unfinished object that a problem is about, or the unfinished ConfigMap that holds it.
func (g *group) unfinishedAt(p config.Problem) *unfinished {
	if u := g.unfinished[objectIn{p.File, p.Object}]; u != nil {
		return u
	}
	documents := g.documents[p.File]
	next := sort.Search(len(documents), func(i int) bool { return documents[i].Line > p.Line })
	if next == 0 || config.RefOf(documents[next-1]).Kind != config.KindConfigMap {
		return nil
	}
	return g.unfinished[objectIn{p.File, config.RefOf(documents[next-1])}]
}
