package netfilter

import (
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/reason"
)

// passedOnTTL marks a packet that one member of the control plane passes to another. It arrives lower, by more than one
// if a member without the rules has routed it back, and down to lowestPassedTTL it is not passed on again. Hosts start
// at 64, 128 or 255, so their packets do not arrive with those.
const passedOnTTL, lowestPassedTTL = 140, 129

// The translation comes just after kube-proxy's, so that a Service may share the address, and its source translation
// just before the masquerade of CNIs.
const translationPriority, sourcePriority = atDNAT + 5, 95

// statusDNAT is the bit of a connection's status that says that its destination is translated.
const statusDNAT = 1 << 5

// Targets say where a member of the control plane sends the packets for its address.
type Targets struct {
	// Link leads to the LAN, and Self is this machine's address there.
	Link string
	Self netip.Addr
	// Server gets new connections to the API's port.
	Server netip.AddrPort
	// Holder gets those to other ports that start on this machine or in its pods. Those from the LAN stay here.
	Holder netip.Addr
	// Former, if valid, is the member that gets the packets of connections that this one does not know.
	Former netip.Addr
	// OnInterface is true while another program has put the address on Link.
	OnInterface bool
}

// Translation is the Rules of a member of the control plane. The address is on no interface: these rules alone make
// the machine serve it.
type Translation struct {
	*Rules
	api    netip.AddrPort
	header header
	// passing is a table of its own, since a kernel may have no copier.
	main, passing *table
	copier        copier
	// armed has, for each table, the set that holds the address. It runs out after the member has gone for good.
	armed                                 map[*table]*nftables.Set
	translate, source, untranslated, pass *chain
	last                                  *Targets
}

// NewTranslation returns the rules for the API's address and port. Until Set, those of an earlier process stay.
func NewTranslation(log *slog.Logger, api netip.AddrPort) *Translation {
	h := headerOf(api.Addr())
	t := &Translation{
		Rules: New(log, strings.NewReplacer(".", "-", ":", "-").Replace(api.Addr().String())),
		api:   api, header: h, armed: map[*table]*nftables.Set{},
	}
	t.main = t.newTable(h.family, purpose{
		suffix: "_control_plane", job: "the control plane's address", loss: "no connection to it is served here",
		modules: "nft_ct, nft_chain_nat, nft_nat and nft_reject_ipv" + h.version,
	})
	t.passing = t.newTable(h.family, purpose{
		suffix: "_control_plane_handover", job: "hand-over", loss: "a move to this member resets connections",
		modules: "nft_ct, and nft_dup_ipv" + h.version + " or xt_TEE",
	})
	for _, table := range t.tables {
		t.armed[table] = table.set(&nftables.Set{Name: "address", KeyType: h.addressType})
	}
	t.copier = t.passing.findCopier(h)
	t.declareMain()
	t.declarePassing()
	return t
}

func (t *Translation) declareMain() {
	const filter, nat = nftables.ChainTypeFilter, nftables.ChainTypeNAT
	m, toAddress := t.main, clause{t.header.destination(), in(t.armed[t.main])}
	t.translate, t.source = m.variableChain("translate"), m.variableChain("source")
	t.untranslated = m.variableChain("untranslated")

	// A client whose connection no member knows must be told. An invalid packet may be a live one's, out of window.
	unknown := m.chain("unknown")
	unknown.add(state(expr.CtStateBitNEW), reset)
	unknown.add(drop)
	isUnknown := append(state(expr.CtStateBitNEW|expr.CtStateBitINVALID), notOpening()...)
	pre, out := nftables.ChainHookPrerouting, nftables.ChainHookOutput
	m.hook("prerouting", filter, pre, beforeDNAT).add(toAddress, isUnknown, goTo(unknown.Name))
	m.hook("output", filter, out, beforeDNAT).add(toAddress, isUnknown, goTo(unknown.Name))

	m.hook("nat-prerouting", nat, pre, translationPriority).add(toAddress, goTo(t.translate.Name))
	m.hook("nat-output", nat, out, translationPriority).add(toAddress, goTo(t.translate.Name))
	m.hook("after-nat", filter, pre, afterDNAT).add(toAddress, goTo(t.untranslated.Name))

	// nft would crash on listing a rule that looked this up in a set.
	wasToAddress := clause{
		&expr.Ct{Key: expr.CtKeySTATUS, Register: register}, mask(binaryutil.NativeEndian.PutUint32(statusDNAT)...),
		compare(expr.CmpOpNeq, 0, 0, 0, 0),
		&expr.Ct{Key: expr.CtKeyDST, Register: register}, compare(expr.CmpOpEq, t.api.Addr().AsSlice()...),
	}
	m.hook("nat-postrouting", nat, nftables.ChainHookPostrouting, sourcePriority).add(wasToAddress, goTo(t.source.Name))
}

