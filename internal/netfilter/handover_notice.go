package netfilter

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A UDP flow has no end and no numbers, so a node cannot tell from its entry that another serves the flow by now, and
// would claim it at the next move. Only the node that gains an address knows whether it offers datagrams. So it sends
// the others a notice: a test packet to the address, with ttlOffer if it does and ttlDecline if it does not. A node
// deletes its UDP entries for the address after a notice of the second kind, and after a loss with no notice at all.
// It spares the flows that a living node still passes to it.

// noticeTime is how long the notice of a planned move is repeated. The former owner waits twice as long for it.
const noticeTime = resetDelay / 2

type notice struct {
	ttl   byte
	until time.Time
	// afterLoss is true if this node lost the address just before, until it is known by what kind of move.
	afterLoss bool
}

// passNotices sends a notice to the nodes, where it replaces the last one for its address.
func (t *handOverTable) passNotices() {
	h := t.header
	forget := func(set *nftables.Set) clause {
		return clause{h.destination(), &expr.Dynset{Operation: dynsetDelete, SetName: set.Name, SrcRegKey: register}}
	}
	note := func(set *nftables.Set) clause { return clause{h.destination(), update(set)} }
	fromNode := append(sourceMAC(), in(t.nodeMACs))

	c := t.chain("notice")
	c.add(fromLoopback, h.ttlIsNot(ttlAskAgain), forget(t.moved), forget(t.seized))
	c.add(fromLoopback, h.ttlIs(ttlOffer), jump(t.toFormer.Name))
	c.add(fromLoopback, h.ttlIs(ttlDecline), jump(t.toAsked.Name))
	c.add(fromLoopback, h.ttlIsNot(ttlAskAgain), drop)
	c.add(h.ttlIs(ttlOffer-1), fromNode, forget(t.seized), note(t.moved))
	c.add(h.ttlIs(ttlDecline-1), fromNode, forget(t.moved), note(t.seized))
}

// Seized says that an address comes here from another node by no planned move, so that its UDP flows start afresh.
func (h *HandOver) Seized(addr netip.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.kept[addr].hasUDP && h.tracker != nil {
		delete(h.offers, addr)
		h.putOffer(addr)
		h.giveNotice(addr, ttlDecline, 0)
	}
}

// Lost says that an address has gone from here to another node.
func (h *HandOver) Lost(addr netip.Addr) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// The notice of a seizure must still go out: it also ends what this node had noted of an earlier planned move.
	if h.notices[addr].ttl == ttlOffer {
		delete(h.notices, addr)
	}
	if h.kept[addr].hasUDP {
		h.lost[addr] = time.Now()
		h.testNow.Send()
	}
}

func (h *HandOver) giveNotice(addr netip.Addr, ttl byte, period time.Duration) {
	_, afterLoss := h.lost[addr]
	h.notices[addr] = notice{ttl, time.Now().Add(period), afterLoss}
	delete(h.lost, addr)
	h.testNow.Send()
}

// dueNotices returns those to send now.
func (h *HandOver) dueNotices() map[netip.Addr]notice {
	moved := sync.OnceValue(h.plannedMoves)
	h.mu.Lock()
	defer h.mu.Unlock()
	for addr, n := range h.notices {
		if !n.afterLoss {
			continue
		}
		// After a failure this node still has entries, and serves their flows. So the former owner's are stale, even
		// though the move back is planned.
		if _, planned := moved()[addr]; !planned {
			n.ttl = ttlDecline
		}
		h.notices[addr] = notice{ttl: n.ttl, until: n.until}
	}
	due := maps.Clone(h.notices)
	maps.DeleteFunc(h.notices, func(_ netip.Addr, n notice) bool { return time.Now().After(n.until) })
	return due
}

func (h *HandOver) sendNotices(lo loopback) {
	for addr, n := range h.dueNotices() {
		s := segment.Segment{
			From: netip.AddrPortFrom(h.tableOf(addr).tester, discardPort), To: netip.AddrPortFrom(addr, discardPort),
			Flags: segment.RST, HopLimit: n.ttl,
		}
		if err := lo.inject(s.Packet()); err != nil {
			h.rules.log.Debug("could not send the notice of a move", "error", err)
		}
	}
}

// readNotices has the UDP entries deleted whose flows are served elsewhere. It reports whether it has more to do soon.
func (h *HandOver) readNotices() (pending bool) {
	now := time.Now()
	seized := h.noted(func(t *handOverTable) *nftables.Set { return t.seized })
	moved, spared := sync.OnceValue(h.plannedMoves), sync.OnceValue(h.passedHere)
	h.mu.Lock()
	defer h.mu.Unlock()
	for addr, at := range seized {
		if _, known := h.lost[addr]; !known && at.Add(renewalSlack).After(h.noticesRead) {
			h.lost[addr] = now
		}
	}
	h.noticesRead = now
	for addr, at := range h.lost {
		if now.Sub(at) < resetDelay || h.tracker == nil {
			continue
		}
		_, planned := moved()[addr]
		if !planned {
			h.dropDatagramFlows(addr, spared())
		}
		// The entries take a moment to go.
		if planned || now.Sub(at) > 2*resetDelay {
			delete(h.lost, addr)
		}
	}
	return len(h.lost) > 0
}

func (h *HandOver) plannedMoves() map[netip.Addr]time.Time {
	return h.noted(func(t *handOverTable) *nftables.Set { return t.moved })
}

// passedHere returns the clients whose UDP flows this node has lately claimed from a node that still answers.
func (h *HandOver) passedHere() map[netip.AddrPort]bool {
	var claims []nftables.SetElement
	for _, t := range h.tables {
		found, _ := t.read(t.claims) // a table that cannot be read claims nothing
		claims = append(claims, found...)
	}
	living, clients := map[view.MAC]bool{}, map[netip.AddrPort]bool{}
	for _, s := range h.tracker.Senders() {
		living[s.MAC] = !h.tracker.FellSilent(h.tracker.NodeOf(s.MAC))
	}
	for _, e := range claims {
		if addr, _ := netip.AddrFromSlice(e.Key[macInKey+portInKey:]); living[view.MAC(e.Key)] {
			clients[netip.AddrPortFrom(addr, binary.BigEndian.Uint16(e.Key[macInKey:]))] = true
		}
	}
	return clients
}

// noted returns when the notices came that a set of each table has.
func (h *HandOver) noted(set func(*handOverTable) *nftables.Set) map[netip.Addr]time.Time {
	times := map[netip.Addr]time.Time{}
	for _, t := range h.tables {
		found, _ := t.read(set(t)) // a table that cannot be read hands nothing over
		for _, e := range found {
			addr, _ := netip.AddrFromSlice(e.Key)
			times[addr] = time.Now().Add(e.Expires - offerTime)
		}
	}
	return times
}
