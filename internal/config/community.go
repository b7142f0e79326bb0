package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

const communityForms = "write A:B with numbers up to 65535, or large:A:B:C with numbers up to 4294967295"

// wellKnown has the second halves of the communities in IANA's registry that make sense on a route that starts here.
// The first half of each is 65535.
var wellKnown = map[string]uint32{
	"graceful-shutdown":   0,
	"accept-own":          1,
	"llgr-stale":          6,
	"no-llgr":             7,
	"blackhole":           666,
	"no-export":           65281,
	"no-advertise":        65282,
	"no-export-subconfed": 65283,
	"local-as":            65283,
	"no-peer":             65284,
	"nopeer":              65284,
}

// community is a standard community, whose halves are the first two parts, or a large one.
type community struct {
	large bool
	parts [3]uint32
}

func (c community) String() string {
	if c.large {
		return fmt.Sprintf("large:%d:%d:%d", c.parts[0], c.parts[1], c.parts[2])
	}
	return fmt.Sprintf("%d:%d", c.parts[0], c.parts[1])
}

func parseCommunity(text string) (community, *mistake) {
	text = strings.ToLower(tidy(text))
	if low, known := wellKnown[strings.ReplaceAll(text, "_", "-")]; known {
		return community{parts: [3]uint32{65535, low}}, nil
	}
	var c community
	text, c.large = strings.CutPrefix(text, "large:")
	count, bits := 2, 16
	if c.large {
		count, bits = 3, 32
	}
	fields := strings.Split(text, ":")
	if len(fields) != count {
		return c, &mistake{"is not a community", communityForms}
	}
	for i, field := range fields {
		number, err := strconv.ParseUint(strings.TrimSpace(field), 10, bits)
		if err != nil {
			return c, &mistake{"has the part " + document.Quote(field), communityForms}
		}
		c.parts[i] = uint32(number)
	}
	return c, nil
}

// alias is one entry of a Community.
type alias struct {
	name  string
	value community
	owner *object
	field string
	// conflicting is true if another entry gives the name another value. Then neither is used: a route with the wrong
	// community may travel further than it should.
	conflicting bool
}

type aliasSet struct {
	byName map[string]*alias
	// names has the well-known names too.
	names []string
}

func (l *loader) loadCommunities() aliasSet {
	byName := map[string]*alias{}
	for _, c := range parseAll(l, KindCommunity, parseAliases) {
		for _, a := range c.value {
			a.owner = c.object
			switch first := byName[a.name]; {
			case first == nil:
				byName[a.name] = a
			case first.value == a.value:
				c.warn(a.field, Duplicate, fmt.Sprintf("alias %s is also in Community %q", document.Quote(a.name),
					first.owner.Name), "remove one")
			default:
				first.conflicting = true
				a.reportConflict(first)
				first.reportConflict(a)
			}
		}
	}
	return aliasSet{byName, slices.Concat(slices.Sorted(maps.Keys(byName)), slices.Sorted(maps.Keys(wellKnown)))}
}

func (a *alias) reportConflict(other *alias) {
	a.owner.fail(a.field, Duplicate, fmt.Sprintf("alias %s is %s here, and %s in Community %q", document.Quote(a.name),
		a.value, other.value, other.owner.Name),
		"rename or remove one")
}

func parseAliases(o *object, spec *v1beta1.CommunitySpec) []*alias {
	var aliases []*alias
	for i, entry := range spec.Communities {
		field := item("spec.communities", i)
		value, invalid := parseCommunity(entry.Value)
		if invalid != nil {
			o.report(Error, field+".value", *invalid.why(InvalidValue, entry.Value))
		}
		if entry.Name == "" {
			o.warn(field, NoEffect, "the entry has no name, so nothing can use it", "add one")
			continue
		}
		aliases = append(aliases, &alias{name: entry.Name, value: value, field: field})
	}
	return aliases
}

// resolveCommunities fills in an advertisement's communities. It rewrites the list with their values, so that the
// remembered version outlives a Community. An alias that cannot be resolved fails the advertisement: a route sent
// without its no-export would leak.
func (l *loader) resolveCommunities(o *object, list []string, aliases aliasSet, ad *BGPAdvertisement) {
	for i, text := range list {
		field := item("spec.communities", i)
		value, invalid := parseCommunity(text)
		switch a := aliases.byName[text]; {
		case a != nil && a.conflicting:
			o.fail(field, Duplicate, "alias "+document.Quote(text)+" has more than one value",
				fmt.Sprintf("fix Community %q", a.owner.Name))
			continue
		case a != nil:
			value = a.value
		case invalid == nil:
		case strings.Contains(text, ":") || strings.Trim(text, "0123456789 ") == "":
			o.report(Error, field, *invalid.why(InvalidValue, text))
			continue
		case o.full(l.ifMissing()):
			continue
		default:
			o.report(l.ifMissing(), field, reason.Why{
				Reason: MissingReference,
				Detail: "alias " + document.Quote(text) + " " + l.absence() +
					", and no route is sent without its communities",
				Fix: didYouMean(text, aliases.names, "define it in a Community, or write its value"),
			})
			continue
		}
		list[i] = value.String()
		if value.large {
			ad.LargeCommunities = append(ad.LargeCommunities, value.parts)
		} else {
			ad.Communities = append(ad.Communities, value.parts[0]<<16|value.parts[1])
		}
	}
	slices.Sort(ad.Communities)
	slices.SortFunc(ad.LargeCommunities, func(a, b [3]uint32) int { return slices.Compare(a[:], b[:]) })
	ad.Communities, ad.LargeCommunities = slices.Compact(ad.Communities), slices.Compact(ad.LargeCommunities)
}
