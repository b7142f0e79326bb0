package main

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/fairlead-lb/fairlead/internal/cli/install"
)

type definition struct {
	Spec struct {
		Group    string
		Names    struct{ Kind string }
		Versions []struct {
			Name    string
			Storage bool
			Schema  struct{ OpenAPIV3Schema schema }
		}
	}
}

type schema struct {
	Type, Description string
	Default           json.RawMessage
	Required          []string
	Items             *schema
	Properties        map[string]schema
}

type field struct{ path, kind, note, meaning string }

// fields lists what is below a schema, short of the insides of Kubernetes's own types.
func (s schema) fields(path string) (all []field) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		inner := s.Properties[name]
		f, list := field{path: path + name, meaning: inner.Description}, ""
		if inner.Default != nil {
			f.note = ", default " + string(inner.Default)
		} else if slices.Contains(s.Required, name) {
			f.note = ", required"
		}
		// A Go comment begins with the field's name.
		if first, rest, _ := strings.Cut(f.meaning, " "); strings.EqualFold(first, name) {
			f.meaning = sentence(rest)
		}
		if inner.Items != nil {
			inner, list = *inner.Items, "[]"
		}
		_, selector := inner.Properties["matchLabels"]
		_, condition := inner.Properties["lastTransitionTime"]
		switch f.kind = inner.Type + list; {
		case selector:
			f.kind = "selector" + list
		case condition:
			f.kind = "condition" + list
		case len(inner.Properties) > 0:
			if f.kind = "object" + list; f.meaning != "" {
				all = append(all, f)
			}
			all = append(all, inner.fields(f.path+list+".")...)
			continue
		}
		all = append(all, f)
	}
	return all
}

// A resource is one CRD, in its storage version.
type resource struct {
	kind         string
	apiVersions  []string
	spec, status []field
}

func readResources() ([]resource, error) {
	documents, err := install.CRDs()
	if err != nil {
		return nil, err
	}
	var all []resource
	for _, document := range documents {
		var crd definition
		if err := yaml.Unmarshal(document, &crd); err != nil {
			return nil, err
		}
		r := resource{kind: crd.Spec.Names.Kind}
		for _, version := range crd.Spec.Versions {
			r.apiVersions = append(r.apiVersions, crd.Spec.Group+"/"+version.Name)
			if parts := version.Schema.OpenAPIV3Schema.Properties; version.Storage {
				r.spec, r.status = parts["spec"].fields(""), parts["status"].fields("")
			}
		}
		all = append(all, r)
	}
	return all, nil
}

func (p *page) specFields(resources []resource) {
	p.paragraph("# Fields")
	p.paragraph("The fields of each kind's `spec`. [Configuration](configuration.md) says how values are read.")
	for _, r := range resources {
		if len(r.spec) == 0 {
			continue
		}
		p.paragraph("## " + r.kind)
		p.paragraph(code(r.apiVersions...))
		p.table("Field", "Type", "Meaning")
		for _, f := range r.spec {
			p.row(code(f.path), f.kind+f.note, f.meaning)
		}
	}
}

func (p *page) statusFields(resources []resource) {
	p.paragraph("# Status fields")
	p.paragraph("What Fairlead writes in `status`. Each configuration kind also has the condition " +
		"[`Ready`](configuration.md#mistakes).")
	for _, r := range resources {
		fields := slices.DeleteFunc(slices.Clone(r.status), func(f field) bool {
			return len(r.spec) > 0 && f.path == "conditions" || strings.HasPrefix(f.kind, "object")
		})
		if len(fields) == 0 {
			continue
		}
		p.paragraph("## " + r.kind)
		p.paragraph(code(r.apiVersions...))
		p.table("Field", "Type", "Meaning")
		for _, f := range fields {
			p.row(code(f.path), f.kind, f.meaning)
		}
	}
}