func (t *Translation) declarePassing() {
	t.pass = t.passing.variableChain("pass")
	fresh := clause{t.header.destination(), in(t.armed[t.passing]), t.header.ttl(), &expr.Range{
		Op: expr.CmpOpNeq, Register: register, FromData: []byte{lowestPassedTTL}, ToData: []byte{passedOnTTL},
	}}
	hook := t.passing.hook("prerouting", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, beforeDNAT-1)
	hook.add(fresh, state(expr.CtStateBitNEW), notOpening(), goTo(t.pass.Name))
	// Conntrack calls the end of an unknown connection invalid.
	hook.add(fresh, state(expr.CtStateBitINVALID), tcpFlags(tcpFIN|tcpRST, expr.CmpOpNeq, 0), goTo(t.pass.Name))
}

// Set changes where new connections go, and does not wait for the kernel. The zero Targets leave the address alone.
// It is for one goroutine.
func (t *Translation) Set(to Targets) {
	if t.last != nil && to == *t.last {
		return
	}
	t.last = &to
	defer t.Prune()
	if to != (Targets{}) {
		t.putTargets(to)
	}
	for table, set := range t.armed {
		var elements []element
		if to != (Targets{}) {
			elements = []element{{set: set, key: raw(t.api.Addr()), lifetime: shortLifetime}}
		}
		table.put(group{addr: t.api.Addr()}, elements)
	}
}

func (t *Translation) putTargets(to Targets) {
	fromLAN := isInterface(expr.MetaKeyIIFNAME, to.Link)
	toAPI := append(protocol(unix.IPPROTO_TCP),
		load(expr.PayloadBaseTransportHeader, 2, 2), compare(expr.CmpOpEq, portBytes(t.api.Port())...))
	t.main.putRules(t.translate, []clause{
		slices.Concat(toAPI, t.translateTo(expr.NATTypeDestNAT, to.Server.Addr(), to.Server.Port())),
		slices.Concat(fromLAN, t.translateTo(expr.NATTypeDestNAT, to.Self, 0)),
		t.translateTo(expr.NATTypeDestNAT, to.Holder, 0),
	})
	// Another member's replies must come back through this one.
	t.main.putRules(t.source, []clause{
		slices.Concat(isInterface(expr.MetaKeyOIFNAME, to.Link), t.translateTo(expr.NATTypeSourceNAT, to.Self, 0)),
	})

	// What is left, such as a neighbour solicitation, would be routed back onto the LAN. A SYN is left only if it has
	// met the entry of an older connection, which is about to be deleted, so its retransmission will be served.
	var untranslated, pass []clause
	if !to.OnInterface {
		untranslated = []clause{slices.Concat(fromLAN, notOpening(), reset), slices.Concat(fromLAN, drop)}
	}
	t.main.putRules(t.untranslated, untranslated)
	if to.Former.IsValid() {
		pass = []clause{slices.Concat(fromLAN, t.header.setTTL(passedOnTTL), t.copier.to(to.Former), drop)}
	}
	t.passing.putRules(t.pass, pass)
}

// Await waits, though not for long, until the last Set is in the kernel. Any goroutine may call it.
func (t *Translation) Await() {
	t.main.await()
	t.passing.await()
}

// Unavailable says why the machine cannot serve the address. It is nil if it can.
func (t *Translation) Unavailable() *reason.Why { return t.main.unavailable() }

// translateTo keeps the packet's port if the port is 0.
func (t *Translation) translateTo(kind expr.NATType, addr netip.Addr, port uint16) clause {
	nat := &expr.NAT{Type: kind, Family: uint32(t.header.family), RegAddrMin: register}
	c := clause{&expr.Immediate{Register: register, Data: addr.AsSlice()}}
	if port != 0 {
		nat.RegProtoMin, nat.Specified = spareRegister, true
		c = append(c, &expr.Immediate{Register: spareRegister, Data: portBytes(port)})
	}
	return append(c, nat)
}

func notOpening() clause { return tcpFlags(tcpSYN|tcpACK, expr.CmpOpNeq, tcpSYN) }

func portBytes(port uint16) []byte { return binaryutil.BigEndian.PutUint16(port) }

func isInterface(key expr.MetaKey, name string) clause {
	padded := make([]byte, unix.IFNAMSIZ)
	copy(padded, name)
	return clause{meta(key), compare(expr.CmpOpEq, padded...)}
}
