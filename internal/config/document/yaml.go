package document

import (
	"encoding/base64"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// yamlBools are the booleans of YAML 1.1, which kubectl reads. Our parser follows 1.2 and takes most for strings.
var yamlBools = map[string]bool{
	"true": true, "True": true, "TRUE": true, "yes": true, "Yes": true, "YES": true,
	"on": true, "On": true, "ON": true, "y": true, "Y": true,
	"false": false, "False": false, "FALSE": false, "no": false, "No": false, "NO": false,
	"off": false, "Off": false, "OFF": false, "n": false, "N": false,
}

// A text that is not YAML at all may fail in every one of its parts. This many tell the user enough.
const maxSyntaxFaults = 20

// part is the text of one document, with the number of lines before it.
type part struct {
	text   string
	before int
}

// split cuts at the "---" lines, as kubectl does, so that a syntax error is confined to its own document.
func split(text string) []part {
	var parts []part
	start, before, offset, line := 0, 0, 0, 0
	directive := false
	for content := range strings.Lines(text) {
		rest, marked := strings.CutPrefix(content, "---")
		if marked && (rest == "" || strings.ContainsAny(rest[:1], " \t\n")) {
			if !directive {
				parts = append(parts, part{text[start:offset], before})
				start, before = offset, line
			}
			directive = false
		}
		// A directive such as %YAML belongs to the document that follows it.
		directive = directive || strings.HasPrefix(content, "%")
		offset += len(content)
		line++
	}
	return append(parts, part{text[start:], before})
}

func readYAML(text string) (roots []*Node, faults []Fault) {
	b := budgetFor(text)
	for _, p := range split(text) {
		decoder := yaml.NewDecoder(strings.NewReader(p.text))
		for len(faults) < maxSyntaxFaults && !b.spent() {
			var raw yaml.Node
			if err := decoder.Decode(&raw); err != nil {
				if !errors.Is(err, io.EOF) {
					faults = append(faults, syntaxFault(err, p))
				}
				break
			}
			c := converter{budget: &b, before: p.before}
			if root := c.node(raw.Content[0], 0); c.fault != nil {
				faults = append(faults, *c.fault)
			} else {
				roots = append(roots, root)
			}
		}
		if b.spent() {
			return nil, faults
		}
	}
	return roots, faults
}

// converter turns the parser's nodes into ours, with aliases and merges expanded. It stops at its first fault.
type converter struct {
	budget *budget
	before int
	fault  *Fault
}

func (c *converter) fail(line int, detail, fix string) {
	if c.fault == nil {
		c.fault = &Fault{Line: line, Why: reason.Why{Reason: Unreadable, Detail: detail, Fix: fix}}
	}
}

func (c *converter) node(raw *yaml.Node, depth int) *Node {
	n := &Node{Line: c.before + raw.Line}
	if raw.Kind == yaml.AliasNode {
		raw = raw.Alias
	}
	if c.fault == nil {
		c.fault = c.budget.spend(n.Line, depth, raw.Value)
	}
	if c.fault != nil {
		return n
	}
	switch raw.Kind {
	case yaml.SequenceNode:
		n.Type = List
		for _, item := range raw.Content {
			n.Items = append(n.Items, c.node(item, depth+1))
		}
	case yaml.MappingNode:
		c.mapping(n, raw, depth)
	default:
		c.scalar(n, raw)
	}
	return n
}

func (c *converter) scalar(n *Node, raw *yaml.Node) {
	n.Type, n.Text, n.Literal = String, raw.Value, raw.Style&yaml.LiteralStyle != 0
	_, boolean := yamlBools[raw.Value]
	switch tag := raw.ShortTag(); {
	case boolean && (raw.Style == 0 || tag == "!!bool"):
		n.Type = Bool
	case tag == "!!null":
		n.Type = Null
	case tag == "!!int", tag == "!!float":
		n.Type = Number
	case tag == "!!binary":
		decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(raw.Value), ""))
		if err != nil {
			c.fail(n.Line, "a !!binary value is not base64", "write the value as plain text")
		}
		n.Text, n.Literal = string(decoded), false
	case !strings.HasPrefix(tag, "!!") && raw.Value == "":
		// This is what becomes of a password that starts with "!". It must not pass for an empty one.
		n.Type = Null
	}
}

