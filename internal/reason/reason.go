// Package reason holds the one value in which every decision explains itself, so that a condition, an Event, a log
// line and the CLI never word the same cause differently.
package reason

import (
	"fmt"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// Reason is a stable, CamelCase name for a cause. Conditions and Events carry it, so scripts may match on it. Each
// package declares the reasons for its own decisions.
type Reason string

// Why explains a decision.
type Why struct {
	Reason Reason
	Detail string // what is so, with the names and values: pool "lan" has 9 free addresses, but autoAssign is false
	Fix    string // what would fix it, if anything: annotate the Service with metallb.io/address-pool: lan
}

// Message is the text for a condition, an Event or a log line.
func (w Why) Message() string {
	if w.Fix == "" {
		return w.Detail
	}
	return w.Detail + "; " + w.Fix
}

// Note is the form in which a Speaker object holds it.
func (w Why) Note() v1alpha1.Note {
	return v1alpha1.Note{Reason: string(w.Reason), Message: w.Detail, Fix: w.Fix}
}

// FromNote is the inverse of Note.
func FromNote(n v1alpha1.Note) Why { return Why{Reason(n.Reason), n.Message, n.Fix} }

// List names at most some of many things, and counts the rest: "a, b and 3 more".
func List(things []string, most int) string {
	if len(things) <= most {
		return strings.Join(things, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(things[:most], ", "), len(things)-most)
}
