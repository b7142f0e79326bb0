package document

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// VariableMark opens a variable that Flux or envsubst fills in.
const VariableMark = "${"

// TemplateMarks open the actions of Go's and Jinja's templates.
var TemplateMarks = []string{"{{", "{%"}

var (
	comment     = regexp.MustCompile(`(?m)(^|[ \t])#.*$`)
	placeholder = regexp.MustCompile(`(?s)\{\{.*?\}\}|\{%.*?%\}|\$\{[^}\n]*\}`)
	// actionLine starts with an action, such as an if or an include, which can give the text any shape.
	actionLine = regexp.MustCompile(`(?m)^[ \t]*(\{\{|\{%)`)
)

// findPlaceholder returns the mark and the line of the placeholder that keeps a document from being YAML. It returns ""
// if the document would be no better with its placeholders filled in, as when they are in comments or in quotes.
func findPlaceholder(text string) (mark string, line int) {
	code := comment.ReplaceAllString(text, "")
	first := placeholder.FindStringIndex(code)
	if action := actionLine.FindStringSubmatchIndex(code); action != nil {
		first = action[2:]
	} else if first == nil || yaml.Unmarshal([]byte(placeholder.ReplaceAllString(code, "x")), new(yaml.Node)) != nil {
		return "", 0
	}
	return code[first[0] : first[0]+len(VariableMark)], 1 + strings.Count(code[:first[0]], "\n")
}
