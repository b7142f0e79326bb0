package install

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// A client-side apply copies the ConfigMap into an annotation, and annotations hold 256 KiB.
const maxConfigSize = 240 << 10

// notIncluded is the reason for an object of a configuration file that stays out of the manifest.
const notIncluded reason.Reason = "NotIncluded"

// AddPool adds entries, with commas between them, to the installation's own layer 2 pool.
func (in *Install) AddPool(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		entry, _, invalid := config.ParseEntry(text)
		if invalid != nil {
			return errors.New(invalid.Message())
		}
		in.Values.Pool = append(in.Values.Pool, strings.Join(strings.Fields(entry.Text), " "))
	}
	return nil
}

// Configure checks files together with the pool, and if they have no error, puts their configuration in. Whichever
// one namespace the files name, it goes to the installation's.
func (in *Install) Configure(files []config.File) ([]config.Problem, error) {
	documents, namespaces, leftOut := pickConfiguration(files)
	if len(namespaces) > 1 {
		return nil, fmt.Errorf("--config has objects of the namespaces %q, and Fairlead reads only one: "+
			"move or remove some", namespaces)
	}
	checked := *in
	if len(namespaces) == 1 && checked.SetNamespace(namespaces[0]) != nil {
		return nil, fmt.Errorf("--config names the namespace %q, which cannot exist: remove the field", namespaces[0])
	}
	own, err := checked.ownConfiguration(len(files) > 0)
	if err != nil {
		return nil, err
	}
	all := slices.Concat(own, files)
	problems := slices.DeleteFunc(config.Check(checked.Namespace, all).Problems, func(p config.Problem) bool {
		return p.Why.Reason == config.OtherNamespace
	})
	for i := range problems {
		if len(own) > 0 && strings.HasPrefix(problems[i].File, own[0].Name) {
			problems[i].Line = 0
		}
	}
	if config.Failed(problems) {
		return problems, nil
	}
	problems = append(problems, leftOut...)
	if len(files) > 0 && len(documents) == 0 {
		return problems,
			errors.New("--config holds no object of MetalLB's configuration kinds, such as an IPAddressPool")
	}
	in.Values.Config = strings.Join(documents, "\n---\n")
	if size := len(strconv.Quote(in.Values.Config)); size > maxConfigSize {
		return problems, fmt.Errorf("the configuration takes %d KiB, and one apply holds %d: "+
			"apply it after the manifest", size>>10, maxConfigSize>>10)
	}
	return problems, nil
}

// ownConfiguration returns the ConfigMap that the values pool and config make, if they make one.
func (in *Install) ownConfiguration(withFiles bool) ([]config.File, error) {
	r, err := in.newRenderer()
	if err != nil {
		return nil, err
	}
	name := "--values"
	if len(in.Values.Pool) > 0 {
		name = "--pool"
	}
	if text := r.scope.Values["config"]; withFiles && text != nil && text != "" {
		return nil, errors.New("--config would replace the value config: move the objects to one of the two")
	}
	documents, err := r.documents("config.yaml")
	if len(documents) == 0 {
		return nil, err
	}
	return []config.File{{Name: name, Data: append(documents[0], '\n')}}, nil
}

// pickConfiguration returns the configuration documents of files, the namespaces taken out of them, and a warning for
// each other object. A Secret least of all may end up in a ConfigMap.
func pickConfiguration(files []config.File) (documents, namespaces []string, leftOut []config.Problem) {
	for _, file := range files {
		nodes, _ := document.Read(file.Data) // config.Check reports the faults.
		for _, node := range nodes {
			ref := config.RefOf(node)
			if !slices.Contains(config.Kinds(), ref.Kind) || !config.IsOurs(node) {
				why := reason.Why{
					Reason: notIncluded, Detail: "the manifest leaves this object out",
					Fix: "apply it after the manifest",
				}
				leftOut = append(leftOut, config.Problem{
					Severity: config.Warning, Object: ref, File: file.Name, Line: node.Line, Why: why,
				})
				continue
			}
			if ref.Namespace != "" {
				metadata := node.Get("metadata")
				metadata.Fields = slices.DeleteFunc(slices.Clone(metadata.Fields), func(f document.Field) bool {
					return f.Key == "namespace"
				})
				if !slices.Contains(namespaces, ref.Namespace) {
					namespaces = append(namespaces, ref.Namespace)
				}
			}
			documents = append(documents, document.YAML(node.JSON()))
		}
	}
	return documents, namespaces, leftOut
}
