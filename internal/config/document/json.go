package document

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

// jsonReader reads the JSON that the YAML parser refuses or misreads: "\/" and surrogate pairs, which PHP and Python
// write; objects with no separator, as from jq; and U+0085 in a string, which kubectl prints unescaped.
type jsonReader struct {
	text    string
	decoder *json.Decoder
	budget  budget
	fault   *Fault
	// line is the line on which offset lies.
	offset, line int
}

// readJSON reports false for a text that is not a series of JSON objects. It may yet be YAML.
func readJSON(text string) (roots []*Node, faults []Fault, isJSON bool) {
	if !strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), "{") {
		return nil, nil, false
	}
	r := jsonReader{text: text, decoder: json.NewDecoder(strings.NewReader(text)), budget: budgetFor(text), line: 1}
	r.decoder.UseNumber()
	for r.decoder.More() {
		root := r.value(0)
		if r.fault != nil {
			return nil, []Fault{*r.fault}, true
		}
		if root == nil {
			return nil, nil, false
		}
		roots = append(roots, root)
	}
	_, err := r.decoder.Token()
	return roots, nil, errors.Is(err, io.EOF)
}

// value returns nil if the text is not JSON, or is past a limit.
func (r *jsonReader) value(depth int) *Node {
	token, err := r.decoder.Token()
	if err != nil {
		return nil
	}
	end := int(r.decoder.InputOffset())
	r.line += strings.Count(r.text[r.offset:end], "\n")
	r.offset = end
	if r.fault = r.budget.spend(r.line, depth, ""); r.fault != nil {
		return nil
	}
	n := &Node{Line: r.line}
	switch token := token.(type) {
	case bool:
		n.Type, n.Text = Bool, strconv.FormatBool(token)
	case json.Number:
		n.Type, n.Text = Number, token.String()
	case string:
		n.Type, n.Text = String, token
	case json.Delim:
		return r.collection(n, token == '{', depth)
	}
	return n
}

func (r *jsonReader) collection(n *Node, isMap bool, depth int) *Node {
	n.Type = List
	if isMap {
		n.Type = Map
	}
	for r.decoder.More() {
		first := r.value(depth + 1)
		if first == nil {
			return nil
		}
		if !isMap {
			n.Items = append(n.Items, first)
			continue
		}
		value := r.value(depth + 1)
		if value == nil {
			return nil
		}
		n.Fields = append(n.Fields, Field{first.Text, first.Line, value})
	}
	if _, err := r.decoder.Token(); err != nil {
		return nil
	}
	return n
}
