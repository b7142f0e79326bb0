package liveness

import "net/netip"

// Interest is what the election needs to know on account of one Service address. Peers are probed only as far as some
// Interest calls for it.
type Interest struct {
	Address netip.Addr
	// Owner is set if this node would take over from that peer, or stand in for it. The peer is probed in every round,
	// and its speaker is asked for the Address now and then.
	Owner *Peer
	// Successor would take over from this node. It is probed in every round, so that this node notices being cut off as
	// soon as the successor does.
	Successor *Peer
}

// Add registers an interest.
func (l *Link) Add(i Interest) {
	if i.Owner != nil || i.Successor != nil {
		l.wakeUp()
	}
	if i.Owner != nil {
		i.Owner.watched.add(i.Address)
	}
	if i.Successor != nil {
		i.Successor.succeeds++
	}
}

// Remove undoes Add.
func (l *Link) Remove(i Interest) {
	if p := i.Owner; p != nil {
		if p.watched.remove(i.Address); p.watched.empty() {
			p.speaker = speakerCheck{askedAt: p.speaker.askedAt}
		}
	}
	if i.Successor != nil {
		i.Successor.succeeds--
	}
}

// Check has a peer probed in every round until it next answers, although no Interest calls for that.
func (l *Link) Check(p *Peer) {
	p.awaitsCheck = true
	l.wakeUp()
}

// rotation is a set of addresses that take turns, in an order that a seed replays.
type rotation struct {
	all   []netip.Addr
	index map[netip.Addr]int
}

func (r *rotation) add(member netip.Addr) {
	if r.index == nil {
		r.index = map[netip.Addr]int{}
	}
	r.index[member], r.all = len(r.all), append(r.all, member)
}

func (r *rotation) remove(member netip.Addr) {
	i, last := r.index[member], len(r.all)-1
	r.all[i], r.index[r.all[last]] = r.all[last], i
	r.all = r.all[:last]
	delete(r.index, member)
}

func (r *rotation) empty() bool { return len(r.all) == 0 }

// at returns the member whose turn it is. The set must not be empty.
func (r *rotation) at(turn int) netip.Addr { return r.all[turn%len(r.all)] }
