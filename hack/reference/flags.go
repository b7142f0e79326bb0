package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fairlead-lb/fairlead/internal/cli"
)

// option is a flag as the page shows it. Commands that have equal options share a row.
type option struct {
	name, fallback, meaning string
	hidden                  bool
}

func optionOf(flag *pflag.Flag) option {
	value, usage := pflag.UnquoteUsage(flag)
	o := option{name: strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(value)), meaning: usage, hidden: flag.Hidden}
	if flag.Hidden {
		o.name = "--" + flag.Name
	}
	if flag.Shorthand != "" {
		o.name = "-" + flag.Shorthand + ", " + o.name
	}
	if !slices.Contains([]string{"false", "[]", "0s"}, flag.DefValue) {
		o.fallback = flag.DefValue
	}
	return o
}

func (p *page) flags() {
	p.paragraph("## Commands and flags")
	p.paragraph("`fairlead COMMAND --help` has examples. A command exits with 0 if all is well, 1 if it found problems, and 2 if it was misused.")
	p.table("Command", "What it does")
	// Some defaults come from these, and the page must not.
	for _, name := range []string{"NODE_NAME", "METALLB_NODE_NAME", "METALLB_NAMESPACE"} {
		os.Unsetenv(name)
	}
	var options []option
	users := map[option][]string{}
	for _, cmd := range cli.Commands() {
		p.row(code(cmd.Use), cmd.Short)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			o := optionOf(flag)
			if users[o] = append(users[o], cmd.Name()); len(users[o]) == 1 {
				options = append(options, o)
			}
		})
	}
	var titles []string
	byTitle := map[string][]option{}
	for _, o := range options {
		title := strings.Join(users[o], ", ")
		if byTitle[title] = append(byTitle[title], o); len(byTitle[title]) == 1 {
			titles = append(titles, title)
		}
	}
	for _, title := range titles {
		p.paragraph("### Flags of " + title)
		p.table("Flag", "Default", "Meaning")
		var hidden []string
		for _, o := range byTitle[title] {
			if o.hidden {
				hidden = append(hidden, o.name)
			} else {
				p.row(code(o.name), code(o.fallback), sentence(o.meaning))
			}
		}
		switch {
		case len(hidden) == 0:
		case strings.Contains(title, "status"):
			p.row(code(hidden...), "", "As for kubectl")
		default:
			p.row(code(hidden...), "", "MetalLB's; accepted and ignored")
		}
	}
}
