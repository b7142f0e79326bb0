package ipam

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// ledger indexes the Services' claims, so that a search steps over thousands of taken addresses at once.
type ledger struct {
	// holders are oldest first.
	holders map[netip.Addr][]*tenant
	held    addrSet
	// shared has the addresses held under each sharing key, and under each key with each port.
	shared map[shareIndex]addrSet
	// wished counts the Services that wait for each address.
	wished map[netip.Addr]int
}

// shareIndex is a sharing key, with a port or with the zero Port for any.
type shareIndex struct {
	key  string
	port view.Port
}

func newLedger() ledger {
	return ledger{holders: map[netip.Addr][]*tenant{}, shared: map[shareIndex]addrSet{}, wished: map[netip.Addr]int{}}
}

func (t terms) indexes() []shareIndex {
	if t.key == "" {
		return nil
	}
	indexes := []shareIndex{{key: t.key}}
	for _, port := range t.ports {
		indexes = append(indexes, shareIndex{t.key, port})
	}
	return indexes
}

func (t terms) isIn(index shareIndex) bool {
	return t.key == index.key && (index.port == view.Port{} || slices.Contains(t.ports, index.port))
}

func (l *ledger) claim(t *tenant, addrs []netip.Addr) {
	for _, addr := range addrs {
		if slices.Contains(t.claims, addr) {
			continue
		}
		t.claims = append(t.claims, addr)
		i, _ := slices.BinarySearchFunc(l.holders[addr], t, oldestFirst)
		l.holders[addr] = slices.Insert(l.holders[addr], i, t)
		l.held = l.held.with(addr)
		for _, index := range t.terms.indexes() {
			l.shared[index] = l.shared[index].with(addr)
		}
	}
}

func (l *ledger) dropClaims(t *tenant) {
	for _, addr := range t.claims {
		others := slices.DeleteFunc(l.holders[addr], func(holder *tenant) bool { return holder == t })
		if l.holders[addr] = others; len(others) == 0 {
			delete(l.holders, addr)
			l.held = l.held.without(addr)
		}
		for _, index := range t.terms.indexes() {
			if slices.ContainsFunc(others, func(other *tenant) bool { return other.terms.isIn(index) }) {
				continue
			}
			if l.shared[index] = l.shared[index].without(addr); len(l.shared[index]) == 0 {
				delete(l.shared, index)
			}
		}
	}
	t.claims = nil
}

// setWishes reports whether the Service has given up a wish.
func (l *ledger) setWishes(t *tenant, addrs []netip.Addr) bool {
	for _, addr := range t.wishes {
		if l.wished[addr]--; l.wished[addr] == 0 {
			delete(l.wished, addr)
		}
	}
	for _, addr := range addrs {
		l.wished[addr]++
	}
	dropped := !subset(t.wishes, addrs)
	t.wishes = addrs
	return dropped
}

// nextOpen returns the lowest address of a span, from some address on, that nobody holds or that is held under the
// sharing key and with none of the ports. It returns the zero Addr if there is none.
func (l *ledger) nextOpen(span netipx.IPRange, from netip.Addr, t terms) netip.Addr {
	free := l.held.nextAbsent(from)
	if !span.Contains(free) {
		free = netip.Addr{}
	}
	for addr := from; t.key != "" && span.Contains(addr); {
		if addr = l.shared[shareIndex{key: t.key}].nextPresent(addr); !span.Contains(addr) || free.IsValid() && free.Less(addr) {
			break
		}
		start := addr
		for _, port := range t.ports {
			addr = l.shared[shareIndex{t.key, port}].nextAbsent(addr)
		}
		if addr == start {
			return addr
		}
	}
	return free
}
