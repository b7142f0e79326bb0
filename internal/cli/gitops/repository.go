package gitops

import (
	"bytes"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/convert"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// file is a file that has been parsed.
type file struct {
	config.Source
	InDirectory bool
	directory   string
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
	fluxPatches []patch
	// deploys is true if Flux, Argo CD or Fleet applies the files, and so may give their objects a namespace.
	deploys bool
	// targetNamespaces has, for each path that Flux applies, the namespace that it puts all objects into, if any.
	targetNamespaces map[string]string
	// plainTemplates are the templates of each chart that Helm copies as they are.
	plainTemplates map[string][]*file
	// templates are the charts' other templates, without their actions.
	templates []config.Source
	// passwordSecrets are the names of the Secrets that peers refer to.
	passwordSecrets map[string]bool

	unchecked tally
	// problems are those that no configuration's check finds.
	problems []config.Problem
}

// mentionsUs matches the text of a file that may hold configuration or a LoadBalancer Service, even if it is broken.
var mentionsUs = regexp.MustCompile(`(?i)metallb\.|fairlead\.io|address-pools|LoadBalancer|IPAddressPool|Advertisement`)

func readRepository(files []config.File) *repository {
	r := &repository{
		byPath: map[string]*file{}, kustomizations: map[string]*kustomization{},
		passwordSecrets: map[string]bool{}, unchecked: tally{},
		targetNamespaces: map[string]string{}, plainTemplates: map[string][]*file{},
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
				r.readChartFile(chart, given, text)
			}
			continue
		}
		f := &file{Source: given.Parse(), InDirectory: given.InDirectory, directory: filepath.Dir(given.Name)}
		r.reportInline(f.Source)
		r.deploys = r.deploys || filepath.Base(f.Name) == "fleet.yaml"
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

func (r *repository) readChartFile(chart string, given config.File, text string) {
	f := &file{Source: given.Parse(), InDirectory: true, directory: filepath.Dir(given.Name)}
	if filepath.Base(f.Name) != "values.schema.json" { // That only describes values.
		r.reportInline(f.Source)
	}
	isTemplate := slices.Contains(strings.Split(filepath.ToSlash(f.directory), "/"), "templates")
	switch {
	case !isTemplate:
	case strings.Contains(text, "{{"):
		r.templates = append(r.templates, config.File{Name: given.Name, Data: []byte(withoutActions(text))}.Parse())
	default:
		r.plainTemplates[chart] = append(r.plainTemplates[chart], f)
	}
}

// targetNamespaceOf returns the namespace that Flux gives to the objects in a file, or "". The repository's root is not
// known, so a path is matched by its end.
func (r *repository) targetNamespaceOf(f *file) string {
	if len(r.targetNamespaces) == 0 {
		return ""
	}
	steps := strings.Split(filepath.ToSlash(f.directory), "/")
	for end := len(steps); end > 0; end-- {
		for start := range end {
			if namespace, applied := r.targetNamespaces[path.Join(steps[start:end]...)]; applied {
				return namespace
			}
		}
	}
	return ""
}

// reportInline reports the Helm values that hold configuration in the old format.
func (r *repository) reportInline(f config.Source) {
	for _, n := range f.Documents {
		if line := convert.InlineAt(n); line > 0 {
			r.problems = append(r.problems, config.Problem{
				Severity: config.Error, Object: config.RefOf(n), File: f.Name, Line: line, Field: "configInline",
				Why: reason.Why{
					Reason: config.LegacyFormat, Fix: "run it through fairlead convert",
					Detail: "it is in the format of MetalLB 0.12 and earlier, which Fairlead does not load",
				},
			})
		}
	}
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
		r.deploys = true
		if namespace := n.Get("spec", "targetNamespace").String(); !config.HasVariable(namespace) {
			r.targetNamespaces[path.Join(".", n.Get("spec", "path").String())] = namespace
		}
		for _, entry := range n.Get("spec", "patches").List() {
			r.fluxPatches = append(r.fluxPatches, patchesOf(entry, inlineDocuments(entry))...)
		}
	case group == "argoproj.io" && strings.HasPrefix(string(kind), "Application"):
		r.deploys = true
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

// whyUnreadable returns the cause if a document is not YAML only because a tool has yet to fill it in, or else "".
func (r *repository) whyUnreadable(f *file, fault document.Fault) Cause {
	switch {
	case r.substitutes && fault.Placeholder == document.VariableMark:
		return FluxVariable
	case f.InDirectory && slices.Contains(document.TemplateMarks, fault.Placeholder):
		return Template
	}
	return ""
}

// chartGroups returns a group for the plain templates of each chart, to which the others may add anything.
func (r *repository) chartGroups() (groups []*group) {
	for _, chart := range slices.Sorted(maps.Keys(r.plainTemplates)) {
		g := newGroup(chart)
		g.kustomized, g.incomplete = &overlay{}, true // Helm, too, gives objects a namespace.
		for _, f := range r.plainTemplates[chart] {
			r.add(g, f, g.kustomized)
		}
		groups = append(groups, g)
	}
	return groups
}

// groups returns a group for each chart, for each kustomization that no other includes, and then for the other files.
func (r *repository) groups() []*group {
	groups := r.chartGroups()
	used := map[*file]bool{}
	for _, directory := range r.topKustomizations() {
		g, applied := newGroup(directory), r.expand(directory)
		g.kustomized = applied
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
			byDirectory[directory] = newGroup(directory)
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
