package netfilter

import (
	"fmt"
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

// offerDatagrams has the rules for a client's datagram. A flow is in waiting while one of its datagrams is held.
func (t *handOverTable) offerDatagrams() {
	h := t.header
	c := t.chain("datagram")
	for turn := range byte(holdTurns) {
		c.add(hasLabel(turn), h.hashAddresses(), goTo(releasedChain(turn)))
	}
	// A claim counts even if it has come so late that the flow has an entry here.
	c.add(h.hashAddresses(), confirmed(expr.CmpOpNeq), flowNotIn(t.homed), clearHash, accept)
	// The held datagram may never be released: the speaker may be down, or the kernel have no queue.
	c.add(flowNotIn(t.asked), flowIn(t.waiting), t.serveHere())
	c.add(flowIn(t.homed), flowNotIn(t.asked), addFlow(t.asked), goTo("ask-known"))
	c.add(flowIn(t.homed), goTo("pass"))
	c.add(h.ttlIsNot(ttlForeign), clause{h.destination(), in(t.offering)}, jump(t.fromLAN.Name))
	c.add(clearHash)

	// A flow's node that has answered within resetDelay may only have stalled, and keeps the flow whatever it says now.
	c = t.chain("ask-known")
	c.add(flowNotIn(t.answered), addFlow(t.waiting))
	c.add(jump("ask"))
	c.add(h.hashAddresses(), flowIn(t.waiting), label(0), jump(t.hold.Name))
	c.add(drop)

	c = t.chain("ask")
	c.add(flowIn(t.homed), goTo(t.askHome.Name))
	// The flow may be older than the former owner's time.
	c.add(label(ttlAsk), jump(t.toAsked.Name))

	c = t.chain("offer")
	// Another node sends only what its own kube-proxy has not translated, and would claim that itself.
	c.add(sourceMAC(), clause{in(t.nodeMACs)}, back)
	c.add(overSearchRate(), back)
	c.add(addFlow(t.waiting), addFlow(t.asked))
	c.add(jump("ask"))
	c.add(label(ttlOffer), jump(t.toFormer.Name))
	c.add(label(0), jump(t.hold.Name))
	c.add(drop)
}

// releaseDatagrams has the rules for a datagram that comes out of the queue. Its label counts its earlier turns there.
// Unless there is an answer, the question is repeated, and after the last turn the datagram is served here.
func (t *handOverTable) releaseDatagrams() {
	for turn := range byte(holdTurns) {
		c := t.chain(releasedChain(turn))
		c.add(flowNotIn(t.waiting), drop)
		if turn == holdTurns-1 {
			c.add(t.serveHere())
			continue
		}
		// An earlier datagram of a new flow has been served already.
		c.add(confirmed(expr.CmpOpNeq), flowNotIn(t.homed), clearHash, accept)
		c.add(updateFlow(t.asked))
		c.add(jump("ask"))
		c.add(label(turn+1), jump(t.hold.Name))
		c.add(drop)
	}
}

func releasedChain(turn byte) string { return fmt.Sprint("released-", turn+1) }

// serveHere leaves the flow in waiting only for its other held datagrams. Any longer, and it would not be offered after
// the next move.
func (t *handOverTable) serveHere() clause {
	shorten := &expr.Dynset{
		Operation: unix.NFT_DYNSET_OP_UPDATE, SetName: t.waiting.Name, SrcRegKey: register, Timeout: resetDelay / 2,
	}
	return slices.Concat(t.forgetHome(), flowKey, clause{shorten}, clearHash, accept)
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
		h.setTTL(ttlDecline), jump(t.toSender.Name))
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
		h.giveNotice(addr, ttlOffer, noticeTime)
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
