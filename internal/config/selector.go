package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/config/document"
)

var operators = []string{
	string(metav1.LabelSelectorOpIn), string(metav1.LabelSelectorOpNotIn),
	string(metav1.LabelSelectorOpExists), string(metav1.LabelSelectorOpDoesNotExist),
}

// selectors parses a list. One bad selector fails the whole object: a list that lost its only entry would match all.
func (o *object) selectors(field string, list []metav1.LabelSelector) Selectors {
	var all Selectors
	var texts []string
	for i, spec := range list {
		selector := o.selector(item(field, i), spec)
		all, texts = append(all, selector), append(texts, selector.String())
	}
	if !o.failed() {
		o.distinct(field, texts)
	}
	return all
}

func (o *object) selector(field string, spec metav1.LabelSelector) labels.Selector {
	for _, key := range slices.Sorted(maps.Keys(spec.MatchLabels)) {
		o.checkLabel(field+".matchLabels", key, spec.MatchLabels[key])
	}
	for i, e := range spec.MatchExpressions {
		at, operator := item(field+".matchExpressions", i), string(e.Operator)
		o.checkLabel(at, e.Key, e.Values...)
		switch takesValues := e.Operator == metav1.LabelSelectorOpIn || e.Operator == metav1.LabelSelectorOpNotIn; {
		case !slices.Contains(operators, operator):
			o.fail(at+".operator", InvalidSelector, "unknown operator "+document.Quote(operator),
				didYouMean(operator, operators, "use one of "+strings.Join(operators, ", ")))
		case takesValues && len(e.Values) == 0:
			o.fail(at, InvalidSelector, fmt.Sprintf("operator %q has no values", operator),
				"list some, or use Exists or DoesNotExist")
		case !takesValues && len(e.Values) > 0:
			o.fail(at+".values", InvalidSelector, fmt.Sprintf("operator %q takes no values", operator),
				"remove them, or use In or NotIn")
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(&spec)
	if err != nil {
		if !o.failed() {
			o.fail(field, InvalidSelector, document.Quote(err.Error()), "")
		}
		return labels.Nothing()
	}
	return selector
}

func (o *object) checkLabel(field, key string, values ...string) {
	const form = `at most 63 letters, digits, "-", "_" and ".", with a letter or a digit at each end`
	if len(validation.IsQualifiedName(key)) > 0 {
		o.fail(field, InvalidSelector, document.Quote(key)+" is not a label's key",
			"after any prefix such as example.com/, use "+form)
	}
	for _, value := range values {
		if len(validation.IsValidLabelValue(value)) > 0 {
			o.fail(field, InvalidSelector, document.Quote(value)+" is not a label's value", "use "+form)
		}
	}
}

// distinct returns a list without its repeats, and warns of them: one of the two was probably meant to differ.
func (o *object) distinct(field string, list []string) []string {
	var kept []string
	seen := make(map[string]bool, len(list))
	for i, text := range list {
		if seen[text] {
			o.warn(item(field, i), Duplicate, document.Quote(text)+" is listed twice", "remove one")
			continue
		}
		seen[text] = true
		kept = append(kept, text)
	}
	return kept
}

// alwaysOverlap reports whether two lists select some of the same objects, whatever labels those have. Overlaps that
// depend on the nodes' labels are left to the speakers.
func alwaysOverlap(a, b Selectors) bool {
	return intersect(a.texts(), b.texts())
}

// texts spells out the selectors. It returns none if they match everything.
func (s Selectors) texts() []string {
	var texts []string
	for _, selector := range s {
		if selector.Empty() {
			return nil
		}
		texts = append(texts, selector.String())
	}
	return texts
}

// intersect reports whether two lists have an entry in common, where an empty list stands for all.
func intersect(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || sets.New(a...).HasAny(b...)
}
