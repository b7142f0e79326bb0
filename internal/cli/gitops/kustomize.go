package gitops

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// kustomization is what a kustomization.yaml says about which objects are applied, and which of them are changed.
type kustomization struct {
	file, namespace string
	// resources are the paths of the files and directories that it includes.
	resources []string
	// patches are the entries of all its lists of patches, transformers and replacements.
	patches []*document.Node
}

func isKustomization(f *file) bool {
	name := filepath.Base(f.Name)
	if name != "kustomization.yaml" && name != "kustomization.yml" || len(f.Documents) != 1 {
		return false
	}
	// Flux has a kind of the same name, which is sometimes kept under the same file name.
	return !strings.Contains(f.Documents[0].Get("apiVersion").String(), "fluxcd.io")
}

func readKustomization(f *file) *kustomization {
	n := f.Documents[0]
	k := &kustomization{file: f.Name, namespace: n.Get("namespace").String()}
	for _, key := range []string{"resources", "bases", "components"} {
		for _, item := range n.Get(key).List() {
			if !isRemote(item.String()) {
				k.resources = append(k.resources, filepath.Join(f.directory, item.String()))
			}
		}
	}
	for _, key := range []string{"patches", "patchesStrategicMerge", "patchesJson6902", "transformers",
		"replacements"} {
		k.patches = append(k.patches, n.Get(key).List()...)
	}
	return k
}

func isRemote(resource string) bool {
	return strings.Contains(resource, ":") || strings.Contains(resource, "?") ||
		strings.HasPrefix(resource, "github.com/")
}

// topKustomizations returns the directories of the kustomizations that no other includes, in order.
func (r *repository) topKustomizations() []string {
	top := maps.Clone(r.kustomizations)
	for _, k := range r.kustomizations {
		for _, path := range k.resources {
			delete(top, path)
		}
	}
	return slices.Sorted(maps.Keys(top))
}

// overlay is a kustomization together with all that it includes.
type overlay struct {
	directory string
	resources []*file
	// namespaces has the namespace that the objects of each resource are put into, if any.
	namespaces map[*file]string
	patches    []patch
	fragments  []fragment
	// used has the resources and the files of the patches, and visited the directories.
	used    map[*file]bool
	visited map[string]bool
	// incomplete is true if it includes local files that were not given, and patchesOurs if it patches MetalLB's kinds.
	incomplete, patchesOurs bool
}

func (r *repository) expand(directory string) *overlay {
	o := &overlay{
		directory: directory, namespaces: map[*file]string{}, used: map[*file]bool{}, visited: map[string]bool{},
	}
	r.include(o, directory, "")
	o.patchesOurs = slices.ContainsFunc(o.patches, func(p patch) bool {
		return slices.Contains(config.Kinds(), config.Kind(p.target.Get("kind").String()))
	})
	return o
}

// include adds a kustomization to an overlay. Of several namespaces, the outermost kustomization's wins.
func (r *repository) include(o *overlay, directory, namespace string) {
	k := r.kustomizations[directory]
	o.visited[directory], namespace = true, cmp.Or(namespace, k.namespace)
	for _, path := range k.resources {
		switch f := r.byPath[path]; {
		case o.visited[path] || o.used[f]:
		case f != nil:
			o.resources, o.namespaces[f], o.used[f] = append(o.resources, f), namespace, true
		case r.kustomizations[path] != nil:
			r.include(o, path, namespace)
		default:
			o.incomplete = true
		}
	}
	for _, entry := range k.patches {
		documents, from := inlineDocuments(entry), fragment{file: k.file, within: inlineText(entry)}
		if f := r.byPath[filepath.Join(directory, cmp.Or(entry.Get("path").String(), entry.String()))]; f != nil {
			o.used[f], documents, from = true, f.Documents, fragment{file: f.Name}
		}
		o.patches = append(o.patches, patchesOf(entry, documents)...)
		for _, n := range documents {
			for _, from.part = range partsOf(n) {
				o.fragments = append(o.fragments, from)
			}
		}
	}
}
