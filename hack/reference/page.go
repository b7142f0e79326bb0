package main

import (
	"fmt"
	"strings"
)

// A page is Markdown that is being written.
type page struct{ strings.Builder }

func (p *page) paragraph(text string) { fmt.Fprintf(p, "\n%s\n", text) }

func (p *page) table(headings ...string) {
	fmt.Fprintf(p, "\n| %s |\n|%s\n", strings.Join(headings, " | "), strings.Repeat("---|", len(headings)))
}

var cellEscapes = strings.NewReplacer("|", `\|`, "<", "&lt;")

func (p *page) row(cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %s ", cellEscapes.Replace(strings.Join(strings.Fields(cell), " ")))
	}
	p.WriteString("|\n")
}

// sentence makes one of what follows the name in a Go comment.
func sentence(text string) string {
	text = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(text), "is "), "are ")
	if text == "" || text[0] < 'a' || text[0] > 'z' {
		return text
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

// code lists names as code.
func code(names ...string) string {
	if len(names) == 0 || names[0] == "" {
		return ""
	}
	return "`" + strings.Join(names, "`, `") + "`"
}