func (c *converter) mapping(n *Node, raw *yaml.Node, depth int) {
	n.Type = Map
	var merged []*Node
	for i := 0; i+1 < len(raw.Content); i += 2 {
		key, value := c.node(raw.Content[i], depth+1), c.node(raw.Content[i+1], depth+1)
		switch {
		case key.Type == Map || key.Type == List:
			c.fail(key.Line, "a key is not plain text, as in a template's {{ ... }}", "render the template first, or put the value in quotes")
		case raw.Content[i].ShortTag() != "!!merge":
			n.Fields = append(n.Fields, Field{key.Text, key.Line, value})
		case value.Type == List:
			merged = append(merged, value.Items...)
		default:
			merged = append(merged, value)
		}
	}
	if len(merged) > 0 {
		c.merge(n, merged)
	}
}

func (c *converter) merge(n *Node, sources []*Node) {
	present := map[string]bool{}
	for _, f := range n.Fields {
		present[f.Key] = true
	}
	for _, source := range sources {
		if source.Type != Map {
			c.fail(source.Line, "<< is given something other than a map", "merge only maps")
		}
		for _, f := range source.Fields {
			if !present[f.Key] {
				present[f.Key] = true
				n.Fields = append(n.Fields, f)
			}
		}
	}
}

var (
	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent     = regexp.MustCompile(`(?m)^[ -]*\t[ \t]*[^\s#]`)
	wideIndent    = regexp.MustCompile(`(?m)^[ -]*[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]`)
	templateMark  = regexp.MustCompile(`\{\{|\{%`)
	wideGap       = regexp.MustCompile(`(?m)^[ -]*[\w./-]+:[\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]`)
	codeFence     = regexp.MustCompile("(?m)^ *```")
	slashComment  = regexp.MustCompile(`(?m)^ *(//|/\*)`)
	aliasName     = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// syntaxFault words the parser's error, or the likelier cause where the text shows one.
func syntaxFault(err error, p part) Fault {
	match := parserMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // Some errors have no line: those go to the document's first.
	fault := Fault{Line: p.before + max(line, 1), Why: reason.Why{
		Reason: Unreadable,
		Detail: "not valid YAML: " + match[2],
		Fix:    "check the indentation, colons and quotes from this line on",
	}}
	blame := func(at []int, detail, fix string) {
		fault.Why.Detail, fault.Why.Fix = "not valid YAML: "+detail, fix
		if at != nil {
			fault.Line = p.before + 1 + strings.Count(p.text[:at[0]], "\n")
		}
	}
	switch alias := aliasName.FindStringSubmatch(match[2]); {
	case strings.Contains(match[2], "exceeded max depth"):
		return *tooDeep(fault.Line)
	case alias != nil:
		// The name is left out, since it may be a password that starts with a star.
		blame([]int{max(strings.Index(p.text, "*"+alias[1]), 0)}, "a value starts with * but names no anchor", "put the value in quotes")
	case codeFence.MatchString(p.text):
		blame(codeFence.FindStringIndex(p.text), "the line is a Markdown code fence", "remove it")
	case slashComment.MatchString(p.text):
		blame(slashComment.FindStringIndex(p.text), "the line is a comment in C's style", "start a comment with #, or remove it from JSON")
	case wideGap.MatchString(p.text):
		blame(wideGap.FindStringIndex(p.text), "the colon is followed by a no-break or other special space", "type a plain space in its place")
	case templateMark.MatchString(p.text):
		blame(templateMark.FindStringIndex(p.text), "this looks like a template", "render it first")
	case tabIndent.MatchString(p.text):
		blame(tabIndent.FindStringIndex(p.text), "the line is indented with a tab", "indent with spaces")
	case wideIndent.MatchString(p.text):
		blame(wideIndent.FindStringIndex(p.text), "the line is indented with no-break or other special spaces", "type plain spaces in their place")
	}
	return fault
}
