// Package handover decides to which nodes the packets of older connections are passed after an address has moved here.
//
// The node that had the address is asked first. A connection may be older still, and no node knows an address's whole
// history, so the other nodes are asked next, in turn. A node that has died would swallow that search, and leave the
// client hanging; so for as long as a hand-over lasts, its nodes are pinged.
//
// A Tracker is pure: it has no clock and no socket. Its owner feeds it events, and carries out what Tick returns.
package handover

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Limit is how long after a move older connections are handed over. It outlasts a working day.
	Limit = 12 * time.Hour
	// afterLoss is how long a node that has lost an address still passes its packets on, for clients whose caches
	// are behind.
	afterLoss = time.Minute
	// MaxNext bounds the search, and so the packets that one stray packet can cause.
	MaxNext = 8
)

// Route says where the search for an address's connections begins.
type Route struct {
	Address netip.Addr
	// First is an address of the node to ask first. It is invalid if no node is to be asked.
	First netip.Addr
	Until time.Time
}

// Neighbours says how the search goes on, for every address.
type Neighbours struct {
	// Next has the addresses, of both families, of the nodes to ask after the first, in order.
	Next []netip.Addr
	// Senders has, for each MAC of another node, the addresses at which its packets are sent back to it.
	Senders map[view.MAC][]netip.Addr
}

// Probe is an ICMP echo to send.
type Probe struct {
	Link    string
	Address netip.Addr
}

// Actions are what a Tracker wants done.
type Actions struct {
	// Changed is true if Routes or Neighbours are news. Routes has only those that may have changed.
	Changed    bool
	Routes     []Route
	Neighbours Neighbours
	Probes     []Probe
}

// move is the hand-over of one address.
type move struct {
	// from is nil if it is not known which node had the address.
	from  *peer
	link  string
	until time.Time
}

// Tracker is one node's hand-overs.
type Tracker struct {
	node  string
	peers map[string]*peer
	byMAC map[view.MAC]*peer
	// byAddress finds the sender of an echo reply. Link-local addresses that several nodes have are nil.
	byAddress map[netip.Addr]*peer

	moves map[netip.Addr]move
	// announcers holds the node that last announced each address, to notice the moves between other nodes.
	announcers map[netip.Addr]*peer
	// inherited are the routes of an earlier speaker, until the nodes are known.
	inherited []Route
	// link is that of the latest move. It is preferred for reaching the nodes that are asked next.
	link string

	// changed are the addresses whose routes are to be given out. stale is set when every route may have changed.
	changed map[netip.Addr]struct{}
	stale   bool
	probeAt time.Time
}

// New returns a Tracker that goes on with the routes that an earlier speaker left.
func New(node string, inherited []Route) *Tracker {
	return &Tracker{
		node: node, inherited: inherited,
		moves: map[netip.Addr]move{}, announcers: map[netip.Addr]*peer{}, changed: map[netip.Addr]struct{}{},
	}
}

// Gain begins the hand-over of an address that this node has on a link, and another had. silence is how long that
// node has been missing probes, if it has.
func (t *Tracker) Gain(now time.Time, addr netip.Addr, link, from string, silence time.Duration) {
	if p := t.peers[from]; p != nil {
		t.stale = p.lostAddress(silence) || t.stale
		t.begin(now, addr, link, p)
	}
}

// Lose says that this node no longer has an address.
func (t *Tracker) Lose(now time.Time, addr netip.Addr) {
	if m, ok := t.moves[addr]; ok && m.until.Sub(now) > afterLoss {
		m.until = now.Add(afterLoss)
		t.moves[addr], t.changed[addr] = m, struct{}{}
	}
}

// Forget says that no Service has an address any more.
func (t *Tracker) Forget(addr netip.Addr) {
	delete(t.announcers, addr)
	if _, ok := t.moves[addr]; ok {
		delete(t.moves, addr)
		t.changed[addr] = struct{}{}
	}
}

// Hear takes in any frame that arrived.
func (t *Tracker) Hear(now time.Time, f frame.Frame) {
	p := t.byMAC[f.Src]
	switch {
	case f.Kind == frame.EchoReply:
		if p := t.byAddress[f.Address]; p != nil {
			t.stale = p.echoed() || t.stale
		}
	case p == nil || f.Kind == frame.Answer:
		// An answer may come from a switch's cache, in the name of a node that is dead.
	default:
		t.stale = p.speakerHeard() || t.stale
		if last := t.announcers[f.Address]; f.Kind == frame.Announcement && last != p {
			t.announcers[f.Address] = p
			t.noteFormerOwner(now, last)
		}
	}
}

// HearAboutOwn takes in a frame about an address that this node has on that link. A node that was cut off can keep an
// address that another has had meanwhile, and then gains nothing, although there are connections to hand over.
// unverified is true while it has yet to find that out.
func (t *Tracker) HearAboutOwn(now time.Time, link string, f frame.Frame, unverified bool) {
	p := t.byMAC[f.MAC]
	switch {
	case p == nil:
	case f.Kind != frame.Question:
		t.Gain(now, f.Address, link, p.name, 0)
	case unverified && f.Dst == view.MAC{}:
		// If the asker has the address, it may give way at this node's answer, without ever being heard to claim it.
		t.begin(now, f.Address, link, t.moves[f.Address].from)
	}
}

