package netfilter

import (
	"slices"
	"strconv"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
)

// A packet's TTL says how far the search for its connection has come. The owner sets it to searchTTL, and each node
// that passes the packet on lowers it by one: so it is odd on the way to a node that is asked, and even on the way
// back. It only falls, so no packet can circle. Hosts start at 64, 128 or 255, so other packets are not in the range.
const searchTTL, lowestSearchTTL = 180, 150

// The hand-over rules run after conntrack (-200) and before kube-proxy's DNAT (-100). The rules for closed ports run
// after that, so that whatever another program translates is not theirs, and before routing, which sends redirects.
const beforeDNAT, atDNAT, afterDNAT = -150, -100, -90

// family is the sets of one address family. The rules never change: all that does is an element of one of these.
type family struct {
	header
	// addresses are those that this node announces, and ports has each with the ports of its Services. self maps the
	// protocol ICMP to an address of this node.
	addresses, ports, self *nftables.Set
	// moved are the addresses that have moved here, and first maps each to the node to ask first. senders maps the MAC
	// of a node that asks to its address.
	moved, first, senders *nftables.Set
	// next has a map for each further step, from the protocol to the node to ask. One map by TTL would do for the
	// kernel, but nft could not load a saved ruleset that has it.
	next [handover.MaxNext]*nftables.Set
}

type chain struct {
	*nftables.Chain
	rules []part
}

func (c *chain) add(parts ...part) { c.rules = append(c.rules, slices.Concat(parts...)) }

// ruleset is all that a speaker puts into the kernel, but for the sets' elements. Hand-over has a table of the same
// name in each family, since an inet table cannot have the dup statement.
type ruleset struct {
	tables []*nftables.Table
	sets   []*nftables.Set
	chains []*chain
	// ipv6 is nil on a kernel without IPv6.
	ipv4, ipv6 *family
}

func newRuleset(name string, withIPv6 bool) *ruleset {
	r := &ruleset{}
	inet := r.table(name, nftables.TableFamilyINet)
	hooks := inetHooks{
		pingIn:    r.hook(inet, "ping-prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, atDNAT),
		pingOut:   r.hook(inet, "ping-output", nftables.ChainTypeNAT, nftables.ChainHookOutput, atDNAT),
		closedIn:  r.hook(inet, "prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, afterDNAT),
		closedOut: r.hook(inet, "output", nftables.ChainTypeFilter, nftables.ChainHookOutput, afterDNAT),
	}
	addFamily := func(h header, suffix string) *family {
		f := &family{header: h}
		r.answerLikeAHost(f, inet, hooks, suffix)
		r.handOver(f, r.table(name, h.family))
		return f
	}
	r.ipv4 = addFamily(ipv4, "4")
	if withIPv6 {
		r.ipv6 = addFamily(ipv6, "6")
	}
	return r
}

// inetHooks are the base chains that both families share. Those for output serve the node's own programs.
type inetHooks struct{ pingIn, pingOut, closedIn, closedOut *chain }

// answerLikeAHost has the kernel answer ping for the announced addresses, and refuse their closed ports.
func (r *ruleset) answerLikeAHost(f *family, inet *nftables.Table, hooks inetHooks, suffix string) {
	portKey := nftables.MustConcatSetType(f.addressType, nftables.TypeInetProto, nftables.TypeInetService)
	f.addresses = r.set(&nftables.Set{Table: inet, Name: "addresses" + suffix, KeyType: f.addressType})
	f.ports = r.set(&nftables.Set{Table: inet, Name: "ports" + suffix, KeyType: portKey})
	f.self = r.addressMap(f, inet, "self"+suffix, nftables.TypeInetProto)
	announced := append(f.isFamily(), f.destination(), in(f.addresses))

	toSelf := part{
		meta(expr.MetaKeyL4PROTO), lookUp(f.self),
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.family), RegAddrMin: register},
	}
	hooks.pingIn.add(f.icmpType(f.echoRequest), announced, toSelf)
	hooks.pingOut.add(f.icmpType(f.echoRequest), announced, toSelf)

	untranslated := r.chain(inet, "untranslated"+suffix)
	hooks.closedIn.add(announced, goTo(untranslated.Name))
	hooks.closedOut.add(state(expr.CtStateBitNEW), announced, goTo(untranslated.Name))
	// A Service's own port is left to kube-proxy. An answer from here would make a node without its rules look fit.
	untranslated.add(f.isFamily(), f.destinationAndPort(), part{in(f.ports)}, accept)
	untranslated.add(reset)
	unreachable := part{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}}
	untranslated.add(protocol(unix.IPPROTO_UDP), unreachable)
	untranslated.add(protocol(unix.IPPROTO_SCTP), unreachable)
	untranslated.add(drop)
}

