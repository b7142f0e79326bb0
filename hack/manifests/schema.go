package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"sigs.k8s.io/yaml"
)

//go:embed constraints.yaml
var constraintsYAML []byte

// jsonTypes maps YAML's tags to JSON Schema's types.
var jsonTypes = map[string]string{
	"!!bool": "boolean", "!!int": "integer", "!!str": "string", "!!seq": "array", "!!map": "object",
}

// schema returns values.schema.json. A value has the type of its default, unless constraints.yaml says more.
func (c *chartValues) schema() ([]byte, error) {
	var constraints map[string]*jsonschema.Schema
	if err := yaml.Unmarshal(constraintsYAML, &constraints); err != nil {
		return nil, fmt.Errorf("constraints.yaml: %w", err)
	}
	root, types := newSection(), map[string]string{}
	root.Schema = "http://json-schema.org/draft-07/schema#"
	for _, v := range c.own {
		types[v.path] = jsonTypes[v.node.ShortTag()]
		key := v.path[strings.LastIndexByte(v.path, '.')+1:]
		schema := cmp.Or(constraints[v.path], constraints[key], &jsonschema.Schema{Type: types[v.path]})
		if schema.Type == "integer" && schema.Minimum == nil {
			schema.Minimum = new(0.0)
		}
		// With --reuse-values, Helm passes on a null that has removed a default before.
		if schema.Type != "" {
			schema.Type, schema.Types = "", []string{schema.Type, "null"}
		}
		place(root, v.path, schema)
	}
	for theirs, ours := range c.metalLB.Renamed {
		if ours = forRoles(ours)[0]; types[ours] == "" {
			return nil, fmt.Errorf("metallb.yaml: %s is renamed to %s, which values.yaml lacks", theirs, ours)
		}
		for _, path := range forRoles(theirs) {
			place(root, path, &jsonschema.Schema{Types: []string{types[ours], "null"}})
		}
	}
	for theirs := range c.metalLB.Switches {
		place(root, theirs, &jsonschema.Schema{Types: []string{"boolean", "null"}})
	}
	// A parent chart sets the first two, and the output of helm get values begins with the third.
	unchecked := []string{"global", "enabled", "USER-SUPPLIED VALUES"}
	for _, group := range c.metalLB.Ignored {
		unchecked = append(unchecked, forRoles(group.Values...)...)
	}
	for _, path := range unchecked {
		place(root, path, &jsonschema.Schema{})
	}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// forRoles returns the paths with each role's name in the place of ROLE. One that has no ROLE is there twice.
func forRoles(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		for _, role := range []string{"controller", "speaker"} {
			paths = append(paths, strings.Replace(pattern, "ROLE", role, 1))
		}
	}
	return paths
}

// newSection returns the schema of a mapping that refuses unknown keys.
func newSection() *jsonschema.Schema {
	return &jsonschema.Schema{
		Types: []string{"object", "null"}, Properties: map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
}

// place puts a schema at a path, and makes the sections on the way.
func place(section *jsonschema.Schema, path string, schema *jsonschema.Schema) {
	if section.Properties == nil {
		section.Properties = map[string]*jsonschema.Schema{}
	}
	key, rest, deeper := strings.Cut(path, ".")
	if !deeper {
		section.Properties[key] = schema
		return
	}
	if section.Properties[key] == nil {
		section.Properties[key] = newSection()
	}
	place(section.Properties[key], rest, schema)
}
