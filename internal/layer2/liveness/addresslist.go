package liveness

import "net/netip"

// addressList is a set that can be gone through in turns, in an order that a seed replays.
type addressList struct {
	all   []netip.Addr
	index map[netip.Addr]int
}

func (l *addressList) add(addr netip.Addr) {
	if l.index == nil {
		l.index = map[netip.Addr]int{}
	}
	l.index[addr], l.all = len(l.all), append(l.all, addr)
}

func (l *addressList) remove(addr netip.Addr) {
	i, last := l.index[addr], len(l.all)-1
	l.all[i], l.index[l.all[last]] = l.all[last], i
	l.all = l.all[:last]
	delete(l.index, addr)
}

// at returns the address whose turn it is. The list must not be empty.
func (l *addressList) at(turn int) netip.Addr { return l.all[turn%len(l.all)] }
