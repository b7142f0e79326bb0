package document

import (
	"encoding/base64"
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlBools are the booleans of YAML 1.1, which kubectl reads. Our parser follows 1.2 and takes most for strings.
var yamlBools = map[string]bool{
	"true": true, "True": true, "TRUE": true, "yes": true, "Yes": true, "YES": true,
	"on": true, "On": true, "ON": true, "y": true, "Y": true,
	"false": false, "False": false, "FALSE": false, "no": false, "No": false, "NO": false,
	"off": false, "Off": false, "OFF": false, "n": false, "N": false,
}

// maxSyntaxFaults bounds the faults of a text that is not YAML at all, and so fails in every one of its parts.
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
		if marked && (rest == "" || strings.ContainsAny(rest[:1], " \t\r\n")) {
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
	// YAML allows a byte order mark before each document, as in files joined with cat. The parser takes only the first.
	for _, p := range split(strings.ReplaceAll(text, "\n\ufeff", "\n")) {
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
				c.fault.Placeholder = c.placeholder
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
	// placeholder is set if the fault is a template's action that reads as a map within a map.
	placeholder string
}

func (c *converter) fail(line int, detail, fix string) {
	if c.fault == nil {
		c.fault = new(newFault(line, Unreadable, detail, fix))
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
		// An unquoted password that starts with "!" is read as a tag with no value. It must not pass for an empty one.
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
			if key.Type == Map && c.fault == nil {
				c.placeholder = TemplateMarks[0]
			}
			c.fail(key.Line, "a key is not plain text, as in a template's {{ ... }}",
				"render the template first, or put the value in quotes")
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
