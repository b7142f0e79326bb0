package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var commentLines = regexp.MustCompile(`(?m)^ *(#.*)?\n`)

// value is one of the chart's values.
type value struct {
	path, comment string
	// node holds the default.
	node *yaml.Node
}

// chartValues is what values.yaml and files/metallb.yaml say.
type chartValues struct {
	own     []value
	metalLB struct {
		Renamed, Switches map[string]string
		Ignored           []struct {
			Why    string
			Values []string
		}
	}
}

func readValues(defaults, metalLB []byte) (*chartValues, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(defaults, &root); err != nil {
		return nil, fmt.Errorf("values.yaml: %w", err)
	}
	c := &chartValues{}
	if err := yaml.Unmarshal(metalLB, &c.metalLB); err != nil {
		return nil, fmt.Errorf("metallb.yaml: %w", err)
	}
	return c, c.addSection("", root.Content[0])
}

// addSection takes a key with a comment above it for a value, and a mapping with none for a section of values.
func (c *chartValues) addSection(prefix string, section *yaml.Node) error {
	for pair := range slices.Chunk(section.Content, 2) {
		path, comment, node := prefix+pair[0].Value, pair[0].HeadComment, pair[1]
		switch {
		case comment != "":
			comment = strings.ReplaceAll(strings.TrimPrefix(comment, "# "), "\n#", "")
			c.own = append(c.own, value{path, comment, node})
		case node.Kind != yaml.MappingNode || len(node.Content) == 0:
			return fmt.Errorf("values.yaml:%d: %s needs a comment above it, for the README", pair[0].Line, path)
		default:
			if err := c.addSection(path+".", node); err != nil {
				return err
			}
		}
	}
	return nil
}

const readmeStart = `<!-- ` + notice + ` -->

# The Fairlead chart

Fairlead is a load balancer for bare-metal Kubernetes that reads MetalLB's configuration. This chart installs it, and
` + "`fairlead manifests --values FILE`" + ` takes the same values without Helm. A misspelt value is refused.

## Values

Mappings are merged with their defaults, and ` + "`null`" + ` removes an entry. Lists replace their defaults.

| Value | Default | Meaning |
|---|---|---|
`

const readmeMetalLB = `
## MetalLB's values

A values file for MetalLB's chart, or for Bitnami's, installs this one. Its values that are in the table above mean the
same here. These give their value to one of ours, unless they are empty or ours has been changed. ROLE stands for
controller and for speaker.

| MetalLB's | Ours |
|---|---|
`

func (c *chartValues) readme() []byte {
	text := []byte(readmeStart)
	for _, v := range c.own {
		text = fmt.Appendf(text, "| `%s` | %s | %s |\n", v.path, shownDefault(v.node), v.comment)
	}
	text = append(text, readmeMetalLB...)
	for _, theirs := range slices.Sorted(maps.Keys(c.metalLB.Renamed)) {
		text = fmt.Appendf(text, "| `%s` | `%s` |\n", theirs, c.metalLB.Renamed[theirs])
	}
	for _, theirs := range slices.Sorted(maps.Keys(c.metalLB.Switches)) {
		text = fmt.Appendf(text, "| `%s` | %s |\n", theirs, c.metalLB.Switches[theirs])
	}
	text = append(text, "\nThese have no effect, and the install warns of them:\n\n| MetalLB's | Why |\n|---|---|\n"...)
	for _, group := range c.metalLB.Ignored {
		text = fmt.Appendf(text, "| `%s` | %s |\n", strings.Join(group.Values, "`, `"), group.Why)
	}
	return text
}

func shownDefault(node *yaml.Node) string {
	const longest = 50
	var decoded any
	err := node.Decode(&decoded)
	text, jsonErr := json.Marshal(decoded)
	if err != nil || jsonErr != nil || len(text) > longest {
		return "see [values.yaml](values.yaml)"
	}
	return "`" + string(text) + "`"
}
