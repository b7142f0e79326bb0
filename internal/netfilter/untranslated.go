package netfilter

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// afterFilters comes after kube-proxy has dropped what source ranges or a lack of endpoints forbid.
	afterFilters = 100
	// afterIPVSInput comes after IPVS has taken its packets from the input hook, at 99.
	afterIPVSInput = 110
	// An address stays in the set for longer than the time between two reads, and the set holds this many.
	untranslatedLifetime, untranslatedSize = 5 * time.Second, 256
)

// untranslated records the addresses for which this node forwards new packets that nothing has translated: its
// kube-proxy rules are missing. It shares the table of the closed ports, which has the announced addresses, and whose
// rules leave only a Service's own ports to come this far.
//
// Under IPVS the addresses are the node's own, so there such packets are not forwarded but delivered.
type untranslated struct {
	*table
	seen []*nftables.Set
	// forIPVS has the ports whose packets IPVS is to take.
	forIPVS map[header]*nftables.Set
}

func newUntranslated(c *closedPorts) *untranslated {
	u := &untranslated{table: c.table, forIPVS: map[header]*nftables.Set{}}
	forward := u.hook("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, afterFilters)
	input := u.hook("input", nftables.ChainTypeFilter, nftables.ChainHookInput, afterIPVSInput)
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

		u.forIPVS[h] = u.set(&nftables.Set{Name: "for_ipvs" + h.version, KeyType: h.portType()})
		// IPVS takes no TCP packet of an unknown connection but a SYN.
		for _, isFirst := range []clause{tcpFlags(tcpSYN|tcpACK, expr.CmpOpEq, tcpSYN), protocol(unix.IPPROTO_UDP)} {
			input.add(isNew, isFirst, h.destinationAndPort(),
				clause{in(u.forIPVS[h]), h.destination(), update(seen)}, drop)
		}
	}
	return u
}

// ExpectIPVS says which ports of an address IPVS is to serve on this node.
func (t *Table) ExpectIPVS(addr netip.Addr, ports []view.Port) {
	if set := t.untranslated.forIPVS[headerOf(addr)]; set != nil {
		t.untranslated.put(group{"ipvs", addr}, portElements(set, addr, ports))
	}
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
