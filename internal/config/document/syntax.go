package document

import (
	"regexp"
	"strconv"
	"strings"
)

const specialSpace = `[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]`

// likelyCauses are the slips that the parser reports in words, and often on a line, that do not lead to them. The
// first that a text shows is reported in place of the parser's error.
var likelyCauses = []struct {
	pattern     *regexp.Regexp
	detail, fix string
}{
	{regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f]`), "the line has a control character", saveAsUTF8},
	{regexp.MustCompile("(?m)^ *```"), "the line is a Markdown code fence", "remove it"},
	{regexp.MustCompile(`(?m)^ *(//|/\*)`),
		"the line is a comment in C's style", "start a comment with #, or remove it from JSON"},
	{regexp.MustCompile(`(?m)^[ -]*[\w./-]+:` + specialSpace),
		"the colon is followed by a no-break or other special space", "type a plain space in its place"},
	{regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`), "the line is indented with a tab", "indent with spaces"},
	{regexp.MustCompile(`(?m)^[ -]*` + specialSpace),
		"the line is indented with no-break or other special spaces", "type plain spaces in their place"},
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// syntaxFault turns the parser's error, which is only text, into a Fault.
func syntaxFault(err error, p part) Fault {
	invalid := func(line int, detail, fix string) Fault {
		return newFault(p.before+line, Unreadable, "not valid YAML: "+detail, fix)
	}
	lineAt := func(offset int) int { return 1 + strings.Count(p.text[:max(offset, 0)], "\n") }

	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	line, message := max(line, 1), match[2] // An error with no line goes to the document's first.
	if strings.Contains(message, "exceeded max depth") {
		return *tooDeep(p.before + line)
	}
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		// The anchor's name is left out, since it may be a password that starts with a star.
		line = lineAt(strings.Index(p.text, "*"+anchor[1]))
		return invalid(line, "a value starts with * but names no anchor", "put the value in quotes")
	}
	if mark, line := findPlaceholder(p.text); mark != "" {
		fault := invalid(line, "this looks like a template", "render it first")
		fault.Placeholder = mark
		return fault
	}
	for _, cause := range likelyCauses {
		if at := cause.pattern.FindStringIndex(p.text); at != nil {
			return invalid(lineAt(at[0]), cause.detail, cause.fix)
		}
	}
	return invalid(line, message, "check the indentation, colons and quotes from this line on")
}
