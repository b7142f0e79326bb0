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

// findInline converts each configInline at or below a node, and reports whether there was any. Helm values are kept in
// many places, as maps or as text: a HelmRelease, a HelmChart, an Application, a helmfile, a ConfigMap, a Secret.
func (c *converter) findInline(from origin, n *document.Node) (found bool) {
	if n.Type == document.String {
		return c.findInlineInText(from, n)
	}
	// The nearest namespace above the values is the one that the chart is installed into.
	from.namespace = cmp.Or(n.Get("targetNamespace").String(), n.Get("destination", "namespace").String(),
		n.Get("namespace").String(), from.namespace)
	for _, item := range n.Items {
		found = c.findInline(from, item) || found
	}
	for _, f := range n.Fields {
		switch {
		case f.Key == document.LastApplied, f.Key == "status": // These hold copies.
		case f.Key != inlineKey:
			found = c.findInline(from, f.Value) || found
		case f.Value.Blank():
		case f.Value.Type == document.String:
			c.configurationText(from, f.Value)
			found = true
		default:
			c.configuration(from, f.Value)
			found = true
		}
	}
	return found
}

func (c *converter) findInlineInText(from origin, value *document.Node) (found bool) {
	text := value.Text
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil && from.object.Kind == config.KindSecret {
		text = string(decoded)
	}
	if !strings.Contains(text, inlineKey) || !config.IsLegacyText(text) {
		return false
	}
	from = from.inside(value)
	nodes, faults := document.Read([]byte(text))
	found = c.faults(from, faults)
	for _, n := range nodes {
		if n.Type != document.String {
			found = c.findInline(from, n) || found
		}
	}
	return found
}
