package bgp

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/reason"
)

// exporter turns a table's changes into routes for one established session.
type exporter struct {
	router session.Capabilities
	hops   nextHops
	// rejected says why, for each route that cannot be sent. The route's earlier attributes stay in force.
	rejected map[netip.Prefix]error
}

// changes returns the routes that may have changed: at first, and with new next hops, all of them.
func (e *exporter) changes(from *table, hops nextHops) (routes []session.Route) {
	if hops != e.hops {
		e.hops, e.rejected = hops, map[netip.Prefix]error{}
		from.markAllDirty()
	}
	for prefix := range from.takeDirty() {
		route := session.Route{Prefix: prefix}
		if attributes, found := from.route(prefix); found && hops.of(prefix).IsValid() {
			route.Attributes = attributes
			route.NextHop = hops.of(prefix)
		}
		delete(e.rejected, prefix)
		if err := route.Check(); err != nil {
			e.rejected[prefix] = err
		} else {
			routes = append(routes, route)
		}
	}
	return routes
}

// firstRejection explains why the lowest of the rejected prefixes was rejected, if there is one.
func (e *exporter) firstRejection() []reason.Why {
	if len(e.rejected) == 0 {
		return nil
	}
	err := e.rejected[slices.MinFunc(slices.Collect(maps.Keys(e.rejected)), netip.Prefix.Compare)]
	return []reason.Why{
		{Reason: v1alpha1.PeerDegraded, Detail: err.Error(), Fix: "take some out of its BGPAdvertisements"},
	}
}
