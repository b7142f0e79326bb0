package gitops

import (
	"bytes"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// file is a file that has been parsed.
type file struct {
	config.Source
	InDirectory bool
	directory   string
	text        string
	// hasOurs is true if one of its documents is of MetalLB's kinds.
	hasOurs bool
}

// repository is the files, and what they say of how they are applied.
type repository struct {
	// files leaves out charts' templates and kustomizations, and is in the order given.
	files  []*file
	byPath map[string]*file
	// kustomizations are by directory.
	kustomizations map[string]*kustomization

	// substitutes is true if Flux fills in variables anywhere, and fluxPatches are what it patches.
	substitutes bool
	fluxPatches []target
	// targetNamespaces are those that Flux or Argo CD put objects into.
	targetNamespaces map[string]bool
	// passwordSecrets are the names of the Secrets that peers refer to.
	passwordSecrets map[string]bool

	unchecked tally
}

// mentionsUs matches the text of a file that may hold configuration or a LoadBalancer Service, even if it is broken.
var mentionsUs = regexp.MustCompile(`(?i)metallb\.|fairlead\.io|address-pools|LoadBalancer|IPAddressPool|Advertisement`)

func readRepository(files []config.File) *repository {
	r := &repository{
		byPath: map[string]*file{}, kustomizations: map[string]*kustomization{},
		targetNamespaces: map[string]bool{}, passwordSecrets: map[string]bool{}, unchecked: tally{},
	}
	charts := map[string]bool{}
	for _, given := range files {
		if filepath.Base(given.Name) == "Chart.yaml" {
			charts[filepath.Dir(given.Name)] = true
		}
	}
	for _, given := range files {
		text, _ := document.Text(given.Data) // Parse reports what is not text.
		if chart := chartOf(given.Name, charts); chart != "" {
			if mentionsUs.MatchString(text) {
				r.unchecked.add(HelmChart, chart, 0, chart)
			}
			continue
		}
		f := &file{Source: given.Parse(), InDirectory: given.InDirectory, directory: filepath.Dir(given.Name),
			text: text}
		if isKustomization(f) {
			r.kustomizations[f.directory] = readKustomization(f)
			continue
		}
		if f.InDirectory && !mentionsUs.MatchString(text) {
			f.Faults = nil // The file is some other tool's to judge.
		}
		for _, n := range f.Documents {
			f.hasOurs = f.hasOurs || config.IsOurs(n)
			r.note(n)
		}
		r.files, r.byPath[filepath.Clean(f.Name)] = append(r.files, f), f
	}
	return r
}

// chartOf returns the directory of the outermost chart that a file describes or is a template or the values of, or "".
func chartOf(name string, charts map[string]bool) (chart string) {
	for child := filepath.Clean(name); filepath.Dir(child) != child; child = filepath.Dir(child) {
		base := filepath.Base(child)
		partOfChart := base == "Chart.yaml" || base == "templates" || base == "charts" ||
			strings.HasPrefix(base, "values")
		if partOfChart && charts[filepath.Dir(child)] {
			chart = filepath.Dir(child)
		}
	}
	return chart
}

// note records what a document says about other documents.
func (r *repository) note(n *document.Node) {
	group, _, _ := strings.Cut(n.Get("apiVersion").String(), "/")
	switch kind := config.RefOf(n).Kind; {
	case group == "kustomize.toolkit.fluxcd.io":
		// postBuild may also stand in a patch that this Kustomization makes to others.
		r.substitutes = r.substitutes || bytes.Contains(n.Get("spec").JSON(), []byte("postBuild"))
		r.targetNamespaces[n.Get("spec", "targetNamespace").String()] = true
		for _, patch := range n.Get("spec", "patches").List() {
			r.fluxPatches = append(r.fluxPatches, targetsOf(patch, nil)...)
		}
	case group == "argoproj.io":
		r.targetNamespaces[n.Get("spec", "destination", "namespace").String()] = true
		r.targetNamespaces[n.Get("spec", "template", "spec", "destination", "namespace").String()] = true
	case kind == config.KindPeer:
		r.passwordSecrets[n.Get("spec", "passwordSecret", "name").String()] = true
	}
}

// concernsUs reports whether config.Check looks into a document.
func (r *repository) concernsUs(n *document.Node) bool {
	switch ref := config.RefOf(n); ref.Kind {
	case config.KindService:
		return n.Get("spec", "type").String() == "LoadBalancer"
	case config.KindSecret:
		return r.passwordSecrets[ref.Name]
	case config.KindConfigMap:
		return n.Get("metadata", "labels", v1alpha1.ConfigLabel) != nil
	}
	return config.IsOurs(n) || config.IsLegacyDocument(n) && config.IsLegacyText(string(n.JSON()))
}

var templateMark = regexp.MustCompile(`\{\{|\{%`)

// whyUnreadable returns the cause if a file is not YAML only because a tool has yet to fill it in, or else "".
func (r *repository) whyUnreadable(f *file) Cause {
	switch {
	case len(f.Faults) == 0:
	case r.substitutes && strings.Contains(f.text, "${"):
		return FluxVariable
	case f.InDirectory && templateMark.MatchString(f.text):
		return Template
	}
	return ""
}

// whyUnchecked returns the cause if a document is not what the cluster will get, or else "".
func (r *repository) whyUnchecked(f *file, n *document.Node, applied *overlay) Cause {
	patches := func(t target) bool { return t.matches(config.RefOf(n)) }
	switch {
	case n.Get("sops", "mac") != nil:
		return Encrypted
	case slices.ContainsFunc(applied.patches, patches) || slices.ContainsFunc(r.fluxPatches, patches):
		return Patched
	case r.substitutes && bytes.Contains(n.JSON(), []byte("${")):
		return FluxVariable
	case f.InDirectory && templateMark.Match(n.Get("spec").JSON()):
		return Template
	}
	return ""
}

// groups returns a group for each kustomization that no other includes, and then for the files that none includes.
func (r *repository) groups() []*group {
	var groups []*group
	used := map[*file]bool{}
	for _, directory := range r.topKustomizations() {
		g, applied := &group{directory: directory}, r.expand(directory)
		for _, f := range applied.resources {
			r.add(g, f, applied)
		}
		if g.incomplete = g.incomplete || applied.incomplete; applied.incomplete && applied.patchesOurs {
			r.unchecked.add(Patched, directory, 0, directory)
		}
		maps.Copy(used, applied.used)
		groups = append(groups, g)
	}

	var loose []*file
	for _, f := range r.files {
		switch {
		case used[f]:
		case !f.InDirectory || r.kustomizations[f.directory] == nil:
			loose = append(loose, f)
		case slices.ContainsFunc(f.Documents, r.concernsUs):
			r.unchecked.add(NotIncluded, f.Name, 0, f.Name)
		}
	}
	byDirectory, split := map[string]*group{}, repeatsAcrossDirectories(loose)
	for _, f := range loose {
		directory := "."
		if split {
			directory = f.directory
		}
		if byDirectory[directory] == nil {
			byDirectory[directory] = &group{directory: directory}
			groups = append(groups, byDirectory[directory])
		}
		r.add(byDirectory[directory], f, &overlay{})
	}
	return groups
}

// repeatsAcrossDirectories reports whether two directories define the same object, as those of two clusters do.
func repeatsAcrossDirectories(files []*file) bool {
	directoryOf := map[config.Ref]string{}
	for _, f := range files {
		for _, n := range f.Documents {
			ref := config.RefOf(n)
			if !f.InDirectory || !config.IsOurs(n) && n.Get("metadata", "labels", v1alpha1.ConfigLabel) == nil {
				continue
			}
			if first, seen := directoryOf[ref]; seen && first != f.directory {
				return true
			}
			directoryOf[ref] = f.directory
		}
	}
	return false
}
