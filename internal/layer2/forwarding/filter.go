package forwarding

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
)

func ports(from, to uint16) uint32 { return uint32(from)<<16 | uint32(to) }

// repliesTo matches the segments that acknowledge a SYN.
func repliesTo(syn segment.Segment) []filter.Condition {
	tcp := segment.IPHeaderLength(syn.To.Addr())
	return []filter.Condition{
		filter.Equal(tcp, 4, ports(syn.To.Port(), syn.From.Port())),
		filter.Equal(tcp+segment.AcknowledgementOffset, 4, syn.Sequence+1),
	}
}

// segmentsTo matches the segments from a port to a server.
func segmentsTo(server netip.AddrPort, fromPort uint16) []filter.Condition {
	// The destination ends the IP header, in both families.
	addr, tcp := server.Addr().AsSlice(), segment.IPHeaderLength(server.Addr())
	conditions := []filter.Condition{filter.Equal(tcp, 4, ports(fromPort, server.Port()))}
	for i := 0; i < len(addr); i += 4 {
		conditions = append(conditions, filter.Equal(tcp-len(addr)+i, 4, binary.BigEndian.Uint32(addr[i:])))
	}
	return conditions
}

// listen opens a packet socket that receives the headers of the TCP segments which meet the conditions, in the family
// of addr. It sees those that come in before any firewall does.
func listen(device *net.Interface, etherType int, addr netip.Addr, meet []filter.Condition) (*packet.Conn, error) {
	protocolOffset := 9
	if addr.Is6() {
		protocolOffset = 6
	}
	return filter.Filter{
		Conditions: append(meet, filter.Equal(protocolOffset, 1, unix.IPPROTO_TCP)),
		Length:     segment.IPHeaderLength(addr) + segment.HeaderLength,
	}.Listen(device, packet.Datagram, etherType)
}
