// Package gitops checks a whole repository of manifests. It works out which files are applied together, and sets aside
// what only Helm, kustomize, Flux or SOPS can complete, so that none of that is reported as a mistake. It renders
// nothing, and is pure.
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
	// checked are the objects in sources, and unchecked those that were set aside.
	checked, unchecked []config.Ref
	// incomplete is true if the group includes local files that were not given.
	incomplete bool
}

// Check checks each of the configurations in some files, with the rules of config.Check.
func Check(namespace string, files []config.File) Report {
	repo := readRepository(files)
	groups := repo.groups()

	var report Report
	reported := map[config.Problem]bool{}
	directories := map[string]bool{}
	for _, g := range groups {
		checked := config.CheckSources(namespace, g.sources)
		report.Objects += checked.Objects
		for _, pool := range checked.Config.Pools {
			report.Pools, directories[g.directory] = append(report.Pools, Pool{pool, g.directory}), true
		}
		elsewhere := kindsElsewhere(g, groups)
		for _, p := range checked.Problems {
			// A base that several overlays include has its problems once.
			if !reported[p] && !mayBeMetElsewhere(p, elsewhere) && !repo.getsNamespace(p, namespace) {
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
	report.Unchecked = repo.unchecked.summary()
	return report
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

// getsNamespace reports whether a problem is only the lack of a namespace that Flux or Argo CD may fill in.
func (r *repository) getsNamespace(p config.Problem, namespace string) bool {
	return p.Why.Reason == config.OtherNamespace && p.Object.Namespace == "" && r.targetNamespaces[namespace]
}

// add puts a file's documents into the group, less those that another tool has yet to complete.
func (r *repository) add(g *group, f *file, applied *overlay) {
	source := config.Source{Name: f.Name, Faults: f.Faults}
	if cause := r.whyUnreadable(f); cause != "" {
		r.unchecked.add(cause, f.Name, 0, f.Name)
		g.incomplete, source.Faults = true, nil
	}
	for _, n := range f.Documents {
		n = withNamespace(n, applied.namespaces[f])
		ref := config.RefOf(n)
		switch cause := r.whyUnchecked(f, n, applied); {
		case !r.concernsUs(n):
			if f.InDirectory && !config.IsObject(n) && !f.hasOurs {
				continue
			}
		case cause == Patched:
			r.unchecked.add(cause, f.Name, n.Line, cmp.Or(applied.directory, f.directory))
			g.unchecked = append(g.unchecked, ref)
			continue
		case cause != "":
			r.unchecked.add(cause, f.Name, n.Line, f.Name)
			g.unchecked = append(g.unchecked, ref)
			continue
		default:
			g.checked = append(g.checked, ref)
		}
		source.Documents = append(source.Documents, n)
	}
	// An empty file that the user named is worth a warning. One that only looks empty now is not.
	wasEmpty := len(f.Documents)+len(f.Faults) == 0 && !f.InDirectory
	if len(source.Documents)+len(source.Faults) > 0 || wasEmpty {
		g.sources = append(g.sources, source)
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
