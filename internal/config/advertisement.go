package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

const (
	// maxCovered bounds the pairs of a pool and an advertisement that covers it. Each pair takes memory, and a thousand
	// of each with no selectors would make a million.
	maxCovered = 100_000
	// maxInterfaceName is the kernel's limit.
	maxInterfaceName = 15
)

// coverage says which pools an advertisement is for.
type coverage struct {
	names     []string
	selectors Selectors
}

func parseCoverage(o *object, spec v1beta1.Coverage) coverage {
	o.distinct("spec.ipAddressPools", spec.IPAddressPools)
	return coverage{spec.IPAddressPools, o.selectors("spec.ipAddressPoolSelectors", spec.IPAddressPoolSelectors)}
}

// cover returns the pools that an advertisement is for.
func (l *loader) cover(o *object, c coverage, pools *poolSet) []*Pool {
	var covered []*Pool
	named := map[string]bool{}
	for i, name := range c.names {
		pool, found := pools.byName[name]
		if !found {
			l.warnOfMissing(o, item("spec.ipAddressPools", i), KindPool, name, pools.names, "")
		} else if !named[name] {
			named[name], covered = true, append(covered, pool.value)
		}
	}
	if len(c.selectors) == 0 && len(c.names) == 0 {
		covered = pools.values
	} else if len(c.selectors) > 0 {
		matched := false
		for _, pool := range pools.all {
			matches := c.selectors.Matches(pool.labels)
			matched = matched || matches
			if matches && !named[pool.Name] {
				covered = append(covered, pool.value)
			}
		}
		if !matched {
			o.warn("spec.ipAddressPoolSelectors", MissingReference, "they match no pool",
				"label a pool to match, or change the selectors")
		}
	}
	if pools.covered+len(covered) > maxCovered {
		o.fail("", document.TooLarge,
			fmt.Sprintf("advertisements cover pools more than %d times in all, which is the limit", maxCovered),
			"name the pools that each is for")
		return nil
	}
	pools.covered += len(covered)
	return covered
}

// warnOfMissing reports a reference to an object that is not in force. It is no error: the object may be applied later.
func (l *loader) warnOfMissing(o *object, field string, kind Kind, name string, known []string, effect string) {
	if o.full(Warning) {
		return
	}
	named := fmt.Sprintf("%s %s", kind, document.Quote(name))
	if l.chosen[objectKey{kind, name}] != nil {
		o.warn(field, MissingReference, named+" is not in force"+effect, "fix its errors")
		return
	}
	o.warn(field, MissingReference, named+" "+l.absence()+effect, didYouMean(name, known, "create it"))
}

func (l *loader) absence() string {
	if l.offline {
		return "does not exist in these files"
	}
	return "does not exist"
}

type l2Advertisement struct {
	L2Advertisement
	coverage
}

func (l *loader) loadL2Advertisements(pools *poolSet) {
	for _, ad := range parseAll(l, KindL2Advertisement, parseL2Advertisement) {
		for _, pool := range l.cover(ad.object, ad.value.coverage, pools) {
			pool.L2 = append(pool.L2, ad.value.L2Advertisement)
		}
	}
}

func parseL2Advertisement(o *object, spec *v1beta1.L2AdvertisementSpec) l2Advertisement {
	ad := L2Advertisement{
		Name:             o.Name,
		NodeSelectors:    o.selectors("spec.nodeSelectors", spec.NodeSelectors),
		ServiceSelectors: o.selectors("spec.serviceSelectors", spec.ServiceSelectors),
		Interfaces:       o.distinct("spec.interfaces", spec.Interfaces),
	}
	for i, name := range spec.Interfaces {
		o.checkInterface(item("spec.interfaces", i), name)
	}
	for i, p := range spec.PreferredNodeSelectors {
		field := item("spec.preferredNodeSelectors", i)
		o.inRange(field+".weight", p.Weight, 1, 100)
		ad.Preferred = append(ad.Preferred, Preference{int(p.Weight), o.selector(field+".preference", p.Preference)})
	}
	return l2Advertisement{ad, parseCoverage(o, spec.Coverage)}
}

// checkInterface warns of a name that no interface can have. It is no error, because MetalLB takes any name.
func (o *object) checkInterface(field, name string) {
	odd := func(r rune) bool { return r <= ' ' || strings.ContainsRune(`/:,*^$?[]|"'`, r) }
	if name == "" || len(name) > maxInterfaceName || slices.ContainsFunc([]rune(name), odd) {
		o.warn(field, DoubtfulValue, document.Quote(name)+" does not look like an interface's name",
			"give one exact name, as ip link shows it; patterns match nothing")
	}
}
