package config

import (
	"fmt"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// maxProblems, of each severity for each object, keeps a list of thousands of bad entries from burying the rest.
const maxProblems = 20

// place says where a text came from.
type place struct {
	file string
	// before is the number of the file's lines before the text.
	before int
	// folded is true if the text is a quoted string in the file, so that its own lines mean nothing there.
	folded bool
}

func (p place) line(inText int) int {
	if p.folded || inText == 0 {
		return p.before
	}
	return p.before + inText
}

// object is one document on its way through loading.
type object struct {
	Ref
	// node is nil for an object that is known only from memory.
	node       *document.Node
	place      place
	generation int64
	// configMap is the ConfigMap that the document is in, if any.
	configMap *object

	// labels and annotations are those of the version in force.
	labels, annotations map[string]string

	problems []Problem
	counts   map[Severity]int
	// ignored is true if the object is not to be used, whatever it says: it is in another namespace or in the old
	// format, or another of its name wins.
	ignored bool
	// misplaced is true if it is in another namespace.
	misplaced bool
	// inForce is true if some version of the object is used, and stale if that is the previous valid one.
	inForce, stale bool
}

func (o *object) report(severity Severity, field string, why reason.Why) {
	if !o.full(severity) {
		o.record(Problem{Severity: severity, Field: field, Why: why, File: o.place.file,
			Line: o.place.line(o.node.LineOf(field))})
	}
}

func (o *object) record(p Problem) {
	if o.full(p.Severity) {
		return
	}
	if o.counts == nil {
		o.counts = map[Severity]int{}
	}
	o.counts[p.Severity]++
	if o.full(p.Severity) {
		p.Field, p.Why.Fix = "", ""
		p.Why.Detail = fmt.Sprintf("there are more %ss than these %d", p.Severity, maxProblems)
	}
	p.Object = o.Ref
	o.problems = append(o.problems, p)
}

func (o *object) full(severity Severity) bool { return o.counts[severity] > maxProblems }

func (o *object) failed() bool { return o.counts[Error] > 0 }

func (o *object) fail(field string, cause reason.Reason, detail, fix string) {
	o.report(Error, field, reason.Why{Reason: cause, Detail: detail, Fix: fix})
}

func (o *object) warn(field string, cause reason.Reason, detail, fix string) {
	o.report(Warning, field, reason.Why{Reason: cause, Detail: detail, Fix: fix})
}

func (o *object) fault(at place, f document.Fault) {
	o.record(Problem{Severity: Error, Field: f.Path, Why: f.Why, File: at.file, Line: at.line(f.Line)})
}

// inRange reports whether a number is within its bounds, and fails the object if not.
func (o *object) inRange(field string, value, least, most int64) bool {
	ok := least <= value && value <= most
	if !ok {
		o.fail(field, InvalidValue, fmt.Sprintf("%d is out of range", value),
			fmt.Sprintf("use a number from %d to %d", least, most))
	}
	return ok
}

// source names the ConfigMap that the object is in, and is empty for a custom resource.
func (o *object) source() string {
	if o.configMap == nil {
		return ""
	}
	return o.configMap.Name
}

func item(field string, index int) string { return fmt.Sprintf("%s[%d]", field, index) }
