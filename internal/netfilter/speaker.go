package netfilter

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Table is a speaker's Rules.
type Table struct {
	*Rules
	searches []*search
	ping     *ping
	closed   *closedPorts
}

// Open installs those of a speaker's tables that the kernel takes, and says once why it refuses each of the others.
func Open(log *slog.Logger, class string) *Table { return open(New(log, class)) }

func open(r *Rules) *Table {
	t := &Table{Rules: r, ping: newPing(r), closed: newClosedPorts(r)}
	for _, h := range headers() {
		t.searches = append(t.searches, newSearch(r, h))
	}
	r.sync(context.Background())
	return t
}

// SetAnnounced has an address answer ping, and refuse every port but these.
func (t *Table) SetAnnounced(addr netip.Addr, ports []view.Port) {
	t.ping.answer(addr)
	t.closed.allBut(addr, ports)
}

// RemoveAnnounced undoes SetAnnounced.
func (t *Table) RemoveAnnounced(addr netip.Addr) {
	t.closed.put(group{addr: addr}, nil)
	t.ping.put(group{addr: addr}, nil)
}

// SetSelf gives the addresses at which this node answers ping, at most one of each family.
func (t *Table) SetSelf(own []netip.Addr) { t.ping.setSelf(own) }

// Inherited returns the hand-overs that an earlier speaker left in the kernel.
func (t *Table) Inherited() (routes []handover.Route) {
	for _, s := range t.searches {
		routes = append(routes, s.inherited()...)
	}
	return routes
}

// Unavailable says why the rules for hand-over are not in force. It is nil if they are.
func (t *Table) Unavailable() *reason.Why {
	for _, s := range t.searches {
		if why := s.unavailable(); why != nil {
			return why
		}
	}
	return nil
}

// HandOver carries out a change to the hand-overs. It waits, though not for long, until that is in the kernel.
func (t *Table) HandOver(routes []handover.Route, neighbours handover.Neighbours) {
	for _, s := range t.searches {
		s.apply(routes, neighbours)
	}
}
