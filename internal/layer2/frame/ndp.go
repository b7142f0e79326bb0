package frame

import (
	"encoding/binary"
	"net/netip"

	"github.com/mdlayher/ndp"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	ipv6Header     = 40
	protocolICMPv6 = 58
	// A router lowers the hop limit, so only a neighbour can deliver this one (RFC 4861, 3.1).
	neighbourHopLimit = 255

	typeSolicitation  = 135
	typeAdvertisement = 136
	// Both messages have a type, a code, a checksum, four bytes of flags and a target before their options.
	messageHeader = 24
)

// SolicitedNode is the multicast group in which hosts ask for an IPv6 address.
func SolicitedNode(addr netip.Addr) netip.Addr {
	a := addr.As16()
	return netip.AddrFrom16([16]byte{0: 0xff, 1: 0x02, 11: 0x01, 12: 0xff, 13: a[13], 14: a[14], 15: a[15]})
}

// linkLocal is the EUI-64 address of a MAC. It is the source of questions on a link that has no IPv6 address: from
// the unspecified address they would be duplicate-address probes, and could make a starting host give up its own.
func linkLocal(m view.MAC) netip.Addr {
	return netip.AddrFrom16([16]byte{0: 0xfe, 1: 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
}

func encodeNDP(f Frame) ([]byte, error) {
	message, src, dst := ndpMessage(f)
	body, err := ndp.MarshalMessageChecksum(message, src, dst)
	if err != nil {
		return nil, err
	}
	packet := make([]byte, 8, ipv6Header+len(body))
	packet[0], packet[6], packet[7] = 6<<4, protocolICMPv6, neighbourHopLimit
	binary.BigEndian.PutUint16(packet[4:], uint16(len(body)))
	packet = append(append(append(packet, src.AsSlice()...), dst.AsSlice()...), body...)
	d := dst.As16()
	return ethernet(f, view.MAC{0x33, 0x33, d[12], d[13], d[14], d[15]}, TypeIPv6, packet), nil
}

func ndpMessage(f Frame) (message ndp.Message, src, dst netip.Addr) {
	if f.Kind != Question {
		dst = netip.IPv6LinkLocalAllNodes()
		if f.Kind == Answer {
			dst = f.Asker
		}
		return &ndp.NeighborAdvertisement{
			Solicited: f.Kind == Answer,
			// A node that answers for another must not outbid the owner's own word (RFC 4861, 7.2.8).
			Override:      f.MAC == f.Src,
			TargetAddress: f.Address,
			Options:       []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Target, Addr: f.MAC[:]}},
		}, f.Address, dst
	}
	src, dst = f.Asker, f.Address
	if !src.IsValid() {
		src = linkLocal(f.MAC)
	}
	if f.Dst == (view.MAC{}) {
		dst = SolicitedNode(f.Address)
	}
	solicitation := &ndp.NeighborSolicitation{TargetAddress: f.Address}
	if !src.IsUnspecified() {
		solicitation.Options = []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: f.MAC[:]}}
	}
	return solicitation, src, dst
}

// decodeNDP makes the checks of RFC 4861, 7.1, which the kernel makes for its own sockets but not for a packet socket.
func decodeNDP(packet []byte, sender view.MAC) (Frame, bool) {
	if len(packet) < ipv6Header || packet[0]>>4 != 6 || packet[6] != protocolICMPv6 || packet[7] != neighbourHopLimit {
		return Frame{}, false
	}
	end := ipv6Header + int(binary.BigEndian.Uint16(packet[4:]))
	if end > len(packet) || end < ipv6Header+messageHeader {
		return Frame{}, false
	}
	src, dst, body := netip.AddrFrom16([16]byte(packet[8:])), netip.AddrFrom16([16]byte(packet[24:])), packet[ipv6Header:end]
	if src.IsMulticast() || src.Is4In6() || body[1] != 0 || !checksumHolds(packet[8:end]) {
		return Frame{}, false
	}
	direction := ndp.Source
	if body[0] == typeAdvertisement {
		direction = ndp.Target
	}
	mac, named, ok := linkLayerOption(body[messageHeader:], direction)
	if !named {
		mac = sender
	}
	f := Frame{Address: netip.AddrFrom16([16]byte(body[8:])), MAC: mac}
	solicited := body[4]&0x40 != 0
	switch {
	case body[0] == typeSolicitation:
		f.Kind, f.Asker = Question, src
		ok = ok && (!src.IsUnspecified() || (!named && dst == SolicitedNode(f.Address)))
	case body[0] != typeAdvertisement:
		ok = false
	case solicited:
		f.Kind, f.Asker = Answer, dst
		ok = ok && !dst.IsMulticast() && !dst.Is4In6()
	default:
		f.Kind = Announcement
	}
	return f, ok && !f.Address.Is4In6()
}

// linkLayerOption walks the options itself, because the library refuses a whole message over an option that it knows
// but finds odd, where a receiver must ignore every option that is not for this message.
func linkLayerOption(options []byte, direction ndp.Direction) (mac view.MAC, named, ok bool) {
	for len(options) > 0 {
		if len(options) < 2 || options[1] == 0 || int(options[1])*8 > len(options) {
			return mac, false, false
		}
		if ndp.Direction(options[0]) == direction && options[1] == 1 {
			mac, named = view.MAC(options[2:8]), true
		}
		options = options[int(options[1])*8:]
	}
	return mac, named, true
}

// checksumHolds verifies an ICMPv6 message that follows its source and destination addresses.
func checksumHolds(addressed []byte) bool {
	sum := uint32(protocolICMPv6 + len(addressed) - 32)
	for i, b := range addressed {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return sum == 0xffff
}
