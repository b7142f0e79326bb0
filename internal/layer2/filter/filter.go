// Package filter builds the BPF programs that keep all but the wanted packets out of a socket. It needs Linux.
package filter

import (
	"net"
	"os"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Condition is a piece of a program that drops a packet or goes on.
type Condition []bpf.Instruction

// Require drops a packet unless the value that the instructions load passes a test.
func Require(test bpf.JumpTest, value uint32, load ...bpf.Instruction) Condition {
	return append(load, bpf.JumpIf{Cond: test, Val: value, SkipTrue: 1}, bpf.RetConstant{})
}

// Equal drops a packet unless it has a value at an offset. The size is 1, 2 or 4 bytes.
func Equal(offset, size int, value uint32) Condition {
	return Require(bpf.JumpEqual, value, bpf.LoadAbsolute{Off: uint32(offset), Size: size})
}

// ForLink drops the frames that a packet socket gets although they are not for its link. Those for another MAC, or for
// a VLAN that has no device here, are marked as another host's. Those for a VLAN or macvlan that does have one come
// under that device's index.
func ForLink(index int) []Condition {
	return []Condition{
		Require(bpf.JumpLessThan, unix.PACKET_OTHERHOST, bpf.LoadExtension{Num: bpf.ExtType}),
		Require(bpf.JumpEqual, uint32(index), bpf.LoadExtension{Num: bpf.ExtInterfaceIndex}),
	}
}

// Filter passes the packets that meet all of its conditions. The zero Filter passes none.
type Filter struct {
	Conditions []Condition
	// Length is the most bytes that are passed of a packet.
	Length int
}

func (f Filter) assemble() ([]bpf.RawInstruction, error) {
	var program []bpf.Instruction
	for _, condition := range f.Conditions {
		program = append(program, condition...)
	}
	return bpf.Assemble(append(program, bpf.RetConstant{Val: uint32(f.Length)}))
}

// Listen opens a packet socket that has the filter from its first packet on.
func (f Filter) Listen(device *net.Interface, kind packet.Type, etherType int) (*packet.Conn, error) {
	program, err := f.assemble()
	if err != nil {
		return nil, err
	}
	return packet.Listen(device, kind, etherType, &packet.Config{Filter: program})
}

// Attach gives an open socket the filter.
func (f Filter) Attach(fd int) error {
	program, err := f.assemble()
	if err != nil {
		return err
	}
	raw := make([]unix.SockFilter, len(program))
	for i, in := range program {
		raw[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return os.NewSyscallError("setsockopt", unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER,
		&unix.SockFprog{Len: uint16(len(raw)), Filter: &raw[0]}))
}
