package frame

import (
	"encoding/binary"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	ipv6Header     = 40
	protocolICMPv6 = 58
	// A router lowers the hop limit, so only a neighbour can deliver this one (RFC 4861, 3.1).
	neighbourHopLimit = 255

	typeSolicitation  = 135
	typeAdvertisement = 136
	flagSolicited     = 0x40
	flagOverride      = 0x20
	optionSource      = 1
	optionTarget      = 2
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

// message is a solicitation or an advertisement, less its target and its option's MAC.
type message struct {
	kind, flags byte
	// option is the type of the link-layer option, or 0 for none.
	option   byte
	src, dst netip.Addr
}

func ndpMessage(f Frame) message {
	if f.Kind != Question {
		m := message{kind: typeAdvertisement, option: optionTarget, src: f.Address, dst: netip.IPv6LinkLocalAllNodes()}
		if f.Kind == Answer {
			m.flags, m.dst = flagSolicited, f.Asker
		}
		// A node that answers for another must not outbid the owner's own word (RFC 4861, 7.2.8).
		if f.MAC == f.Src {
			m.flags |= flagOverride
		}
		return m
	}
	m := message{kind: typeSolicitation, src: f.Asker, dst: f.Address}
	if !m.src.IsValid() {
		m.src = linkLocal(f.MAC)
	}
	if f.Dst == (view.MAC{}) {
		m.dst = SolicitedNode(f.Address)
	}
	if !m.src.IsUnspecified() {
		m.option = optionSource
	}
	return m
}

func appendNDP(raw []byte, f Frame) []byte {
	m := ndpMessage(f)
	src, dst, target := m.src.As16(), m.dst.As16(), f.Address.As16()
	raw = appendEthernet(raw, f, view.MAC{0x33, 0x33, dst[12], dst[13], dst[14], dst[15]}, TypeIPv6)
	start := len(raw)
	raw = append(append(append(raw, 6<<4, 0, 0, 0, 0, 0, protocolICMPv6, neighbourHopLimit), src[:]...), dst[:]...)
	raw = append(append(raw, m.kind, 0, 0, 0, m.flags, 0, 0, 0), target[:]...)
	if m.option != 0 {
		raw = append(append(raw, m.option, 1), f.MAC[:]...)
	}
	packet := raw[start:]
	binary.BigEndian.PutUint16(packet[4:], uint16(len(packet)-ipv6Header))
	binary.BigEndian.PutUint16(packet[ipv6Header+2:], checksum(packet[8:]))
	return raw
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
	if src.IsMulticast() || src.Is4In6() || body[1] != 0 || checksum(packet[8:end]) != 0 {
		return Frame{}, false
	}
	option := byte(optionSource)
	if body[0] == typeAdvertisement {
		option = optionTarget
	}
	mac, named, ok := linkLayerOption(body[messageHeader:], option)
	if !named {
		mac = sender
	}
	f := Frame{Address: netip.AddrFrom16([16]byte(body[8:])), MAC: mac}
	solicited := body[4]&flagSolicited != 0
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

// linkLayerOption ignores every option but the one wanted, as a receiver must.
func linkLayerOption(options []byte, wanted byte) (mac view.MAC, named, ok bool) {
	for len(options) > 0 {
		if len(options) < 2 || options[1] == 0 || int(options[1])*8 > len(options) {
			return mac, false, false
		}
		if options[0] == wanted && options[1] == 1 {
			mac, named = view.MAC(options[2:8]), true
		}
		options = options[int(options[1])*8:]
	}
	return mac, named, true
}

// checksum is that of an ICMPv6 message that follows its source and destination addresses. It is 0 if the message
// already has the right one.
func checksum(addressed []byte) uint16 {
	sum := uint32(protocolICMPv6 + len(addressed) - 32)
	for i, b := range addressed {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
