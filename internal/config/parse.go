package config

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config/document"
)

// parsed is an object with the parsed value of its version in force.
type parsed[Value any] struct {
	*object
	value Value
}

// parseAll parses the objects of a kind, and returns those in force, by name. An invalid object takes the value of its
// previous valid version, if it has one. A valid object's spec is remembered as parse leaves it.
func parseAll[Spec, Value any](l *loader, kind Kind, parse func(*object, *Spec) Value) []parsed[Value] {
	var all []parsed[Value]
	for _, o := range l.objects {
		if o.Kind != kind || o.ignored && !l.offline {
			continue
		}
		key := objectKey{kind, o.Name}
		var value Value
		spec, good := decode[Spec](l, o)
		if good {
			value = parse(o, &spec)
			good = !o.failed()
		}
		if o.ignored {
			continue
		}
		f := l.memory.versions[key]
		if good {
			f = newVersion(o, spec)
		} else if value, o.stale = parsePrevious(o, f, parse); !o.stale {
			continue
		}
		f.Source, o.inForce = o.source(), true
		l.next.versions[key] = f
		all = append(all, parsed[Value]{o, value})
	}
	slices.SortFunc(all, func(a, b parsed[Value]) int { return a.compare(b.Ref) })
	return all
}

func decode[Spec any](l *loader, o *object) (spec Spec, good bool) {
	if o.node == nil {
		return spec, false
	}
	var e document.Object[Spec]
	stored := !l.offline && o.configMap == nil
	good = true
	for _, f := range document.Decode(o.node, &e) {
		// The API server keeps only the fields of the installed CRD. If that is newer than we are, it may fill in
		// defaults for fields that we do not know. Those that are false, zero or empty are harmless.
		if !stored || !f.Blank {
			o.fault(o.place, f)
			good = false
		}
	}
	o.labels, o.annotations = e.Metadata.Labels, e.Metadata.Annotations
	if stored {
		warnOfDropped[Spec](o)
	}
	return e.Spec, good
}

// warnOfDropped finds misspelt fields that the API server dropped in silence because the client was lenient.
func warnOfDropped[Spec any](o *object) {
	applied, _ := document.Parse(o.annotations[document.LastApplied])
	for _, n := range applied {
		for _, f := range document.Decode(n, new(document.Object[Spec])) {
			if f.Why.Reason == document.UnknownField {
				o.warn(f.Path, f.Why.Reason, "the last kubectl apply had the "+f.Why.Detail+", which has no effect",
					f.Why.Fix)
			}
		}
	}
}

func newVersion[Spec any](o *object, spec Spec) version {
	f := version{Kind: o.Kind, Name: o.Name}
	f.Spec, _ = json.Marshal(spec) // Specs hold only strings, numbers and booleans.
	if o.Kind == KindPool {
		f.Labels, f.Annotations = o.labels, maps.Clone(o.annotations)
		maps.DeleteFunc(f.Annotations, func(key, _ string) bool { return !slices.Contains(poolAnnotations, key) })
	}
	if password := Password(o.node.Get("spec", "password").String()); password != "" {
		f.Signed, f.password = true, &password
	}
	return f
}

// parsePrevious parses and validates a remembered version again: another release may have stored it, or a user edited
// it.
func parsePrevious[Spec, Value any](o *object, f version, parse func(*object, *Spec) Value) (value Value, ok bool) {
	var spec Spec
	if json.Unmarshal(f.Spec, &spec) != nil {
		return value, false
	}
	o.labels, o.annotations = f.Labels, f.Annotations
	past := &object{Ref: o.Ref, labels: f.Labels, annotations: f.Annotations}
	value = parse(past, &spec)
	return value, !past.failed()
}