// handOver has the owner of an address offer the packets of connections that it does not know to other nodes in turn,
// and has every node send back those that it does not know either.
func (r *ruleset) handOver(f *family, table *nftables.Table) {
	f.moved = r.set(&nftables.Set{Table: table, Name: "moved", KeyType: f.addressType})
	f.first = r.addressMap(f, table, "first", f.addressType)
	f.senders = r.addressMap(f, table, "senders", nftables.TypeEtherAddr)
	prerouting := r.hook(table, "prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, beforeDNAT)
	unknown, search := r.chain(table, "unknown"), r.chain(table, "search")
	offered, returned := r.chain(table, "offered"), r.chain(table, "returned")
	isNew, isInvalid := state(expr.CtStateBitNEW), state(expr.CtStateBitINVALID)
	hasMoved := part{f.destination(), in(f.moved)}

	notSYN := tcpFlags(tcpSYN|tcpACK, expr.CmpOpNeq, tcpSYN)
	prerouting.add(state(expr.CtStateBitNEW|expr.CtStateBitINVALID), notSYN, goTo(unknown.Name))
	// Path MTU discovery needs the errors about a connection to reach its node too.
	prerouting.add(isInvalid, f.icmpType(f.tooBig), goTo(unknown.Name))

	inSearch := part{f.ttl(), compare(expr.CmpOpGte, lowestSearchTTL), compare(expr.CmpOpLte, searchTTL)}
	unknown.add(inSearch, goTo(search.Name))
	unknown.add(hasMoved, f.setTTL(searchTTL), part{f.destination(), lookUp(f.first)}, passOn)

	search.add(part{f.ttl(), mask(1), compare(expr.CmpOpEq, 1)}, jump(offered.Name))
	search.add(hasMoved, goTo(returned.Name))

	// Conntrack calls such a packet invalid if it knows the connection, and the packet is outside its window. Sent
	// back, it would end in a reset of a live connection.
	offered.add(isInvalid, tcpFlags(tcpFIN|tcpRST, expr.CmpOpEq, 0), drop)
	offered.add(sourceMAC(), part{lookUp(f.senders)}, passOn)

	for step := range f.next {
		f.next[step] = r.addressMap(f, table, "next"+strconv.Itoa(step+1), nftables.TypeInetProto)
		atStep := part{f.ttl(), compare(expr.CmpOpEq, byte(searchTTL-2*(step+1)))}
		returned.add(atStep, part{meta(expr.MetaKeyL4PROTO), lookUp(f.next[step])}, passOn)
	}
	returned.add(isNew, reset)
	returned.add(drop)
}

func (r *ruleset) table(name string, family nftables.TableFamily) *nftables.Table {
	table := &nftables.Table{Name: name, Family: family}
	r.tables = append(r.tables, table)
	return table
}

func (r *ruleset) set(set *nftables.Set) *nftables.Set {
	// With an ID of its own the library draws none from its global counter.
	set.HasTimeout, set.ID = true, uint32(len(r.sets)+1)
	r.sets = append(r.sets, set)
	return set
}

func (r *ruleset) addressMap(f *family, table *nftables.Table, name string, key nftables.SetDatatype) *nftables.Set {
	return r.set(&nftables.Set{Table: table, Name: name, KeyType: key, IsMap: true, DataType: f.addressType})
}

func (r *ruleset) chain(table *nftables.Table, name string) *chain {
	c := &chain{Chain: &nftables.Chain{Table: table, Name: name}}
	r.chains = append(r.chains, c)
	return c
}

func (r *ruleset) hook(
	table *nftables.Table, name string,
	kind nftables.ChainType, at *nftables.ChainHook, priority nftables.ChainPriority,
) *chain {
	c := r.chain(table, name)
	c.Type, c.Hooknum, c.Priority = kind, at, &priority
	return c
}
