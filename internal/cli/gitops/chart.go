package gitops

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// This file checks what a chart's template spells out: the names of its fields, and its literal values.

// helmValue stands for whatever an action writes.
const helmValue = "written-by-helm"

var (
	// action matches one of a Go template, and captures its first word or the opening of a comment.
	action = regexp.MustCompile(`(?s)\{\{-?\s*(/\*|\w*).*?\}\}`)
	// onlyActions matches a line whose actions may write any number of fields or items.
	onlyActions = regexp.MustCompile(`(?m)^[ \t]*(` + helmValue + `[ \t\r]*)+$`)
)

// withoutActions returns a template as YAML with the same line numbers. Of each condition it keeps the first branch.
func withoutActions(template string) string {
	var out strings.Builder
	// leftOut says, for each open block, whether the text is in a part of it that is not kept.
	var leftOut []bool
	write := func(text, original string) {
		if slices.Contains(leftOut, true) {
			text = ""
		}
		out.WriteString(text + strings.Repeat("\n", strings.Count(original, "\n")-strings.Count(text, "\n")))
	}
	done := 0
	for _, at := range action.FindAllStringSubmatchIndex(template, -1) {
		write(template[done:at[0]], template[done:at[0]])
		write(helmValue, template[at[0]:at[1]])
		done = at[1]
		switch word := template[at[2]:at[3]]; {
		case slices.Contains([]string{"if", "range", "with", "block", "define"}, word):
			leftOut = append(leftOut, word == "define")
		case len(leftOut) == 0:
		case word == "else":
			leftOut[len(leftOut)-1] = true
		case word == "end":
			leftOut = leftOut[:len(leftOut)-1]
		}
	}
	write(template[done:], template[done:])
	return onlyActions.ReplaceAllString(out.String(), "")
}

// checkTemplates checks each object on its own, since it is not known which of them Helm will write together.
func (r *repository) checkTemplates(namespace string) (objects int, problems []config.Problem) {
	for _, template := range r.templates {
		for _, n := range template.Documents {
			if !r.concernsUs(n) {
				continue
			}
			alone := config.Source{Name: template.Name, Documents: []*document.Node{withNamespace(n, namespace)}}
			checked := config.CheckSources(namespace, []config.Source{alone})
			objects += checked.Objects
			problems = append(problems, slices.DeleteFunc(checked.Problems, func(p config.Problem) bool {
				return p.Severity != config.Error || !isSpeltOut(n, p)
			})...)
		}
	}
	return objects, problems
}

// isSpeltOut reports whether a problem stays, whatever Helm writes.
func isSpeltOut(n *document.Node, p config.Problem) bool {
	if p.Why.Reason == document.UnknownField {
		return !strings.Contains(p.Why.Detail, helmValue)
	}
	value, _ := n.Find(p.Field)
	isLiteral := value.Type != document.Map && value.Type != document.List && !value.Blank()
	return strings.HasPrefix(p.Field, "spec.") && isLiteral && !hasMark(value, helmValue)
}
