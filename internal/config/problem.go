package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// The reasons of problems and verdicts, besides those of package document.
const (
	Valid              reason.Reason = "Valid"
	InvalidAddress     reason.Reason = "InvalidAddress"
	DoubtfulAddress    reason.Reason = "DoubtfulAddress"
	InvalidValue       reason.Reason = "InvalidValue"
	DoubtfulValue      reason.Reason = "DoubtfulValue"
	InvalidSelector    reason.Reason = "InvalidSelector"
	UnknownKind        reason.Reason = "UnknownKind"
	Overlap            reason.Reason = "Overlap"
	NotAdvertised      reason.Reason = "NotAdvertised"
	MissingReference   reason.Reason = "MissingReference"
	MissingPassword    reason.Reason = "MissingPassword"
	InvalidAggregation reason.Reason = "InvalidAggregation"
	LocalPrefConflict  reason.Reason = "LocalPrefConflict"
	Duplicate          reason.Reason = "Duplicate"
	NoEffect           reason.Reason = "NoEffect"
	OtherNamespace     reason.Reason = "OtherNamespace"
	LegacyFormat       reason.Reason = "LegacyFormat"
	InvalidRequest     reason.Reason = "InvalidRequest"
	IgnoredAnnotation  reason.Reason = "IgnoredAnnotation"
)

// Kind is the kind of a Kubernetes object.
type Kind string

// The kinds that this package reads.
const (
	KindPool             Kind = "IPAddressPool"
	KindL2Advertisement  Kind = "L2Advertisement"
	KindBGPAdvertisement Kind = "BGPAdvertisement"
	KindPeer             Kind = "BGPPeer"
	KindBFDProfile       Kind = "BFDProfile"
	KindCommunity        Kind = "Community"
	KindLegacyPool       Kind = "AddressPool"
	KindConfigMap        Kind = "ConfigMap"
	KindSecret           Kind = "Secret"
	kindOperator         Kind = "MetalLB"
	KindService          Kind = "Service"
)

// Ref names an object.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

// String is as in IPAddressPool/lan, and empty for the zero Ref.
func (r Ref) String() string {
	if r.Kind == "" {
		return ""
	}
	return asName(string(r.Kind)) + "/" + asName(r.Name)
}

// nameLike allows a namespace before the name.
var nameLike = regexp.MustCompile(`^([\w-]{1,63}/)?[\w.-]{0,253}$`)

// asName quotes and shortens what a file gives as a name, unless it looks like one.
func asName(text string) string {
	if nameLike.MatchString(text) {
		return text
	}
	return document.Quote(text)
}

func (r Ref) compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Name, other.Name),
		cmp.Compare(r.Namespace, other.Namespace))
}

// printable quotes a file's name only if it could disturb a terminal or a log.
func printable(name string) string {
	if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
		return quoted
	}
	return name
}

// Severity says whether a problem keeps an object from being used.
type Severity string

// An object with an Error is not in force as written. One with only a Warning is.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Problem is one thing that is wrong, or looks wrong.
type Problem struct {
	Severity Severity
	// Object is the zero Ref for a part of a file that is not an object.
	Object Ref
	// Field is a path such as spec.addresses[0], or empty.
	Field string
	Why   reason.Why
	// File names a file, or a ConfigMap and its key. It is empty for a custom resource.
	File string
	// Line is 0 if there is none to give.
	Line int
}

// Message says what is wrong in which field, and what would fix it.
func (p Problem) Message() string { return joinParts(p.Field, p.Why.Message()) }

// Place is as in pools.yaml:12, or empty.
func (p Problem) Place() string {
	if p.File == "" || p.Line == 0 {
		return printable(p.File)
	}
	return printable(p.File) + ":" + strconv.Itoa(p.Line)
}

// Located is the problem's Why with its place and field, for where the object is named beside it.
func (p Problem) Located() reason.Why {
	why := p.Why
	why.Detail = joinParts(p.Place(), p.Field, why.Detail)
	return why
}

// String is the whole problem but its severity, on one line.
func (p Problem) String() string { return joinParts(p.Place(), p.Object.String(), p.Message()) }

// Diagnostic is the whole problem on one line, in the form that editors can jump from.
func (p Problem) Diagnostic() string {
	return joinParts(p.Place(), string(p.Severity), p.Object.String(), p.Message())
}

// ByPlace orders problems by file and line.
func ByPlace(a, b Problem) int {
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
}

// Failed reports whether any of the problems is an error.
func Failed(problems []Problem) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return p.Severity == Error })
}

func joinParts(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}

// Status sums up the problems of a custom resource or a ConfigMap, for its Ready condition or its Event.
type Status struct {
	Object     Ref
	Generation int64
	// Misplaced is true if it is in another namespace than the install's.
	Misplaced bool
	// Ready is true if the object is in force as written.
	Ready bool
	// Warned is true if it is ready, but Why holds warnings.
	Warned bool
	Why    reason.Why
}

// MissingPool is a pool that somebody wrote but that is not in force, which may be why a Service has no address.
type MissingPool struct {
	// Name is empty if it cannot be told, as for a ConfigMap that cannot be read.
	Name string
	// Why names the object too.
	Why reason.Why
}

// maxListed is how many problems or names one message spells out.
const maxListed = 5

// summarize joins problems into one Why, errors first. There must be at least one.
func summarize(problems []Problem, word func(Problem) string) reason.Why {
	problems = slices.Clone(problems)
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Severity, b.Severity) })
	var sentences []string
	for _, p := range problems[:min(len(problems), maxListed)] {
		sentences = append(sentences, word(p))
	}
	if len(problems) > maxListed {
		sentences = append(sentences, "fairlead validate lists the rest")
	}
	return reason.Why{Reason: problems[0].Why.Reason, Detail: strings.Join(sentences, " | ")}
}

// didYouMean puts a likely spelling, if there is one, before a fix.
func didYouMean(word string, candidates []string, fix string) string {
	// Hundreds of names are generated ones: many are alike, and comparing each with each would take long.
	if len(candidates) > 200 {
		return fix
	}
	if near := document.Closest(word, candidates); near != "" {
		return fmt.Sprintf("did you mean %q? If not, %s", near, fix)
	}
	return fix
}
