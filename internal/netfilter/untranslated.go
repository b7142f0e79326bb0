package netfilter

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/fairlead-lb/fairlead/internal/health"
)

const (
	// afterFilters comes after kube-proxy has dropped what source ranges or a lack of endpoints forbid.
	afterFilters = 100
	// An address stays in the set for longer than the time between two reads, and the set holds this many.
	untranslatedLifetime, untranslatedSize = 5 * time.Second, 256
)

// untranslated records the addresses for which this node forwards new packets that nothing has translated: its
// kube-proxy rules are missing. It shares the table of the closed ports, which has the announced addresses, and whose
// rules leave only a Service's own ports to come this far.
type untranslated struct {
	*table
	seen []*nftables.Set
}

func newUntranslated(c *closedPorts) *untranslated {
	u := &untranslated{table: c.table}
	forward := u.hook("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, afterFilters)
	isTest := append(tcpFlags(tcpSYN|tcpACK, expr.CmpOpEq, tcpSYN),
		load(expr.PayloadBaseTransportHeader, 4, 4), mask(0xff, 0xff, 0, 0),
		compare(expr.CmpOpEq, binary.BigEndian.AppendUint32(nil, health.TestMark<<16)...))
	for _, h := range headers() {
		seen := u.set(&nftables.Set{
			Name: "lacking_rules" + h.version, KeyType: h.addressType,
			Dynamic: true, Size: untranslatedSize, Timeout: untranslatedLifetime,
		})
		u.seen = append(u.seen, seen)
		isNew := append(state(expr.CtStateBitNEW), h.isFamily()...)
		// The packet could only die on the wire or loop through the router, and its conntrack entry would keep the
		// client's next packets from the rules once they are back.
		forward.add(isNew, clause{h.destination(), in(c.addresses[h]), h.destination(), update(seen)}, drop)
		// A test may be for an address that this node does not announce yet. One that has been translated puts its
		// pod's address in the set, which means nothing to the reader.
		forward.add(isNew, isTest, clause{h.destination(), update(seen)})
	}
	return u
}

// Untranslated returns, for the last few seconds, when each address last had such a packet. Without the rules it is
// empty.
func (t *Table) Untranslated() map[netip.Addr]time.Time {
	last := map[netip.Addr]time.Time{}
	for _, set := range t.untranslated.seen {
		// The writer reports a table that is missing, and puts it back.
		elements, _ := t.untranslated.read(set)
		for _, e := range elements {
			if addr, ok := netip.AddrFromSlice(e.Key); ok {
				last[addr] = time.Now().Add(e.Expires - untranslatedLifetime)
			}
		}
	}
	return last
}
