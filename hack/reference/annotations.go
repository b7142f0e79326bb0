package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// keyKind says whether a constant is the key of one of our annotations or labels. For any other it is empty.
func keyKind(c constant) string {
	if strings.HasPrefix(c.value, "fairlead.io/") || strings.HasPrefix(c.value, "metallb.io/") {
		for _, kind := range []string{"Annotation", "Label"} {
			if strings.HasSuffix(c.name, kind) {
				return strings.ToLower(kind)
			}
		}
	}
	return ""
}

// annotations lists the keys in their own order, so that moving a constant to another package changes nothing.
func (p *page) annotations(constants []constant) error {
	p.paragraph("# Annotations and labels")
	p.paragraph("Those that you write on a Service are also read with `metallb.universe.tf/` in place of " +
		"`metallb.io/`. If both are\npresent, `metallb.io/` wins, even when its value is empty. " +
		"The [guide](../guide/configure.md) has examples.")
	p.table("Key", "Kind", "Meaning")
	byKey := map[string]constant{}
	for _, c := range constants {
		// Of several constants for one key, the first with a comment of its own describes it.
		if keyKind(c) != "" && byKey[c.value].meaning == "" {
			byKey[c.value] = c
		}
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		c := byKey[key]
		if c.meaning == "" {
			return fmt.Errorf("%s: %s needs a comment that begins with its name, for the reference", c.file, c.name)
		}
		p.row(code(key), keyKind(c), sentence(c.meaning))
	}
	return nil
}
