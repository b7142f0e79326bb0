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
	// expected has all the addresses that kube-proxy is to translate, and forIPVS the ports that IPVS is to take.
	expected, forIPVS map[header]*nftables.Set
}

func newUntranslated(c *closedPorts) *untranslated {
	u := &untranslated{table: c.table, expected: map[header]*nftables.Set{}, forIPVS: map[header]*nftables.Set{}}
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
		// A test may be for an address that this node does not announce. If it were masqueraded and passed on to a node
		// that does, the answer would come back as this node's.
		u.expected[h] = u.set(&nftables.Set{Name: "expected" + h.version, KeyType: h.addressType})
		forward.add(isNew, isTest, clause{h.destination(), in(u.expected[h]), h.destination(), update(seen)}, drop)

		u.forIPVS[h] = u.set(&nftables.Set{Name: "for_ipvs" + h.version, KeyType: h.portType()})
		// IPVS takes no TCP packet of an unknown connection but a SYN.
		for _, isFirst := range []clause{tcpFlags(tcpSYN|tcpACK, expr.CmpOpEq, tcpSYN), protocol(unix.IPPROTO_UDP)} {
			input.add(isNew, isFirst, h.destinationAndPort(),
				clause{in(u.forIPVS[h]), h.destination(), update(seen)}, drop)
		}
	}
	return u
}

// Expect says which ports of an address kube-proxy is to translate on this node, and whether with IPVS. If so, the
// address answers ping too.
func (t *Table) Expect(addr netip.Addr, ports []view.Port, withIPVS bool) {
	t.ping.answerForIPVS(addr, withIPVS && len(ports) > 0)
	u, h := t.untranslated, headerOf(addr)
	if u.expected[h] == nil {
		return
	}
	var elements []element
	if len(ports) > 0 {
		elements = []element{{set: u.expected[h], key: raw(addr), lifetime: shortLifetime}}
	}
	if withIPVS {
		elements = append(elements, portElements(u.forIPVS[h], addr, ports)...)
	}
	u.put(group{"expected", addr}, elements)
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
