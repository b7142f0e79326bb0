package lab

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/mdlayher/arp"
)

// CacheARP makes the switch answer the nodes' ARP requests from a cache, in the name of the cached MAC, as EVPN and
// some hypervisors do. The cache starts with the nodes' addresses and the entries given, learns from announcements,
// and forgets nothing. It lasts until undo is called or the story ends.
func (lan *LAN) CacheARP(entries map[netip.Addr]MAC) (undo func()) {
	l := lan.lab
	l.t.Helper()
	cache := maps.Clone(entries)
	for _, node := range l.Nodes {
		cache[node.On(lan).IPv4] = node.On(lan).MAC
	}
	frames := make(chan Frame, 256)
	t := l.fabric.tap(lan.bridge, func(f Frame) {
		if f.Address.Is4() && l.nodeAt(f.From) != nil {
			frames <- f
		}
	})
	l.must(t.conn.SetPromiscuous(true))
	go func() {
		for f := range frames {
			switch mac, cached := cache[f.Address]; {
			case f.Kind == Announcement:
				cache[f.Address] = f.At
			case f.Kind == Question && cached:
				// A reply that cannot be sent is as one that is lost.
				_ = t.send(arpReply(f.Address, mac, f.From))
			}
		}
	}()
	return l.untilStoryEnds(func() {
		t.close()
		close(frames)
	})
}

// arpReply says that addr is at mac, to a host whose own address it leaves out.
func arpReply(addr netip.Addr, mac, to MAC) []byte {
	header := []byte{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, byte(arp.OperationReply)}
	return slices.Concat(to[:], mac[:], header, mac[:], addr.AsSlice(), to[:], netip.IPv4Unspecified().AsSlice())
}
