package frame

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	protocolICMPv6 = 58
	// A router lowers the hop limit, so only a neighbour can deliver this one (RFC 4861, 3.1).
	neighbourHopLimit = 255
)

// SolicitedNode is the multicast group in which hosts ask for an IPv6 address. An IPv4 address has none.
func SolicitedNode(addr netip.Addr) netip.Addr {
	group, _ := ndp.SolicitedNodeMulticast(addr)
	return group
}

// linkLocal is the EUI-64 address of a MAC. It is the source of questions on a link that has no IPv6 address: from
// the unspecified address they would be duplicate-address probes, and could make a starting host give up its own.
func linkLocal(m view.MAC) netip.Addr {
	return netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
}

func solicitation(f Frame) (m ndp.Message, src, dst netip.Addr) {
	ns := &ndp.NeighborSolicitation{TargetAddress: f.Address}
	src, dst = cmp.Or(f.Asker, linkLocal(f.MAC)), f.Address
	if f.Dst == (view.MAC{}) {
		dst = SolicitedNode(f.Address)
	}
	if !src.IsUnspecified() {
		ns.Options = []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: f.MAC[:]}}
	}
	return ns, src, dst
}

func advertisement(f Frame) (m ndp.Message, src, dst netip.Addr) {
	dst = netip.IPv6LinkLocalAllNodes()
	if f.Kind == Answer {
		dst = f.Asker
	}
	return &ndp.NeighborAdvertisement{
		Solicited: f.Kind == Answer,
		// A node that answers for another must not override the owner's own answer (RFC 4861, 7.2.8).
		Override:      f.MAC == f.Src,
		TargetAddress: f.Address,
		Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: f.MAC[:]}},
	}, f.Address, dst
}

// encodeNDP writes the IPv6 header itself, since the library leaves that to an ICMPv6 socket.
func encodeNDP(f Frame) ([]byte, error) {
	build := advertisement
	if f.Kind == Question {
		build = solicitation
	}
	message, src, dst := build(f)
	body, err := ndp.MarshalMessageChecksum(message, src, dst)
	if err != nil {
		return nil, err
	}
	header := []byte{ipv6.Version << 4, 0, 0, 0, 0, 0, protocolICMPv6, neighbourHopLimit}
	binary.BigEndian.PutUint16(header[4:], uint16(len(body)))
	from, to := src.As16(), dst.As16()
	group := view.MAC{0x33, 0x33, to[12], to[13], to[14], to[15]}
	return encodeEthernet(f, group, ethernet.EtherTypeIPv6, slices.Concat(header, from[:], to[:], body))
}

// decodeNDP makes the checks of RFC 4861, 7.1, that the library leaves to the kernel, which makes none for a packet
// socket.
func decodeNDP(packet []byte, sender view.MAC) (Frame, bool) {
	h, err := ipv6.ParseHeader(packet)
	if err != nil || h.Version != ipv6.Version || h.NextHeader != protocolICMPv6 || h.HopLimit != neighbourHopLimit ||
		ipv6.HeaderLen+h.PayloadLen > len(packet) {
		return Frame{}, false
	}
	packet = packet[:ipv6.HeaderLen+h.PayloadLen]
	src, dst, body := netip.AddrFrom16([16]byte(h.Src)), netip.AddrFrom16([16]byte(h.Dst)), packet[ipv6.HeaderLen:]
	message, err := ndp.ParseMessage(body)
	if err != nil || body[1] != 0 || !checksumHolds(packet) || src.IsMulticast() || src.Is4In6() {
		return Frame{}, false
	}
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		mac, named := linkLayerAddress(m.Options, ndp.Source, sender)
		ok := !src.IsUnspecified() || (!named && dst == SolicitedNode(m.TargetAddress))
		return Frame{Kind: Question, Address: m.TargetAddress, MAC: mac, Asker: src}, ok
	case *ndp.NeighborAdvertisement:
		mac, _ := linkLayerAddress(m.Options, ndp.Target, sender)
		if !m.Solicited {
			return Frame{Kind: Announcement, Address: m.TargetAddress, MAC: mac}, true
		}
		return Frame{Kind: Answer, Address: m.TargetAddress, MAC: mac, Asker: dst}, !dst.IsMulticast() && !dst.Is4In6()
	}
	return Frame{}, false
}

// linkLayerAddress returns the MAC that the options name, or else the sender's.
func linkLayerAddress(options []ndp.Option, wanted ndp.Direction, sender view.MAC) (mac view.MAC, named bool) {
	for _, option := range options {
		if address, ok := option.(*ndp.LinkLayerAddress); ok && address.Direction == wanted {
			return view.MAC(address.Addr), true
		}
	}
	return sender, false
}

// checksumHolds verifies the ICMPv6 checksum of an IPv6 packet.
func checksumHolds(packet []byte) bool {
	const addressesAt = 8
	sum := uint32(protocolICMPv6 + len(packet) - ipv6.HeaderLen)
	for i, b := range packet[addressesAt:] {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	return sum%0xffff == 0
}
