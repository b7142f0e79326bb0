package netfilter

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Table is a speaker's Rules.
type Table struct {
	*Rules
	handOver *HandOver
	ping     *ping
	closed   *closedPorts
	sweeper  *sweeper

	untranslated *untranslated
	avoider      *avoider
}

// Open installs those of a speaker's tables that the kernel takes, and says once why it refuses each of the others.
func Open(log *slog.Logger, class string) *Table { return open(New(log, class)) }

func open(r *Rules) *Table {
	t := declareTables(r)
	r.sync(context.Background())
	return t
}

func declareTables(r *Rules) *Table {
	t := &Table{Rules: r}
	t.handOver = newHandOver(r)
	t.ping = newPing(r)
	t.closed = newClosedPorts(r)
	t.sweeper = newSweeper(t.ping)
	t.handOver.dropDatagramFlows = t.sweeper.dropDatagramFlows
	t.untranslated = newUntranslated(t.closed)
	t.avoider = newAvoider(r)
	return t
}

// Run does all that a speaker's tables need, until the context ends.
func (t *Table) Run(ctx context.Context) { runAll(ctx, t.tasks()) }

func (t *Table) tasks() []func(context.Context) {
	return append(t.handOver.tasks(), t.Rules.Run, t.sweeper.run, t.avoider.run)
}

// Prune is Rules.Prune. All addresses are known by then, so the connections to them can be counted.
func (t *Table) Prune() {
	t.Rules.Prune()
	t.sweeper.due.Send()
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

// SetNodes is HandOver.SetNodes.
func (t *Table) SetNodes(self string, own []view.Link, nodes []*view.Node) {
	t.handOver.SetNodes(self, own, nodes)
	t.sweeper.setLinks(own)
}

// Keep is HandOver.Keep. It also says whether this node announces the address.
func (t *Table) Keep(addr netip.Addr, ports []view.Port, announced bool) {
	t.handOver.Keep(addr, ports)
	t.sweeper.set(addr, announced)
}

// Forget undoes Keep.
func (t *Table) Forget(addr netip.Addr) {
	t.handOver.Forget(addr)
	t.sweeper.forget(addr)
}

// MovedFrom is HandOver.MovedFrom.
func (t *Table) MovedFrom(addr netip.Addr, node string) { t.handOver.MovedFrom(addr, node) }

// Seized is HandOver.Seized.
func (t *Table) Seized(addr netip.Addr) { t.handOver.Seized(addr) }

// Lost is HandOver.Lost.
func (t *Table) Lost(addr netip.Addr) { t.handOver.Lost(addr) }

// SetPartitioned is HandOver.SetPartitioned.
func (t *Table) SetPartitioned(nodes []string) { t.handOver.SetPartitioned(nodes) }

// Await is HandOver.Await.
func (t *Table) Await() { t.handOver.Await() }

// HandOver says whether hand-over works, what it is doing, and how many connections still depend on this node.
func (t *Table) HandOver() handover.Status {
	status := t.handOver.Status()
	status.Connections = t.sweeper.connectionsLeft()
	return status
}
