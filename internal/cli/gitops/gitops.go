// Package gitops checks a whole repository of manifests. It works out which files are applied together, and checks each
// object as it is written. The values that Helm, kustomize, Flux or SOPS has yet to write are said to be unchecked, and
// are not reported as mistakes. It renders nothing, and is pure.
package gitops

import (
	"cmp"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// Report is what Check makes of some files.
type Report struct {
	Pools []Pool
	// Problems are in order of file and line.
	Problems []config.Problem
	// Objects counts the configuration objects and LoadBalancer Services that were checked, once in each configuration.
	Objects int
	// Unchecked has one entry for each cause.
	Unchecked []Unchecked
}

// Pool is a pool of one of the repository's configurations.
type Pool struct {
	*config.Pool
	// Directory tells the configurations apart. It is empty if only one has pools.
	Directory string
}

// group is documents that are applied together.
type group struct {
	directory string
	sources   []config.Source
	// kustomized is nil for files that no kustomization includes.
	kustomized *overlay
	// documents are those of sources, by file.
	documents map[string][]*document.Node
	// checked are the objects that are checked whole, and unchecked the others.
	checked, unchecked []config.Ref
	unfinished         map[objectIn]*unfinished
	// patchedPools are the names of the pools whose addresses a patch writes.
	patchedPools map[string]bool
	// incomplete is true if the group includes local files that were not given.
	incomplete bool
}

func newGroup(directory string) *group {
	return &group{
		directory: directory, documents: map[string][]*document.Node{}, unfinished: map[objectIn]*unfinished{},
		patchedPools: map[string]bool{},
	}
}

// Check checks each of the configurations in some files, with the rules of config.Check.
func Check(namespace string, files []config.File) Report {
	repo := readRepository(files)
	groups := repo.groups()

	objects, inTemplates := repo.checkTemplates(namespace)
	report := Report{
		Objects: objects, Problems: slices.Concat(repo.problems, inTemplates), Unchecked: repo.unchecked.summary(),
	}
	reported := map[config.Problem]bool{}
	directories := map[string]bool{}
	for _, g := range groups {
		checked := config.CheckSources(namespace, g.sources)
		report.Objects += checked.Objects
		for _, pool := range checked.Config.Pools {
			if !g.patchedPools[pool.Name] {
				report.Pools, directories[g.directory] = append(report.Pools, Pool{pool, g.directory}), true
			}
		}
		elsewhere := kindsElsewhere(g, groups)
		problems := slices.DeleteFunc(checked.Problems, func(p config.Problem) bool {
			return mayBeMetElsewhere(p, elsewhere) || g.unfinishedAt(p).mayMend(p) ||
				lacksNamespace(p) && (g.kustomized != nil || repo.deploys)
		})
		for _, p := range append(problems, g.mistakesInPatches(namespace)...) {
			// A base that several overlays include has its problems once.
			if !reported[p] {
				report.Problems, reported[p] = append(report.Problems, p), true
			}
		}
	}
	if len(directories) == 1 {
		for i := range report.Pools {
			report.Pools[i].Directory = ""
		}
	}
	slices.SortStableFunc(report.Problems, config.ByPlace)
	if report.Objects == 0 && !config.Failed(report.Problems) {
		report.Problems = append(report.Problems, nothingChecked(report.Unchecked))
	}
	return report
}

func nothingChecked(unchecked []Unchecked) config.Problem {
	why := reason.Why{
		Reason: config.NoEffect, Detail: "there is nothing to check",
		Fix: "give files with pools, advertisements, peers or LoadBalancer Services",
	}
	if len(unchecked) > 0 {
		why.Detail, why.Fix = "nothing could be checked as it is written", "run "+unchecked[0].Command
	}
	return config.Problem{Severity: config.Error, Why: why}
}

func (g *group) mistakesInPatches(namespace string) (problems []config.Problem) {
	if g.kustomized == nil {
		return nil
	}
	var objects []*document.Node
	for _, source := range g.sources {
		objects = append(objects, source.Documents...)
	}
	for _, f := range g.kustomized.fragments {
		problems = append(problems, f.mistakes(namespace, g.kustomized.patches, objects)...)
	}
	return problems
}

// kindsElsewhere returns the kinds of object that a group's cluster may have besides those checked in the group. Two
// groups with pools are taken for two clusters; a group without any may be applied beside any other.
func kindsElsewhere(g *group, all []*group) map[config.Kind]bool {
	kinds := map[config.Kind]bool{}
	refs, ownPools := slices.Clone(g.unchecked), g.hasPools()
	for _, other := range all {
		if other != g && (!ownPools || !other.hasPools()) {
			refs = slices.Concat(refs, other.checked, other.unchecked)
		}
	}
	for _, ref := range refs {
		kinds[ref.Kind] = true
	}
	if g.incomplete || kinds[config.KindConfigMap] {
		for _, kind := range append(config.Kinds(), config.KindSecret) {
			kinds[kind] = true
		}
	}
	return kinds
}

func (g *group) hasPools() bool {
	isPool := func(ref config.Ref) bool { return ref.Kind == config.KindPool || ref.Kind == config.KindConfigMap }
	return slices.ContainsFunc(g.checked, isPool) || slices.ContainsFunc(g.unchecked, isPool)
}

// lack is a kind of object, and the reason for which it is warned that another object is missing.
type lack struct {
	kind  config.Kind
	cause reason.Reason
}

// metBy has the kinds of object that could make each lack good.
var metBy = map[lack][]config.Kind{
	{config.KindPool, config.NotAdvertised}:                {config.KindL2Advertisement, config.KindBGPAdvertisement},
	{config.KindL2Advertisement, config.MissingReference}:  {config.KindPool},
	{config.KindBGPAdvertisement, config.MissingReference}: {config.KindPool, config.KindPeer, config.KindCommunity},
	{config.KindPeer, config.MissingReference}:             {config.KindBFDProfile},
	{config.KindPeer, config.MissingPassword}:              {config.KindSecret},
	{config.KindService, config.MissingReference}:          {config.KindPool},
	{config.KindService, config.NoEffect}:                  {config.KindPool},
}

func mayBeMetElsewhere(p config.Problem, elsewhere map[config.Kind]bool) bool {
	return p.Severity == config.Warning &&
		slices.ContainsFunc(metBy[lack{p.Object.Kind, p.Why.Reason}], func(k config.Kind) bool { return elsewhere[k] })
}

// lacksNamespace reports whether a problem is only the lack of a namespace, which whatever applies the object can set.
func lacksNamespace(p config.Problem) bool {
	return p.Why.Reason == config.OtherNamespace && p.Object.Namespace == ""
}

// add puts a file's documents into the group, less those that cannot be read until another tool has completed them.
func (r *repository) add(g *group, f *file, applied *overlay) {
	source := config.Source{Name: f.Name}
	for _, fault := range f.Faults {
		if cause := r.whyUnreadable(f, fault); cause != "" {
			r.unchecked.add(cause, f.Name, 0, f.Name)
			g.incomplete = true
		} else {
			source.Faults = append(source.Faults, fault)
		}
	}
	for _, n := range f.Documents {
		n = withNamespace(n, cmp.Or(r.targetNamespaceOf(f), applied.namespaces[f]))
		switch ref := config.RefOf(n); {
		case !r.concernsUs(n):
			if f.InDirectory && !config.IsObject(n) && !f.hasOurs {
				continue
			}
		case n.Get("sops", "mac") != nil:
			r.unchecked.add(Encrypted, f.Name, n.Line, f.Name)
			g.unchecked = append(g.unchecked, ref)
			continue
		default:
			r.addObject(g, f, n, applied)
		}
		source.Documents = append(source.Documents, n)
	}
	// An empty file that the user named is worth a warning. One that only looks empty now is not.
	wasEmpty := len(f.Documents)+len(f.Faults) == 0 && !f.InDirectory
	if len(source.Documents)+len(source.Faults) > 0 || wasEmpty {
		g.sources, g.documents[f.Name] = append(g.sources, source), source.Documents
	}
}

// addObject notes whether an object can be checked whole.
func (r *repository) addObject(g *group, f *file, n *document.Node, applied *overlay) {
	ref, u := config.RefOf(n), r.whatIsLeft(f, n, applied)
	if u == nil {
		g.checked = append(g.checked, ref)
		return
	}
	toRender := f.Name
	if u.cause == Patched {
		toRender = cmp.Or(applied.directory, f.directory)
	}
	r.unchecked.add(u.cause, f.Name, n.Line, toRender)
	g.unchecked, g.unfinished[objectIn{f.Name, ref}] = append(g.unchecked, ref), u
	if ref.Kind == config.KindPool && u.isPatchedIn("spec.addresses") {
		g.patchedPools[ref.Name] = true
	}
}

// withNamespace returns a copy of an object in another namespace, or the object itself if that is empty.
func withNamespace(n *document.Node, namespace string) *document.Node {
	if metadata := n.Get("metadata"); namespace != "" && metadata != nil && metadata.Type == document.Map {
		name := &document.Node{Type: document.String, Line: metadata.Line, Text: namespace}
		return n.With("metadata", metadata.With("namespace", name))
	}
	return n
}
