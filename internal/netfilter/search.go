package netfilter

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A packet's TTL says how far the search for its connection has come. The owner sets it to searchTTL, and each node
// that passes the packet on lowers it by one: so it is odd on the way to a node that is asked, and even on the way
// back. It only falls, so no packet can circle. Hosts start at 64, 128 or 255, so other packets are not in the range.
const searchTTL, lowestSearchTTL = 180, 150

// search is one family's table for hand-over. An inet table cannot have the dup statement.
type search struct {
	*table
	header header
	// moved are the addresses that have moved here, and first maps each to the node to ask first. senders maps the MAC
	// of a node that asks to its address.
	moved, first, senders *nftables.Set
	// next has a map for each further step, from the protocol to the node to ask.
	next [handover.MaxNext]*nftables.Set
}

func (f *search) addressMap(name string, key nftables.SetDatatype) *nftables.Set {
	return f.set(&nftables.Set{Name: name, KeyType: key, IsMap: true, DataType: f.header.addressType})
}

// newSearch has the owner of an address offer the packets of connections that it does not know to other nodes in turn,
// and has every node send back those that it does not know either.
func newSearch(r *Rules, h header) *search {
	f := &search{header: h, table: r.newTable(h.family, purpose{
		job: "hand-over", loss: "a move to this node breaks connections",
		modules: "nft_ct, nft_reject_ipv4, nft_reject_ipv6, nft_dup_ipv4 and nft_dup_ipv6",
	})}
	f.moved = f.set(&nftables.Set{Name: "moved", KeyType: h.addressType})
	f.first, f.senders = f.addressMap("first", h.addressType), f.addressMap("senders", nftables.TypeEtherAddr)
	prerouting := f.hook("prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, beforeDNAT)
	unknown, search := f.chain("unknown"), f.chain("search")
	offered, returned := f.chain("offered"), f.chain("returned")
	isNew, isInvalid := state(expr.CtStateBitNEW), state(expr.CtStateBitINVALID)
	hasMoved := clause{h.destination(), in(f.moved)}

	notSYN := tcpFlags(tcpSYN|tcpACK, expr.CmpOpNeq, tcpSYN)
	prerouting.add(state(expr.CtStateBitNEW|expr.CtStateBitINVALID), notSYN, goTo(unknown.Name))
	// Path MTU discovery needs the errors about a connection to reach its node too.
	prerouting.add(isInvalid, h.icmpType(h.tooBig), goTo(unknown.Name))

	inSearch := clause{h.ttl(), compare(expr.CmpOpGte, lowestSearchTTL), compare(expr.CmpOpLte, searchTTL)}
	unknown.add(inSearch, goTo(search.Name))
	unknown.add(hasMoved, h.setTTL(searchTTL), clause{h.destination(), lookUp(f.first)}, passOn)

	search.add(clause{h.ttl(), mask(1), compare(expr.CmpOpEq, 1)}, jump(offered.Name))
	search.add(hasMoved, goTo(returned.Name))

	// Conntrack calls such a packet invalid if it knows the connection, and the packet is outside its window. Sent
	// back, it would end in a reset of a live connection.
	offered.add(isInvalid, tcpFlags(tcpFIN|tcpRST, expr.CmpOpEq, 0), drop)
	offered.add(sourceMAC(), clause{lookUp(f.senders)}, passOn)

	for step := range f.next {
		f.next[step] = f.addressMap("next"+strconv.Itoa(step+1), nftables.TypeInetProto)
		atStep := clause{h.ttl(), compare(expr.CmpOpEq, byte(searchTTL-2*(step+1)))}
		returned.add(atStep, clause{meta(expr.MetaKeyL4PROTO), lookUp(f.next[step])}, passOn)
	}
	returned.add(isNew, reset)
	returned.add(drop)
	return f
}

func (f *search) inherited() (routes []handover.Route) {
	found, _ := f.read(f.first) // a table that cannot be read has none
	for _, e := range found {
		addr, _ := netip.AddrFromSlice(e.Key)
		first, _ := netip.AddrFromSlice(e.Val)
		routes = append(routes, handover.Route{Address: addr, First: first, Until: time.Now().Add(e.Expires)})
	}
	return routes
}

func (f *search) apply(routes []handover.Route, n handover.Neighbours) {
	var elements []element
	add := func(set *nftables.Set, key []byte, to netip.Addr) {
		elements = append(elements, element{set: set, key: string(key), value: raw(to), lifetime: handover.Limit})
	}
	step := 0
	for _, hop := range n.Next {
		if f.header.has(hop) {
			add(f.next[step], []byte{unix.IPPROTO_TCP}, hop)
			add(f.next[step], []byte{f.header.icmp}, hop)
			step++
		}
	}
	macs := slices.SortedFunc(maps.Keys(n.Senders), func(a, b view.MAC) int { return slices.Compare(a[:], b[:]) })
	for _, mac := range macs {
		for _, hop := range n.Senders[mac] {
			if f.header.has(hop) {
				add(f.senders, mac[:], hop)
			}
		}
	}
	changed := f.put(group{name: "neighbours"}, elements)
	for _, route := range routes {
		if elements = nil; f.header.has(route.First) {
			add(f.first, route.Address.AsSlice(), route.First)
			elements = append(elements, element{set: f.moved, key: raw(route.Address), lifetime: handover.Limit})
		}
		changed = f.put(group{addr: route.Address}, elements) || changed
	}
	if changed {
		f.await()
	}
}
