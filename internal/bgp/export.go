package bgp

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
)

// exporter copies a table's changes into a session.
type exporter struct {
	table   *table
	session *gobgp.Session

	hops nextHops
	// sent mirrors the session's table, of which sent4 routes are IPv4.
	sent  map[netip.Prefix]gobgp.Attributes
	sent4 int
	// refused says, for each route that the session would not take, why. An earlier form of it stays in force.
	refused map[netip.Prefix]error
}

// reset gives the session a new identity, which empties it.
func (e *exporter) reset(identity gobgp.Identity) error {
	e.sent, e.sent4, e.hops = map[netip.Prefix]gobgp.Attributes{}, 0, nextHops{}
	e.refused = map[netip.Prefix]error{}
	return e.session.Reset(identity)
}

// flush sends what differs and nothing else, so loading an unchanged advertisement again costs the router nothing.
func (e *exporter) flush(ctx context.Context, hops nextHops) {
	if hops != e.hops {
		e.hops = hops
		e.table.touchAll()
	}
	for prefix := range e.table.drain() {
		if ctx.Err() != nil {
			break
		}
		delete(e.refused, prefix)
		if err := e.sync(prefix); err != nil {
			e.refused[prefix] = err
		}
	}
}

// trouble explains the first of the routes that were refused, if any were.
func (e *exporter) trouble() string {
	if len(e.refused) == 0 {
		return ""
	}
	return e.refused[slices.MinFunc(slices.Collect(maps.Keys(e.refused)), netip.Prefix.Compare)].Error()
}

func (e *exporter) sync(prefix netip.Prefix) error {
	want, claimed := e.table.route(prefix)
	want.NextHop = e.hops.of(prefix)
	have, sent := e.sent[prefix]
	switch wanted := claimed && want.NextHop.IsValid(); {
	case wanted && sent && want.Equal(have), !wanted && !sent:
		return nil
	case wanted:
		if err := e.session.Announce(prefix, want); err != nil {
			return err
		}
		e.sent[prefix] = want
		if !sent && prefix.Addr().Is4() {
			e.sent4++
		}
		return nil
	}
	delete(e.sent, prefix)
	if prefix.Addr().Is4() {
		e.sent4--
	}
	return e.session.Withdraw(prefix, have)
}

// count returns the number of routes of these families in the session's table.
func (e *exporter) count(families gobgp.Families) int {
	n := 0
	if families.IPv4 {
		n += e.sent4
	}
	if families.IPv6 {
		n += len(e.sent) - e.sent4
	}
	return n
}
