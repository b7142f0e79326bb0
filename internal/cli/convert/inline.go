package convert

import (
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// inlineKey is the Helm value under which MetalLB's charts took the old configuration.
const inlineKey = "configInline"

// inline is the value of a configInline: a map, or the text of one.
type inline struct {
	from  origin
	value *document.Node
}

// InlineAt returns the line of the first configInline in a document that is not empty, or 0 if there is none.
func InlineAt(n *document.Node) int {
	found := new(converter).findInline(origin{object: config.RefOf(n)}, n)
	if len(found) == 0 || found[0].value == nil {
		return 0
	}
	return max(found[0].from.at(found[0].value.Line).line, 1)
}

// convertInline converts each configInline in a document, and reports whether there was any.
func (c *converter) convertInline(from origin, n *document.Node) bool {
	before := len(c.problems)
	found := c.findInline(from, n)
	for _, each := range found {
		switch {
		case each.value == nil:
		case each.value.Type == document.String:
			c.configurationText(each.from, each.value)
		default:
			c.configuration(each.from, each.value)
		}
	}
	return len(found) > 0 || len(c.problems) > before
}

// findInline returns each configInline at or below a node. Helm values are kept in many places, as maps, as text or as
// parameters: a HelmRelease, a HelmChart, an Application, a helmfile, a ConfigMap, a Secret.
func (c *converter) findInline(from origin, n *document.Node) (found []inline) {
	if n.Type == document.String {
		return c.findInlineInText(from, n)
	}
	// The nearest namespace above the values is the one that the chart is installed into.
	from.namespace = cmp.Or(n.Get("targetNamespace").String(), n.Get("destination", "namespace").String(),
		n.Get("namespace").String(), from.namespace)
	for _, item := range n.Items {
		found = append(found, c.findInline(from, item)...)
	}
	var parameters []parameter
	for _, f := range n.Fields {
		switch {
		case f.Key == document.LastApplied, f.Key == "status": // These hold copies.
		case f.Key != inlineKey:
			found = append(found, c.findInline(from, f.Value)...)
			parameters = append(parameters, parametersIn(f.Value)...)
		case !f.Value.Blank():
			found = append(found, inline{from, f.Value})
		}
	}
	if len(parameters) == 0 {
		return found
	}
	if len(found) == 0 {
		found = []inline{{from: from}}
	}
	found[len(found)-1] = c.withParameters(found[len(found)-1], parameters)
	return found
}

func (c *converter) findInlineInText(from origin, value *document.Node) (found []inline) {
	text := value.Text
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && from.object.Kind == config.KindSecret {
		text, _ = document.Text(decoded) // A Secret that is not text holds no values.
	}
	if !strings.Contains(text, inlineKey) || !config.IsLegacyText(text) {
		return nil
	}
	from = from.inside(value)
	nodes, faults := document.Parse(text)
	c.faults(from, faults)
	for _, n := range nodes {
		if n.Type != document.String {
			found = append(found, c.findInline(from, n)...)
		}
	}
	return found
}
