package forwarding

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
	tcpHeaderLength       = 20
	acknowledgementOffset = 8
	flagsOffset           = 13
	flagSYN, flagRST      = 0x02, 0x04
)

const hopLimit = 64

// segment is a TCP segment without data.
type segment struct {
	from, to netip.AddrPort
	sequence uint32
	flags    byte
}

func ipHeaderLength(addr netip.Addr) int {
	if addr.Is4() {
		return ipv4.HeaderLen
	}
	return ipv6.HeaderLen
}

// packet returns the segment in its IP packet.
func (s segment) packet() []byte {
	addresses := slices.Concat(s.from.Addr().AsSlice(), s.to.Addr().AsSlice())
	tcp := make([]byte, tcpHeaderLength)
	binary.BigEndian.PutUint16(tcp, s.from.Port())
	binary.BigEndian.PutUint16(tcp[2:], s.to.Port())
	binary.BigEndian.PutUint32(tcp[4:], s.sequence)
	tcp[12], tcp[flagsOffset] = tcpHeaderLength/4<<4, s.flags
	binary.BigEndian.PutUint16(tcp[14:], 0xffff) // the window
	// The pseudo-headers of IPv4 and IPv6 differ only in zeros and in order, so they have the same sum.
	pseudoHeader := slices.Concat(addresses, []byte{0, unix.IPPROTO_TCP, 0, tcpHeaderLength})
	binary.BigEndian.PutUint16(tcp[16:], checksum(slices.Concat(pseudoHeader, tcp)))

	if s.to.Addr().Is6() {
		return slices.Concat([]byte{0x60, 0, 0, 0, 0, tcpHeaderLength, unix.IPPROTO_TCP, hopLimit}, addresses, tcp)
	}
	ip := []byte{0x45, 0, 0, ipv4.HeaderLen + tcpHeaderLength, 0, 0, 0, 0, hopLimit, unix.IPPROTO_TCP, 0, 0}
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
