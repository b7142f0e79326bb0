// Package reason holds the one value in which every decision explains itself, so that a condition, an Event, a log
// line and the CLI never word the same cause differently.
package reason

import "strings"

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

// FromMessage is the inverse of Message, for what a speaker reports: a Speaker object has only that one text.
func FromMessage(cause Reason, message string) Why {
	detail, fix, _ := strings.Cut(message, "; ")
	return Why{cause, detail, fix}
}
