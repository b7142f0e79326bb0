package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// DefaultNamespace is MetalLB's, which users' files name.
const DefaultNamespace = "metallb-system"

// Input is what a cluster holds. Its order does not matter.
type Input struct {
	// Namespace is the install namespace. Objects from any other are reported and not used.
	Namespace string
	// AllocationOnly is true in an install without speakers. It counts as fairlead.io/announce: "false" on every pool.
	AllocationOnly bool
	// Objects are custom resources: those of the six configuration kinds, and AddressPools.
	Objects    []*document.Node
	ConfigMaps []ConfigMap
	// Passwords has the value of the key "password" of each Secret in the install namespace that has that key.
	Passwords map[string]Password
	Memory    Memory
}

// ConfigMap is a ConfigMap that may hold configuration, in today's format or the old one.
type ConfigMap struct { //nolint:revive // It is the name of the Kubernetes kind.
	Namespace, Name string
	// Labelled is true if it has the label fairlead.io/config.
	Labelled bool
	Data     map[string]string
}

// Result is what Load makes of an Input.
type Result struct {
	Config   *Config
	Problems []Problem
	// Statuses has one for each custom resource, and for each ConfigMap that is labelled or has a problem.
	Statuses     []Status
	MissingPools []MissingPool
	// ErrorNodes has the node selectors of the objects whose errors concern only some nodes.
	ErrorNodes map[Ref]Selectors
	// Memory goes into the Input of the next Load.
	Memory Memory

	// declared is behind a pointer so that printing a Result cannot show a password.
	declared *declared
}

// Errors returns the problems that keep some of the install's own configuration from being in force as written. A
// misplaced object is no part of that.
func (r Result) Errors() []Problem {
	misplaced := map[Ref]bool{}
	for _, status := range r.Statuses {
		misplaced[status.Object] = status.Misplaced
	}
	return slices.DeleteFunc(slices.Clone(r.Problems), func(p Problem) bool {
		return p.Severity != Error || p.File == "" && misplaced[p.Object]
	})
}

// Load validates each object on its own, and builds the Config from the valid ones. For an object that has been edited
// into an error, it uses the previous valid version.
func Load(in Input) Result {
	l := newLoader(in.Namespace, in.Memory)
	l.passwords, l.allocationOnly = in.Passwords, in.AllocationOnly
	for _, node := range in.Objects {
		l.addDocument(node, place{}, nil)
	}
	byName := func(a, b ConfigMap) int { return cmp.Compare(a.Name, b.Name) }
	for _, cm := range slices.SortedFunc(slices.Values(in.ConfigMaps), byName) {
		var values []configValue
		for _, key := range slices.Sorted(maps.Keys(cm.Data)) {
			values = append(values, configValue{key, cm.Data[key], place{file: cm.Name + "/" + key}})
		}
		l.addConfigMap(&object{Ref: Ref{KindConfigMap, cm.Namespace, cm.Name}}, cm.Labelled, values)
	}
	d := l.load()
	slices.SortStableFunc(l.objects, func(a, b *object) int { return a.compare(b.Ref) })
	d.statuses = l.statuses()
	return Result{Problems: l.problems(), MissingPools: l.missingPools(), ErrorNodes: l.errorNodes(d.peers),
		Memory: l.next, declared: d}.WithMemory(in.Memory)
}

// loader holds the state of one Load or Check.
type loader struct {
	namespace string
	// allocationOnly is Input's.
	allocationOnly bool
	// offline is true if the objects come from files, which may be only part of what a cluster holds.
	offline      bool
	passwords    map[string]Password
	memory, next Memory

	// objects has everything that can have a problem, and chosen the one object that counts for each kind and name.
	objects []*object
	chosen  map[objectKey]*object
	// unreadable names the ConfigMaps with a document whose kind and name cannot be read.
	unreadable map[string]bool
}

func newLoader(namespace string, memory Memory) *loader {
	return &loader{
		namespace:  namespace,
		memory:     memory,
		next:       Memory{versions: map[objectKey]version{}, carried: memory.carried},
		chosen:     map[objectKey]*object{},
		unreadable: map[string]bool{},
	}
}

func (l *loader) load() *declared {
	l.choose()
	aliases := l.loadCommunities()
	peers := l.loadPeers()
	pools := l.loadPools()
	l.loadL2Advertisements(pools)
	l.loadBGPAdvertisements(pools, aliases)
	shareAdvertisements(pools.values)
	dropAdvertisements(pools.values, l.allocationOnly)
	pools.warnOfOverlaps()
	pools.warnOfAnnouncing()

	d := &declared{pools: pools.values, peers: peers, judgedOn: map[string]Ref{}, allocationOnly: l.allocationOnly}
	for _, pool := range pools.all {
		d.judgedOn[pool.Name] = cmp.Or(pool.configMap, pool.object).Ref
	}
	return d
}

// ifMissing is the severity of a missing Secret or alias. In files it is only a warning, since the cluster may have it.
func (l *loader) ifMissing() Severity {
	if l.offline {
		return Warning
	}
	return Error
}

func (l *loader) problems() []Problem {
	var problems []Problem
	for _, o := range l.objects {
		problems = append(problems, o.problems...)
	}
	return problems
}

func (l *loader) statuses() []Status {
	held, stale := map[*object][]Problem{}, map[*object]bool{}
	for _, o := range l.objects {
		if o.configMap != nil {
			held[o.configMap] = append(held[o.configMap], o.problems...)
			stale[o.configMap] = stale[o.configMap] || o.stale
		}
	}
	var statuses []Status
	for _, o := range l.objects {
		if o.configMap != nil {
			continue
		}
		problems := slices.Concat(o.problems, held[o])
		v := Status{Object: o.Ref, Generation: o.generation, Misplaced: o.misplaced}
		v.Ready = !o.ignored && !Failed(problems)
		v.Warned = v.Ready && len(problems) > 0
		switch {
		case len(problems) == 0:
			v.Why = reason.Why{Reason: Valid, Detail: "in force as written"}
		case o.Kind == KindConfigMap:
			v.Why = summarize(problems, Problem.String)
		default:
			v.Why = summarize(problems, Problem.Message)
		}
		if o.stale && o.inForce || stale[o] {
			v.Why.Detail += " | until then, the previous valid version stays in force"
		}
		statuses = append(statuses, v)
	}
	return statuses
}

func (l *loader) missingPools() []MissingPool {
	var missing []MissingPool
	for _, o := range l.objects {
		isPool := o.Kind == KindPool || o.Kind == KindLegacyPool
		winner := l.chosen[objectKey{KindPool, o.Name}]
		switch {
		case len(o.problems) == 0:
		case isPool && (winner == nil || winner == o && !o.inForce):
			why := summarize(o.problems, Problem.Message)
			why.Detail = fmt.Sprintf("%s %s is not in force: %s", o.Kind, document.Quote(o.Name), why.Detail)
			missing = append(missing, MissingPool{o.Name, why})
		case slices.Contains(configKinds, o.Kind):
		case o.failed(), o.Kind == KindConfigMap && o.ignored:
			missing = append(missing, MissingPool{Why: summarize(o.problems, Problem.String)})
		}
	}
	return missing
}
