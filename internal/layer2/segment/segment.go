// Package segment makes TCP segments without data, and UDP datagrams, for packet sockets.
package segment

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"
)

// The layout of a TCP header without options (RFC 9293, 3.1).
const (
	HeaderLength          = 20
	AcknowledgementOffset = 8
	FlagsOffset           = 13
)

// The flags.
const (
	SYN = 0x02
	RST = 0x04
	ACK = 0x10
)

// UDPHeaderLength is that of RFC 768.
const UDPHeaderLength = 8

const usualHopLimit = 64

// Segment is a TCP segment without data.
type Segment struct {
	From, To netip.AddrPort
	Sequence uint32
	Flags    byte
	// HopLimit, if it is not zero, replaces the usual one.
	HopLimit byte
}

// IPHeaderLength is that of a packet without options, in the family of an address.
func IPHeaderLength(addr netip.Addr) int {
	if addr.Is4() {
		return ipv4.HeaderLen
	}
	return ipv6.HeaderLen
}

// Packet returns the segment in its IP packet.
func (s Segment) Packet() []byte {
	tcp := make([]byte, HeaderLength)
	binary.BigEndian.PutUint16(tcp, s.From.Port())
	binary.BigEndian.PutUint16(tcp[2:], s.To.Port())
	binary.BigEndian.PutUint32(tcp[4:], s.Sequence)
	tcp[12], tcp[FlagsOffset] = HeaderLength/4<<4, s.Flags
	binary.BigEndian.PutUint16(tcp[14:], 0xffff) // the window
	return wrap(slices.Concat(s.From.Addr().AsSlice(), s.To.Addr().AsSlice()), tcp, cmp.Or(s.HopLimit, usualHopLimit))
}

// BareACK returns an acknowledgement that says what the headers of a TCP packet say, and has no data or options. It
// returns nil for any other packet, and for one with IP options or extension headers.
func BareACK(packet []byte, hopLimit byte) []byte {
	var addresses, tcp []byte
	switch {
	case len(packet) >= ipv4.HeaderLen+HeaderLength && packet[0] == 0x45 && packet[9] == unix.IPPROTO_TCP:
		addresses, tcp = packet[12:ipv4.HeaderLen], packet[ipv4.HeaderLen:]
	case len(packet) >= ipv6.HeaderLen+HeaderLength && packet[0]>>4 == ipv6.Version && packet[6] == unix.IPPROTO_TCP:
		addresses, tcp = packet[8:ipv6.HeaderLen], packet[ipv6.HeaderLen:]
	default:
		return nil
	}
	// The header ends with its length and flags, the window, the checksum and the urgent pointer.
	tcp = slices.Concat(tcp[:12], []byte{HeaderLength / 4 << 4, ACK}, tcp[14:16], make([]byte, 4))
	return wrap(addresses, tcp, hopLimit)
}

// Advanced returns a copy of the headers of a TCP packet, with these amounts added to its two numbers. The packet must
// be one that BareACK takes. Its checksum is left as it was.
func Advanced(packet []byte, sequence, acknowledgement uint32) []byte {
	packet = slices.Clone(packet)
	tcp := packet[ipv4.HeaderLen:]
	if packet[0]>>4 == ipv6.Version {
		tcp = packet[ipv6.HeaderLen:]
	}
	for offset, amount := range map[int]uint32{4: sequence, AcknowledgementOffset: acknowledgement} {
		binary.BigEndian.PutUint32(tcp[offset:], binary.BigEndian.Uint32(tcp[offset:])+amount)
	}
	return packet
}

// Datagram returns a UDP datagram in its IP packet.
func Datagram(from, to netip.AddrPort, data []byte) []byte {
	addresses := slices.Concat(from.Addr().AsSlice(), to.Addr().AsSlice())
	udp := append(make([]byte, UDPHeaderLength), data...)
	binary.BigEndian.PutUint16(udp, from.Port())
	binary.BigEndian.PutUint16(udp[2:], to.Port())
	binary.BigEndian.PutUint16(udp[4:], uint16(len(udp)))
	// Zero would mean that there is no checksum.
	binary.BigEndian.PutUint16(udp[6:], cmp.Or(transportChecksum(addresses, unix.IPPROTO_UDP, udp), 0xffff))
	return ipPacket(addresses, unix.IPPROTO_UDP, usualHopLimit, udp)
}

// wrap gives a TCP header its checksum, and an IP header with the source's and the destination's address.
func wrap(addresses, tcp []byte, hopLimit byte) []byte {
	binary.BigEndian.PutUint16(tcp[16:], transportChecksum(addresses, unix.IPPROTO_TCP, tcp))
	return ipPacket(addresses, unix.IPPROTO_TCP, hopLimit, tcp)
}

func ipPacket(addresses []byte, protocol, hopLimit byte, payload []byte) []byte {
	if len(addresses) == 2*net.IPv6len {
		ip := slices.Concat([]byte{0x60, 0, 0, 0, 0, 0, protocol, hopLimit}, addresses, payload)
		binary.BigEndian.PutUint16(ip[4:], uint16(len(payload)))
		return ip
	}
	ip := slices.Concat([]byte{0x45, 0, 0, 0, 0, 0, 0, 0, hopLimit, protocol, 0, 0}, addresses, payload)
	binary.BigEndian.PutUint16(ip[2:], uint16(len(ip)))
	binary.BigEndian.PutUint16(ip[10:], checksum(ip[:ipv4.HeaderLen]))
	return ip
}

func transportChecksum(addresses []byte, protocol byte, payload []byte) uint16 {
	// The pseudo-headers of IPv4 and IPv6 differ only in zeros and in order, so they have the same sum.
	length := binary.BigEndian.AppendUint16(nil, uint16(len(payload)))
	padding := make([]byte, len(payload)%2)
	return checksum(slices.Concat(addresses, []byte{0, protocol}, length, payload, padding))
}

// checksum is that of RFC 1071, for an even number of bytes.
func checksum(data []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(data, 2) {
		sum += uint32(binary.BigEndian.Uint16(word))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}
