package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-lb/fairlead/internal/cli"
)

// option is a flag as the page shows it. Commands that have equal options share a row.
type option struct {
	name, fallback, meaning string
	hidden                  bool
}

func optionOf(flag *pflag.Flag) option {
	value, usage := pflag.UnquoteUsage(flag)
	o := option{name: "--" + flag.Name, meaning: usage, hidden: flag.Hidden}
	if value != "" && !flag.Hidden {
		o.name += " " + strings.ToUpper(value)
	}
	if flag.Shorthand != "" {
		o.name = "-" + flag.Shorthand + ", " + o.name
	}
	if !slices.Contains([]string{"false", "[]", "0s"}, flag.DefValue) {
		o.fallback = flag.DefValue
	}
	return o
}

// isConnectionFlag reports whether a flag is one of those with which kubectl chooses a cluster and a user.
func isConnectionFlag(name string) bool {
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, kubectl, clientcmd.RecommendedConfigOverrideFlags(""))
	return name != clientcmd.FlagNamespace && kubectl.Lookup(name) != nil
}

func (p *page) flags() {
	p.paragraph("# Flags")
	p.paragraph("`fairlead COMMAND --help` has examples, and [Command line](cli.md) the details. " +
		"Commands that read a cluster also take\nkubectl's connection flags, such as `--context`.")
	p.table("Command", "What it does")
	// Some defaults come from these, and the page must not.
	for _, name := range []string{
		"NODE_NAME", "METALLB_NODE_NAME", "FAIRLEAD_POD_NAME", "METALLB_POD_NAME", "METALLB_NAMESPACE",
	} {
		os.Unsetenv(name)
	}
	var options []option
	users := map[option][]string{}
	for _, cmd := range cli.Commands() {
		p.row(code(cmd.Use), cmd.Short)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if isConnectionFlag(flag.Name) {
				return
			}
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
		p.options(title, byTitle[title])
	}
}

func (p *page) options(title string, options []option) {
	p.paragraph("## " + title)
	p.table("Flag", "Meaning")
	var hidden []string
	for _, o := range options {
		switch {
		case o.hidden:
			hidden = append(hidden, o.name)
		case o.fallback != "":
			p.row(code(o.name), sentence(o.meaning)+" (default: "+code(o.fallback)+")")
		default:
			p.row(code(o.name), sentence(o.meaning))
		}
	}
	if len(hidden) > 0 {
		p.row(code(hidden...), "MetalLB's; accepted and ignored")
	}
}