func (t *Tracker) begin(now time.Time, addr netip.Addr, link string, from *peer) {
	m := move{from: from, link: link, until: now.Add(Limit).Truncate(time.Minute)}
	if m != t.moves[addr] {
		t.moves[addr], t.changed[addr], t.link = m, struct{}{}, link
		t.noteFormerOwner(now, from)
	}
}

// noteFormerOwner moves a node to the front of the search.
func (t *Tracker) noteFormerOwner(now time.Time, p *peer) {
	if p != nil && now.Sub(p.ownerUntil) > time.Second {
		p.ownerUntil, t.stale = now, true
	}
}

// Tick does what is due, and returns all that the events since the last Tick call for.
func (t *Tracker) Tick(now time.Time) (actions Actions) {
	if len(t.moves) > 0 && !now.Before(t.probeAt) {
		t.probeAt, actions.Probes = now.Add(probeInterval), t.probe(now)
	}
	if !t.stale && len(t.changed) == 0 {
		return actions
	}
	next := t.searchOrder()
	if t.stale {
		for addr := range t.moves {
			t.changed[addr] = struct{}{}
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(t.changed), netip.Addr.Compare) {
		actions.Routes = append(actions.Routes, t.route(addr, next))
	}
	actions.Changed, actions.Neighbours = true, t.neighbours(next)
	t.stale, t.changed = false, map[netip.Addr]struct{}{}
	return actions
}

// Wake says, after a Tick, when the next one is due if nothing else happens. It is zero if none is.
func (t *Tracker) Wake() time.Time {
	if len(t.moves) == 0 {
		return time.Time{}
	}
	return t.probeAt
}

// probe ends the hand-overs that have reached their limit, and pings the nodes that the others involve.
func (t *Tracker) probe(now time.Time) (probes []Probe) {
	involved := t.candidates()
	for addr, m := range t.moves {
		if now.After(m.until) {
			delete(t.moves, addr)
			t.changed[addr] = struct{}{}
		} else if m.from != nil && !m.from.dead && !slices.Contains(involved, m.from) {
			involved = append(involved, m.from)
		}
	}
	for _, p := range involved {
		t.stale = p.probed() || t.stale
		if way, ok := p.path(t.link, netip.Addr.IsValid); ok {
			probes = append(probes, Probe{Link: way.link, Address: way.address})
		}
	}
	return probes
}

// candidates are the nodes that may be asked next: those that were last seen to lose an address, and then any.
func (t *Tracker) candidates() []*peer {
	var all []*peer
	for _, p := range t.peers {
		if !p.dead && len(p.paths) > 0 && (p.handsOver || !p.ownerUntil.IsZero()) {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *peer) int {
		return cmp.Or(b.ownerUntil.Compare(a.ownerUntil), cmp.Compare(a.name, b.name))
	})
	return all[:min(len(all), MaxNext)]
}

// searchOrder puts last the nodes that may lack the rules. Such a node does not send a packet back, but resets its
// connection, which a later node might have known.
func (t *Tracker) searchOrder() []*peer {
	var sure, unsure []*peer
	for _, p := range t.candidates() {
		switch {
		case !p.answers():
		case p.handsOver && p.lease != view.LeaseGone:
			sure = append(sure, p)
		default:
			unsure = append(unsure, p)
		}
	}
	return append(sure, unsure...)
}

func (t *Tracker) route(addr netip.Addr, next []*peer) Route {
	m, ok := t.moves[addr]
	if !ok {
		return Route{Address: addr}
	}
	if m.from != nil && m.from.answers() {
		next = append([]*peer{m.from}, next...)
	}
	for _, p := range next {
		if way, ok := p.path(m.link, sameFamily(addr)); ok {
			return Route{Address: addr, First: way.address, Until: m.until}
		}
	}
	return Route{Address: addr}
}

func (t *Tracker) neighbours(next []*peer) Neighbours {
	n := Neighbours{Senders: map[view.MAC][]netip.Addr{}}
	for _, p := range next {
		n.Next = append(n.Next, p.addresses(t.link)...)
	}
	for mac, p := range t.byMAC {
		if p != nil {
			n.Senders[mac] = p.addresses(p.linkFacing(mac))
		}
	}
	return n
}

// Progress is a hand-over to a node that is known, and still answers.
type Progress struct {
	Address netip.Addr
	From    string
	Until   time.Time
}

// InProgress yields the hand-overs that are worth reporting, in no order.
func (t *Tracker) InProgress() iter.Seq[Progress] {
	return func(yield func(Progress) bool) {
		for addr, m := range t.moves {
			if m.from == nil || !m.from.answers() {
				continue
			}
			_, reachable := m.from.path(m.link, sameFamily(addr))
			if reachable && !yield(Progress{Address: addr, From: m.from.name, Until: m.until}) {
				return
			}
		}
	}
}
