package bgp

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
)

// exporter copies a table's changes into the engine.
type exporter struct {
	table  *table
	engine engine

	hops nextHops
	// sent mirrors the engine's table, of which sent4 routes are IPv4.
	sent  map[netip.Prefix]gobgp.Attributes
	sent4 int
	// rejected says why, for each route that the engine would not take. The route's earlier attributes stay in force.
	rejected map[netip.Prefix]error
}

// reset gives the engine a new identity, which empties its table.
func (e *exporter) reset(identity gobgp.Identity) error {
	e.sent, e.sent4, e.hops = map[netip.Prefix]gobgp.Attributes{}, 0, nextHops{}
	e.rejected = map[netip.Prefix]error{}
	return e.engine.Reset(identity)
}

// flush sends what differs and nothing else, so loading an unchanged advertisement again costs the router nothing.
func (e *exporter) flush(ctx context.Context, hops nextHops) {
	if hops != e.hops {
		e.hops = hops
		e.table.markAllDirty()
	}
	for prefix := range e.table.takeDirty() {
		if ctx.Err() != nil {
			break
		}
		delete(e.rejected, prefix)
		if err := e.sync(prefix); err != nil {
			e.rejected[prefix] = err
		}
	}
}

// firstRejection explains why the lowest of the rejected prefixes was rejected, if there is one.
func (e *exporter) firstRejection() string {
	if len(e.rejected) == 0 {
		return ""
	}
	return e.rejected[slices.MinFunc(slices.Collect(maps.Keys(e.rejected)), netip.Prefix.Compare)].Error()
}

// sync announces or withdraws one prefix, if the engine's route differs from the table's.
func (e *exporter) sync(prefix netip.Prefix) error {
	want, found := e.table.route(prefix)
	want.NextHop = e.hops.of(prefix)
	have, sent := e.sent[prefix]
	switch wanted := found && want.NextHop.IsValid(); {
	case wanted && sent && want.Equal(have), !wanted && !sent:
		return nil
	case wanted:
		if err := e.engine.Announce(prefix, want); err != nil {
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
	return e.engine.Withdraw(prefix, have)
}

// count returns the number of routes of these families in the engine's table.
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
