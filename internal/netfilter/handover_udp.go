package netfilter

import (
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Nothing tells a UDP flow's first datagram from a later one. So for a while after a planned move, the former owner is
// shown each that would start a flow here, and sends back those that are new. The datagram itself is held meanwhile,
// and is served here if no answer comes.

// offerTime is how long datagrams are offered after a move. By then conntrack has dropped any flow that sent none.
const offerTime = 3 * time.Minute

type offer struct {
	node  string
	until time.Time
}

// offerDatagrams has the rules for a datagram that conntrack has no entry for.
func (t *handOverTable) offerDatagrams() {
	h := t.header
	// A flow's node that has answered within resetDelay may only have stalled, or a message may have been lost.
	unanswered := slices.Concat(flowIn(t.waiting), flowNotIn(t.answered))
	serveHere := slices.Concat(t.forgetHome(), clearHash, accept)

	c := t.chain("datagram")
	c.add(flowNotIn(t.asked), unanswered, serveHere)
	c.add(flowIn(t.homed), flowNotIn(t.asked), addFlow(t.asked), goTo("ask-home"))
	c.add(flowIn(t.homed), goTo("pass"))
	c.add(h.ttlIsNot(ttlForeign), clause{h.destination(), in(t.offering)}, jump(t.fromLAN.Name))
	c.add(clearHash)

	c = t.chain("ask-home")
	c.add(addFlow(t.waiting), flowKey, clause{lookUp(t.home)}, label(ttlAsk), copyOn)
	c.add(h.hashAddresses(), unanswered, jump(t.hold.Name))
	c.add(drop)

	c = t.chain("offer")
	// Another node sends only what its own kube-proxy has not translated, and would claim that itself.
	c.add(sourceMAC(), clause{in(t.nodeMACs)}, back)
	c.add(overSearchRate(), back)
	c.add(addFlow(t.waiting), addFlow(t.asked))
	// The flow may be older than the former owner's time.
	c.add(label(ttlAsk), jump(t.toAsked.Name))
	c.add(label(ttlOffer), clause{h.destination(), lookUp(t.former)}, copyOn)
	c.add(jump(t.hold.Name))
	c.add(drop)

	c = t.chain("released")
	c.add(h.hashAddresses(), unanswered, serveHere)
	c.add(drop)
}

// offerFrom has only the datagrams offered that come by some links. The flows of this node's pods never move, and their
// datagrams would come back by a link on which a strict rp_filter drops them.
func (h *HandOver) offerFrom(links []view.Link) {
	var rules []clause
	for _, link := range links {
		rules = append(rules, slices.Concat(isInterface(expr.MetaKeyIIFNAME, link.Name), goTo("offer")))
	}
	if !reflect.DeepEqual(rules, h.fromLAN) {
		h.fromLAN = rules
		for _, t := range h.tables {
			t.putRules(t.fromLAN, rules)
		}
	}
}

// answerOffers sends back an offered datagram that is of no older flow, and serves one that has come back.
func (t *handOverTable) answerOffers() {
	h := t.header
	c := t.chain("offered")
	c.add(protocol(unix.IPPROTO_UDP), confirmed(expr.CmpOpEq), flowNotIn(t.homed),
		h.setTTL(ttlDecline), t.copyToSender())
	c.add(drop)

	c = t.chain("declined")
	// An earlier owner has claimed it, or the answer is late and the datagram has been served.
	c.add(flowIn(t.homed), drop)
	c.add(flowIn(t.waiting), confirmed(expr.CmpOpNeq), drop)
	c.add(protocol(unix.IPPROTO_UDP), deleteFlow(t.waiting), clearHash, accept)
	c.add(drop)
}

// MovedFrom says that an address comes here from a node that lives on, and so can keep its UDP flows.
func (h *HandOver) MovedFrom(addr netip.Addr, node string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kept[addr].hasUDP && h.tracker != nil {
		h.offers[addr] = offer{node, time.Now().Add(offerTime)}
		h.putOffer(addr)
		h.testNow.Send()
	}
}

// putOffer has datagrams offered only while the former owner answers, since each would wait for a dead one.
func (h *HandOver) putOffer(addr netip.Addr) {
	t := h.tableOf(addr)
	var elements []element
	// A test may only be lost or late. But a datagram that cannot be held dies with the former owner.
	grace := resetDelay
	if h.holding == nil {
		grace = 0
	}
	if hop, ok := h.tracker.Answering(h.offers[addr].node, addr, grace); ok {
		elements = t.offerTo(hop, addr)
	}
	if len(elements) > 0 && h.holding != nil && !t.holds {
		t.putRules(t.hold, []clause{h.holding})
		t.holds = true
	}
	t.put(group{"former", addr}, elements)
}

func (t *handOverTable) offerTo(hop, addr netip.Addr) []element {
	return []element{
		{t.former, raw(addr), raw(hop), shortLifetime}, {set: t.offering, key: raw(addr), lifetime: shortLifetime},
	}
}

// inheritOffers goes on with those of an earlier speaker, for the flows that have been silent since their move.
func (h *HandOver) inheritOffers() {
	for _, t := range h.tables {
		found, _ := t.read(t.former) // a table that cannot be read has none
		for _, e := range found {
			addr, _ := netip.AddrFromSlice(e.Key)
			hop, _ := netip.AddrFromSlice(e.Val)
			h.offers[addr] = offer{h.tracker.NodeAt(hop), time.Now().Add(offerTime - (shortLifetime - e.Expires))}
			t.put(group{"former", addr}, t.offerTo(hop, addr))
		}
	}
}

func (h *HandOver) expireOffers(now time.Time) {
	for addr, o := range h.offers {
		if now.After(o.until) {
			delete(h.offers, addr)
		}
		h.putOffer(addr)
	}
}
