package forwarding

import (
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A word is four bytes that an IP packet must have at an offset.
type word struct {
	offset int
	value  uint32
}

func ports(from, to uint16) uint32 { return uint32(from)<<16 | uint32(to) }

// repliesTo matches the segments that acknowledge a SYN.
func repliesTo(syn segment) []word {
	tcp := ipHeaderLength(syn.to.Addr())
	return []word{{tcp, ports(syn.to.Port(), syn.from.Port())}, {tcp + acknowledgementOffset, syn.sequence + 1}}
}

// segmentsTo matches the segments from a port to a server.
func segmentsTo(server netip.AddrPort, fromPort uint16) []word {
	// The destination ends the IP header, in both families.
	addr, tcp := server.Addr().AsSlice(), ipHeaderLength(server.Addr())
	words := []word{{tcp, ports(fromPort, server.Port())}}
	for i := 0; i < len(addr); i += 4 {
		words = append(words, word{tcp - len(addr) + i, binary.BigEndian.Uint32(addr[i:])})
	}
	return words
}

// listen opens a packet socket that receives the headers of the TCP segments which have all the words, in the family of
// addr. It sees those that come in before any firewall does.
func listen(device *net.Interface, etherType int, addr netip.Addr, words []word) (*packet.Conn, error) {
	protocolOffset := uint32(9)
	if addr.Is6() {
		protocolOffset = 6
	}
	// dropUnless goes on if the loaded value is right, and else ends with a length of zero.
	dropUnless := func(value uint32) []bpf.Instruction {
		return []bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1}, bpf.RetConstant{}}
	}
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: protocolOffset, Size: 1}}
	program = append(program, dropUnless(unix.IPPROTO_TCP)...)
	for _, w := range words {
		program = append(program, bpf.LoadAbsolute{Off: uint32(w.offset), Size: 4})
		program = append(program, dropUnless(w.value)...)
	}
	filter, err := bpf.Assemble(append(program, bpf.RetConstant{Val: uint32(ipHeaderLength(addr) + tcpHeaderLength)}))
	if err != nil {
		return nil, err
	}
	return packet.Listen(device, packet.Datagram, etherType, &packet.Config{Filter: filter})
}
