package main

import (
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
	Items             *schema
	Properties        map[string]schema
}

type field struct{ path, kind, meaning string }

// fields lists what is below a schema, short of the insides of Kubernetes's own types.
func (s schema) fields(path string) (all []field) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		inner := s.Properties[name]
		f, list := field{path: path + "." + name, meaning: inner.Description}, ""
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
			all = append(all, inner.fields(f.path+list)...)
			continue
		}
		all = append(all, f)
	}
	return all
}

func (p *page) fields() error {
	documents, err := install.CRDs()
	if err != nil {
		return err
	}
	p.paragraph("## Fields")
	p.paragraph("[Configuration](configuration.md#kinds) has the meaning and the default of each field that you write, as does `kubectl explain`.")
	p.table("Kind", "API version", "Fields of `spec`")
	var reports page
	for _, document := range documents {
		var crd definition
		if err := yaml.Unmarshal(document, &crd); err != nil {
			return err
		}
		for _, version := range crd.Spec.Versions {
			if !version.Storage {
				continue
			}
			kind, apiVersion, parts := crd.Spec.Names.Kind, crd.Spec.Group+"/"+version.Name, version.Schema.OpenAPIV3Schema.Properties
			var names []string
			for _, f := range parts["spec"].fields("") {
				names = append(names, f.path[1:])
			}
			if len(names) > 0 {
				p.row(kind, code(apiVersion), code(names...))
			}
			reports.status(kind, apiVersion, parts["status"].fields("status"), len(names) > 0)
		}
	}
	p.paragraph("Each of those has a `Ready` condition in `status.conditions`. Fairlead writes that, and all that follows.")
	p.WriteString(reports.String())
	return nil
}

func (p *page) status(kind, apiVersion string, fields []field, configuration bool) {
	fields = slices.DeleteFunc(fields, func(f field) bool { return configuration && f.path == "status.conditions" })
	if len(fields) == 0 {
		return
	}
	p.paragraph("### " + kind + " (" + apiVersion + ")")
	p.table("Field", "Type", "Meaning")
	for _, f := range fields {
		p.row(code(f.path), f.kind, f.meaning)
	}
}
