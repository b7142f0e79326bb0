package netfilter

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// addressLifetime is how long the kernel answers for an address after the speaker has gone. It is short, since
	// after an uninstall another host may be given the address.
	addressLifetime = 10 * time.Minute
	// renewInterval lets two renewals fail before an element expires.
	renewInterval = addressLifetime / 3
	// expiryMargin has the speaker delete the element of a hand-over before it expires, so that deleting cannot fail.
	expiryMargin = time.Minute
)

// element is one element of a set or a map. Its key and its value are raw bytes.
type element struct {
	set        *nftables.Set
	key, value string
	// lifetime counts from each write. It is zero in an element that expires at a fixed time.
	lifetime time.Duration
	expires  time.Time
	// aged is true in an element of the kernel's that is due for renewal, which thus equals none that is wanted.
	aged bool
}

// without returns the elements that are not among the others.
func without(elements, others []element) []element {
	known := sets.New(others...)
	return slices.DeleteFunc(slices.Clone(elements), known.Has)
}

func (e element) timeout(now time.Time) time.Duration {
	if e.lifetime > 0 {
		return e.lifetime
	}
	return max(e.expires.Sub(now), time.Second)
}

// group names elements that are written together, so that no packet meets half a change.
type group struct {
	kind groupKind
	// addr is invalid unless the kind has a group for each address.
	addr netip.Addr
}

type groupKind uint8

const (
	announcedGroup groupKind = iota // an address and its ports
	handOverGroup                   // an address's first node
	neighbourGroup                  // the nodes to ask next, and those that may ask
	selfGroup                       // this node's addresses
)

var protocolNumbers = map[string]byte{"TCP": unix.IPPROTO_TCP, "UDP": unix.IPPROTO_UDP, "SCTP": unix.IPPROTO_SCTP}

func raw(addr netip.Addr) string { return string(addr.AsSlice()) }

// familyOf returns nil for an invalid address, and for one of a family that the kernel lacks.
func (r *ruleset) familyOf(addr netip.Addr) *family {
	switch {
	case addr.Is4():
		return r.ipv4
	case addr.Is6():
		return r.ipv6
	}
	return nil
}

func (r *ruleset) announcedElements(addr netip.Addr, ports []view.Port) []element {
	f := r.familyOf(addr)
	if f == nil {
		return nil
	}
	elements := []element{{set: f.addresses, key: raw(addr), lifetime: addressLifetime}}
	// Services that share an address can list the same port, until the controller parts them.
	seen := map[view.Port]bool{}
	for _, port := range ports {
		key := append(addr.AsSlice(), protocolNumbers[port.Protocol], 0, 0, 0)
		key = append(binary.BigEndian.AppendUint16(key, uint16(port.Number)), 0, 0)
		if !seen[port] {
			elements = append(elements, element{set: f.ports, key: string(key), lifetime: addressLifetime})
		}
		seen[port] = true
	}
	return elements
}

func (r *ruleset) handOverElements(route handover.Route) []element {
	f := r.familyOf(route.First)
	if f == nil {
		return nil
	}
	expires := route.Until.Add(expiryMargin)
	return []element{
		{set: f.moved, key: raw(route.Address), expires: expires},
		{set: f.first, key: raw(route.Address), value: raw(route.First), expires: expires},
	}
}

// neighbourElements last as long as a hand-over, so that a node whose speaker has died still sends packets back.
func (r *ruleset) neighbourElements(n handover.Neighbours) (elements []element) {
	add := func(set *nftables.Set, key []byte, to netip.Addr) {
		elements = append(elements, element{set: set, key: string(key), value: raw(to), lifetime: handover.Limit})
	}
	asked := map[*family]int{}
	for _, hop := range n.Next {
		if f := r.familyOf(hop); f != nil {
			add(f.next[asked[f]], []byte{unix.IPPROTO_TCP}, hop)
			add(f.next[asked[f]], []byte{f.icmp}, hop)
			asked[f]++
		}
	}
	macs := slices.SortedFunc(maps.Keys(n.Senders), func(a, b view.MAC) int { return slices.Compare(a[:], b[:]) })
	for _, mac := range macs {
		for _, hop := range n.Senders[mac] {
			if f := r.familyOf(hop); f != nil {
				add(f.senders, mac[:], hop)
			}
		}
	}
	return elements
}

func (r *ruleset) selfElements(own []netip.Addr) (elements []element) {
	for _, addr := range own {
		if f := r.familyOf(addr); f != nil {
			key := string([]byte{f.icmp})
			elements = append(elements, element{set: f.self, key: key, value: raw(addr), lifetime: addressLifetime})
		}
	}
	return elements
}

// groupOf finds the group of an element that was read from the kernel.
func (r *ruleset) groupOf(e element) group {
	for _, f := range []*family{r.ipv4, r.ipv6} {
		if f == nil {
			continue
		}
		addr, _ := netip.AddrFromSlice([]byte(e.key[:min(len(e.key), int(f.addressType.Bytes))]))
		switch e.set {
		case f.addresses, f.ports:
			return group{announcedGroup, addr}
		case f.moved, f.first:
			return group{handOverGroup, addr}
		case f.self:
			return group{kind: selfGroup}
		}
	}
	return group{kind: neighbourGroup}
}
