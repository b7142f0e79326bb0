package config

import (
	"fmt"
	"math"
	"slices"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
)

const (
	hostBitsV4 = 32
	hostBitsV6 = 128
	// maxCompared is how many advertisements of a pool each later one is compared with. Speakers resolve any conflict
	// that this misses, so it bounds only the warnings.
	maxCompared = 50
)

type bgpAdvertisement struct {
	BGPAdvertisement
	coverage
}

// SendsTo reports whether an advertisement is for the peer of this name.
func (ad BGPAdvertisement) SendsTo(peer string) bool {
	return len(ad.Peers) == 0 || slices.Contains(ad.Peers, peer)
}

func (l *loader) loadBGPAdvertisements(pools *poolSet, aliases aliasSet) {
	peers := l.inForce(KindPeer)
	shapes := map[*Pool]poolShape{}
	for _, pool := range pools.all {
		shapes[pool.value] = shapeOf(pool.value)
	}
	objects := map[string]*object{}
	parse := func(o *object, spec *v1beta1.BGPAdvertisementSpec) bgpAdvertisement {
		ad := parseBGPAdvertisement(o, spec)
		l.resolveCommunities(o, spec.Communities, aliases, &ad.BGPAdvertisement)
		return ad
	}
	for _, ad := range parseAll(l, KindBGPAdvertisement, parse) {
		objects[ad.Name] = ad.object
		l.checkPeers(ad.object, ad.value.Peers, peers)
		compared := map[string]bool{}
		for _, pool := range l.cover(ad.object, ad.value.coverage, pools) {
			fitted := fitAggregation(ad.object, ad.value.BGPAdvertisement, pool.Name, shapes[pool])
			for _, other := range pool.BGP[:min(len(pool.BGP), maxCompared)] {
				if fitted.LocalPref == other.LocalPref || compared[other.Name] ||
					!sameRoutes(fitted, other, shapes[pool]) {
					continue
				}
				if compared[other.Name] = true; sameSessions(fitted, other) {
					warnOfLocalPref(ad.object, fitted, other, pool.Name)
					warnOfLocalPref(objects[other.Name], other, fitted, pool.Name)
				}
			}
			pool.BGP = append(pool.BGP, fitted)
		}
	}
}

// inForce returns the sorted names of the objects of a kind that are in force.
func (l *loader) inForce(kind Kind) []string {
	var names []string
	for key, o := range l.chosen {
		if key.kind == kind && o.inForce {
			names = append(names, key.name)
		}
	}
	slices.Sort(names)
	return names
}

func parseBGPAdvertisement(o *object, spec *v1beta1.BGPAdvertisementSpec) bgpAdvertisement {
	length := func(field string, value *int64, least, host int64) int {
		if value == nil {
			return int(host)
		}
		if o.inRange(field, *value, least, host) && *value != host && len(spec.ServiceSelectors) > 0 {
			o.fail(field, InvalidAggregation,
				fmt.Sprintf("%d would also draw traffic for Services that serviceSelectors leaves out", *value),
				fmt.Sprintf("use %d, or remove serviceSelectors", host))
		}
		return int(*value)
	}
	o.inRange("spec.localPref", spec.LocalPref, 0, math.MaxUint32)
	o.distinct("spec.communities", spec.Communities)
	return bgpAdvertisement{BGPAdvertisement{
		Name:                o.Name,
		NodeSelectors:       o.selectors("spec.nodeSelectors", spec.NodeSelectors),
		ServiceSelectors:    o.selectors("spec.serviceSelectors", spec.ServiceSelectors),
		AggregationLength:   length("spec.aggregationLength", spec.AggregationLength, 1, hostBitsV4),
		AggregationLengthV6: length("spec.aggregationLengthV6", spec.AggregationLengthV6, 0, hostBitsV6),
		LocalPref:           uint32(spec.LocalPref),
		Peers:               o.distinct("spec.peers", spec.Peers),
	}, parseCoverage(o, spec.Coverage)}
}

func (l *loader) checkPeers(o *object, named, peers []string) {
	if len(named) == 0 && len(peers) == 0 {
		o.warn("", MissingReference, "no BGPPeer is in force, so no router hears of it", "create or fix one")
	}
	for i, name := range named {
		if _, found := slices.BinarySearch(peers, name); !found {
			l.warnOfMissing(o, item("spec.peers", i), KindPeer, name, peers, "")
		}
	}
}

func sameRoutes(a, b BGPAdvertisement, shape poolShape) bool {
	return shape.v4 >= 0 && a.AggregationLength == b.AggregationLength ||
		shape.v6 >= 0 && a.AggregationLengthV6 == b.AggregationLengthV6
}

func sameSessions(a, b BGPAdvertisement) bool {
	return intersect(a.Peers, b.Peers) && alwaysOverlap(a.NodeSelectors, b.NodeSelectors) &&
		alwaysOverlap(a.ServiceSelectors, b.ServiceSelectors)
}

func warnOfLocalPref(o *object, ad, other BGPAdvertisement, pool string) {
	o.warn("spec.localPref", LocalPrefConflict,
		fmt.Sprintf("localPref %d conflicts with %d of BGPAdvertisement %q, which sends the same routes of pool %q "+
			"to the same peers", ad.LocalPref, other.LocalPref, other.Name, pool),
		"make them equal, or give the two different peers or nodes")
}
