package convert

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// parameter is one value of configInline in the form of Helm's --set.
type parameter struct {
	// path is what follows configInline in its name, as in .address-pools[0].name.
	path  string
	value *document.Node
	line  int
}

var (
	parameterName = regexp.MustCompile(`^(?:[\w-]+\.)*` + inlineKey + `(\..+)?$`)
	// pathStep matches a key, in which a backslash escapes a dot, or an index.
	pathStep   = regexp.MustCompile(`^(?:\.((?:\\.|[^.\[\\])+)|\[([0-9]{1,9})\])`)
	escape     = regexp.MustCompile(`\\(.)`)
	wholeValue = regexp.MustCompile(`^(0|-?[1-9][0-9]*)$`)
)

const (
	// maxSteps is more than the path of the deepest value of the old format has.
	maxSteps = 16
	// maxParameters is enough for 250 pools. Each one copies the lists on its path, so the cost is quadratic.
	maxParameters = 1000
)

// parametersIn returns those in a list of names and values, as Argo CD and helmfile have them, or in a map, as k3s has.
func parametersIn(n *document.Node) (parameters []parameter) {
	for _, item := range n.Items {
		value := item.Get("value")
		if value == nil {
			value = item.Get("values")
		}
		if match := parameterName.FindStringSubmatch(item.Get("name").String()); match != nil && value != nil {
			parameters = append(parameters, parameter{match[1], value, item.Line})
		}
	}
	for _, f := range n.Fields {
		if match := parameterName.FindStringSubmatch(f.Key); match != nil && f.Key != inlineKey {
			parameters = append(parameters, parameter{match[1], f.Value, f.Line})
		}
	}
	return parameters
}

// withParameters returns the configuration with the parameters set in it, as Helm sets them over a release's values.
func (c *converter) withParameters(base inline, parameters []parameter) inline {
	if len(parameters) > maxParameters {
		c.fail(base.from.at(parameters[0].line), "", document.TooLarge,
			"there are more parameters than the limit of "+strconv.Itoa(maxParameters), "write them as values")
		return base
	}
	for _, p := range parameters {
		value := typed(p.value)
		if p.path == "" {
			base.value = value
			continue
		}
		root, ok := set(base.value, p.path, value, len(parameters), maxSteps)
		if !ok {
			c.fail(base.from.at(p.line), "", config.InvalidValue,
				"cannot follow the parameter's name "+document.Quote(inlineKey+p.path),
				"write it as in "+inlineKey+".address-pools[0].name, and number each list from 0")
			continue
		}
		base.value = root
	}
	return base
}

// set returns a copy of a node with a value at a path. A list grows by no more items than there are parameters.
func set(n *document.Node, path string, value *document.Node, room, steps int) (*document.Node, bool) {
	step := pathStep.FindStringSubmatch(path)
	if step == nil || steps == 0 {
		return value, path == ""
	}
	rest := path[len(step[0]):]
	if key := escape.ReplaceAllString(step[1], "$1"); key != "" {
		if n == nil || n.Type != document.Map {
			n = &document.Node{Type: document.Map, Line: value.Line}
		}
		child, ok := set(n.Get(key), rest, value, room, steps-1)
		return n.With(key, child), ok
	}
	index, _ := strconv.Atoi(step[2]) // It is nine digits at most.
	list := &document.Node{Type: document.List, Line: value.Line, Items: slices.Clone(n.List())}
	if index >= len(list.Items)+room {
		return list, false
	}
	for len(list.Items) <= index {
		list.Items = append(list.Items, &document.Node{Line: value.Line})
	}
	var ok bool
	list.Items[index], ok = set(list.Items[index], rest, value, room, steps-1)
	return list, ok
}

// typed reads a parameter's text as Helm does: {a,b} is a list, and a number or a boolean is one.
func typed(value *document.Node) *document.Node {
	n, text := *value, value.Text
	switch {
	case value.Type != document.String:
	case strings.HasPrefix(text, "{") && strings.HasSuffix(text, "}") && !config.HasVariable(text[:2]):
		n.Type, n.Text = document.List, ""
		for item := range strings.FieldsFuncSeq(text[1:len(text)-1], func(r rune) bool { return r == ',' }) {
			n.Items = append(n.Items, &document.Node{Type: document.String, Line: n.Line, Text: item})
		}
	case text == "true" || text == "false":
		n.Type = document.Bool
	case wholeValue.MatchString(text):
		n.Type = document.Number
	}
	return &n
}
