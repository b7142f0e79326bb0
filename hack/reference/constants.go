package main

import (
	"cmp"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"strconv"
	"strings"
)

// constant is a string constant of the source.
type constant struct {
	file, pkg, name, kind, value string
	// meaning is what follows the name in a comment that begins with it.
	meaning    string
	expression ast.Expr
}

// readConstants parses the Go files under some folders, tests aside. A value may refer to constants of any of them.
func readConstants(source fs.FS, roots ...string) ([]constant, error) {
	var all []constant
	for _, root := range roots {
		err := fs.WalkDir(source, root, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(source, path)
			if err != nil {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.ParseComments)
			if err == nil {
				all = append(all, constantsOf(path, file)...)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	known := scope{}
	for _, c := range all {
		known[c.pkg+"."+c.name] = c
	}
	for i, c := range all {
		all[i].value = known.evaluate(c.pkg, c.expression)
	}
	return all, nil
}

func constantsOf(path string, file *ast.File) (all []constant) {
	for _, declaration := range file.Decls {
		block, ok := declaration.(*ast.GenDecl)
		if !ok || block.Tok != token.CONST {
			continue
		}
		for _, spec := range block.Specs {
			spec := spec.(*ast.ValueSpec)
			for i, value := range spec.Values {
				c := constant{file: path, pkg: file.Name.Name, name: spec.Names[i].Name, expression: value}
				if meaning, own := strings.CutPrefix(cmp.Or(spec.Doc, block.Doc).Text(), c.name+" "); own {
					c.meaning = meaning
				}
				if conversion, ok := value.(*ast.CallExpr); ok {
					c.kind, c.expression = qualified(c.pkg, conversion.Fun), conversion.Args[0]
				} else if spec.Type != nil {
					c.kind = qualified(c.pkg, spec.Type)
				}
				all = append(all, c)
			}
		}
	}
	return all
}

// qualified spells a name that is used in a package as PACKAGE.NAME.
func qualified(pkg string, name ast.Expr) string {
	if local, ok := name.(*ast.Ident); ok {
		return pkg + "." + local.Name
	}
	return types.ExprString(name)
}

// A scope holds constants by their qualified names.
type scope map[string]constant

// evaluate understands string literals, other constants, and their sums. All else is empty.
func (s scope) evaluate(pkg string, expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value)
		return text
	case *ast.Ident, *ast.SelectorExpr:
		other := s[qualified(pkg, e)]
		return s.evaluate(other.pkg, other.expression)
	case *ast.BinaryExpr:
		return s.evaluate(pkg, e.X) + s.evaluate(pkg, e.Y)
	}
	return ""
}
