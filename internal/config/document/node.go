// Package document reads YAML and JSON into one tree that remembers lines, and fills Go structs from it strictly.
// It gives a text the meaning that kubectl gives it, so that what passes here means the same in a cluster. The
// usual decoders stop at the first mistake, lose the line, ignore the case of a field and quote passwords.
package document

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons for which a document cannot be read.
const (
	Unreadable   reason.Reason = "Unreadable"
	TooLarge     reason.Reason = "TooLarge"
	DuplicateKey reason.Reason = "DuplicateKey"
	UnknownField reason.Reason = "UnknownField"
	WrongType    reason.Reason = "WrongType"
)

// Fault is a mistake in a document.
type Fault struct {
	// Line counts from 1. It is 0 for a fault of the whole text.
	Line int
	// Path is as in spec.addresses[0], or empty.
	Path string
	Why  reason.Why
	// Blank is true for an unknown field whose value is false, zero or empty.
	Blank bool
	// Placeholder is the opening mark of a template's action or of a variable, if only those keep the text from being
	// YAML.
	Placeholder string
}

func newFault(line int, cause reason.Reason, detail, fix string) Fault {
	return Fault{Line: line, Why: reason.Why{Reason: cause, Detail: detail, Fix: fix}}
}

// Type is one of JSON's types.
type Type uint8

// The types of a Node.
const (
	Null Type = iota
	Bool
	Number
	String
	List
	Map
)

// Node is one value. Its methods accept nil, which stands for a value that is absent.
type Node struct {
	Type Type
	Line int
	// Text is a scalar as it was written, without quotes.
	Text string
	// Literal is true for a YAML block under "|", whose lines are those of the file.
	Literal bool
	Items   []*Node
	// Fields are in the order written, repeated keys included.
	Fields []Field
}

// Field is one entry of a map.
type Field struct {
	Key   string
	Line  int
	Value *Node
}

// Get follows keys down through maps.
func (n *Node) Get(keys ...string) *Node {
	for _, key := range keys {
		n = n.field(key).Value
	}
	return n
}

func (n *Node) field(key string) Field {
	for _, f := range n.Entries() {
		if f.Key == key {
			return f
		}
	}
	return Field{}
}

// Entries returns a map's fields, and none for anything else.
func (n *Node) Entries() []Field {
	if n == nil {
		return nil
	}
	return n.Fields
}

// List returns a list's items, and none for anything else.
func (n *Node) List() []*Node {
	if n == nil {
		return nil
	}
	return n.Items
}

// Strings returns the texts of a map's scalars, by key.
func (n *Node) Strings() map[string]string {
	texts := map[string]string{}
	for _, f := range n.Entries() {
		texts[f.Key] = f.Value.String()
	}
	return texts
}

// With returns a copy of a map in which a key has another value.
func (n *Node) With(key string, value *Node) *Node {
	changed := *n
	changed.Fields = slices.Clone(n.Fields)
	if i := slices.IndexFunc(n.Fields, func(f Field) bool { return f.Key == key }); i >= 0 {
		changed.Fields[i].Value = value
	} else {
		changed.Fields = append(changed.Fields, Field{key, value.Line, value})
	}
	return &changed
}

// String returns a scalar's text, and "" for anything else.
func (n *Node) String() string {
	if n == nil || n.Type == Null {
		return ""
	}
	return n.Text
}

// LineOf returns the line of a path such as spec.addresses[0], or of as much of it as is there.
func (n *Node) LineOf(path string) int {
	_, line := n.Find(path)
	return line
}

// Find returns the value and the line of a path such as spec.addresses[0], or of as much of it as is there.
func (n *Node) Find(path string) (*Node, int) {
	if n == nil {
		return nil, 0
	}
	line := n.Line
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' || r == '[' || r == ']' }) {
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(n.Items) {
			n, line = n.Items[i], n.Items[i].Line
		} else if f := n.field(step); f.Value != nil {
			n, line = f.Value, f.Line
		} else {
			break
		}
	}
	return n, line
}

// Blank reports whether the value is absent, false, zero or empty.
func (n *Node) Blank() bool {
	if n == nil {
		return true
	}
	switch n.Type {
	case Bool:
		return !yamlBools[n.Text]
	case Number:
		return n.Text == "0"
	}
	return n.String() == "" && len(n.Items) == 0 && len(n.Fields) == 0
}

// JSON returns what kubectl would send for the value.
func (n *Node) JSON() []byte {
	data, _ := json.Marshal(n.untyped()) // It fails only on numbers that are not finite, which untyped makes strings.
	return data
}

// untyped returns the value in the types that encoding/json takes.
func (n *Node) untyped() any {
	switch {
	case n == nil || n.Type == Null:
		return nil
	case n.Type == Bool:
		return yamlBools[n.Text]
	case n.Type == List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.untyped()
		}
		return items
	case n.Type == Map:
		fields := map[string]any{}
		for _, f := range n.Fields {
			fields[f.Key] = f.Value.untyped()
		}
		return fields
	case n.Type == Number:
		if whole, ok := wholeNumber(n.Text); ok {
			return whole
		}
		if number, ok := finiteNumber(n.Text); ok {
			return number
		}
	}
	return n.Text
}
