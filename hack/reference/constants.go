package main

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// constant is a string constant of the source.
type constant struct {
	file, name, kind, value string
	// comment is its own, else its block's.
	comment string
}

func readConstants(roots ...string) (all []constant, err error) {
	for _, root := range roots {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			if err == nil {
				all = append(all, constantsOf(filepath.ToSlash(path), file)...)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func constantsOf(path string, file *ast.File) (all []constant) {
	known := map[string]string{}
	for _, declaration := range file.Decls {
		block, ok := declaration.(*ast.GenDecl)
		if !ok || block.Tok != token.CONST {
			continue
		}
		for _, spec := range block.Specs {
			spec := spec.(*ast.ValueSpec)
			for i, value := range spec.Values {
				c := constant{file: path, name: spec.Names[i].Name, value: evaluate(value, known), comment: cmp.Or(spec.Doc, block.Doc).Text()}
				if spec.Type != nil {
					c.kind = types.ExprString(spec.Type)
				}
				known[c.name], all = c.value, append(all, c)
			}
		}
	}
	return all
}

// evaluate understands literals, earlier constants of the file, and their sums. All else is empty.
func evaluate(expression ast.Expr, known map[string]string) string {
	switch e := expression.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value)
		return text
	case *ast.Ident:
		return known[e.Name]
	case *ast.BinaryExpr:
		return evaluate(e.X, known) + evaluate(e.Y, known)
	}
	return ""
}

func (p *page) annotations(constants []constant) error {
	p.paragraph("## Annotations and labels")
	p.paragraph("[Allocation](allocation.md#what-a-service-can-ask-for) has examples. Those that you write on a Service are also read\n" +
		"with `metallb.universe.tf/` in place of `metallb.io/`.")
	p.table("Key", "Kind", "Meaning")
	for _, c := range constants {
		for _, kind := range []string{"Annotation", "Label"} {
			if !strings.HasSuffix(c.name, kind) || !strings.HasPrefix(c.value, "fairlead.io/") && !strings.HasPrefix(c.value, "metallb.io/") {
				continue
			}
			meaning, own := strings.CutPrefix(c.comment, c.name)
			if !own {
				return fmt.Errorf("%s: %s needs a comment that begins with its name, for %s", c.file, c.name, target)
			}
			p.row(code(c.value), strings.ToLower(kind), sentence(meaning))
		}
	}
	return nil
}

// sources says, by package, what its reasons are about and where to read on. Any other package's are a command's.
var sources = map[string]string{
	"config":     "[Configuration](configuration.md#mistakes), and [a Service's requests](troubleshooting.md)",
	"document":   "[Configuration](configuration.md#mistakes), and [a Service's requests](troubleshooting.md)",
	"convert":    "[Configuration](configuration.md#mistakes), and [a Service's requests](troubleshooting.md)",
	"controller": "[A Service's condition and Events](troubleshooting.md)",
	"ipam":       "[A Service's condition and Events](troubleshooting.md)",
	"placement":  "[A Service's condition and Events](troubleshooting.md)",
	"election":   "[A speaker's log](monitoring.md#logs) and [warnings](layer2.md#where-it-degrades)",
	"speaker":    "[A speaker's log](monitoring.md#logs) and [warnings](layer2.md#where-it-degrades)",
	"publish":    "[ConfigurationState](monitoring.md#configurationstate)",
	"install":    "[`fairlead manifests`](install.md)",
	"migrate":    "[`fairlead migrate`](migration.md#fairlead-migrate)",
}

func (p *page) reasons(constants []constant) {
	p.paragraph("## Reasons")
	p.paragraph("A reason is stable, and the same in a condition, an Event, the log, a metric and the command line. Its message gives the fix.")
	p.table("Of", "Reasons")
	bySource := map[string][]string{}
	for _, c := range constants {
		if c.kind == "reason.Reason" && c.value != "" {
			source := cmp.Or(sources[path.Base(path.Dir(c.file))], "[`fairlead doctor` and the other commands](cli.md)")
			bySource[source] = append(bySource[source], c.value)
		}
	}
	for _, source := range slices.Sorted(maps.Keys(bySource)) {
		slices.Sort(bySource[source])
		p.row(source, code(slices.Compact(bySource[source])...))
	}
}
