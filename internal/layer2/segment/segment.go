// Package segment makes TCP segments without data, for packet sockets.
package segment

import (
	"encoding/binary"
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
const SYN, RST, ACK = 0x02, 0x04, 0x10

const hopLimit = 64

// Segment is a TCP segment without data.
type Segment struct {
	From, To netip.AddrPort
	Sequence uint32
	Flags    byte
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
	addresses := slices.Concat(s.From.Addr().AsSlice(), s.To.Addr().AsSlice())
	tcp := make([]byte, HeaderLength)
	binary.BigEndian.PutUint16(tcp, s.From.Port())
	binary.BigEndian.PutUint16(tcp[2:], s.To.Port())
	binary.BigEndian.PutUint32(tcp[4:], s.Sequence)
	tcp[12], tcp[FlagsOffset] = HeaderLength/4<<4, s.Flags
	binary.BigEndian.PutUint16(tcp[14:], 0xffff) // the window
	// The pseudo-headers of IPv4 and IPv6 differ only in zeros and in order, so they have the same sum.
	pseudoHeader := slices.Concat(addresses, []byte{0, unix.IPPROTO_TCP, 0, HeaderLength})
	binary.BigEndian.PutUint16(tcp[16:], checksum(slices.Concat(pseudoHeader, tcp)))

	if s.To.Addr().Is6() {
		return slices.Concat([]byte{0x60, 0, 0, 0, 0, HeaderLength, unix.IPPROTO_TCP, hopLimit}, addresses, tcp)
	}
	ip := []byte{0x45, 0, 0, ipv4.HeaderLen + HeaderLength, 0, 0, 0, 0, hopLimit, unix.IPPROTO_TCP, 0, 0}
	ip = append(ip, addresses...)
	binary.BigEndian.PutUint16(ip[10:], checksum(ip))
	return append(ip, tcp...)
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
