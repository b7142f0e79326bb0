package forwarding

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// sendSYN opens a connection through the node with a MAC, and resets it before the application can see it. An ordinary
// socket would not do: this node's own rules would catch its packets.
func sendSYN(ctx context.Context, link string, mac view.MAC, target liveness.Target) (liveness.Reply, error) {
	device, err := net.InterfaceByName(link)
	if err != nil {
		return liveness.Silence, err
	}
	port, err := reservePort(target.From)
	if err != nil {
		return liveness.Silence, err
	}
	defer port.Close()
	syn := segment{from: port.Addr().(*net.TCPAddr).AddrPort(), to: target.To, sequence: rand.Uint32(), flags: flagSYN}
	conn, err := listenForReply(device, syn)
	if err != nil {
		return liveness.Silence, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	defer conn.Close()

	to := &packet.Addr{HardwareAddr: mac[:]}
	if _, err := conn.WriteTo(syn.packet(), to); err != nil {
		return liveness.Silence, errorUnlessDone(ctx, err)
	}
	reply := make([]byte, syn.ipHeaderLength()+tcpHeaderLength)
	if _, _, err := conn.ReadFrom(reply); err != nil {
		return liveness.Silence, errorUnlessDone(ctx, err)
	}
	if reply[syn.ipHeaderLength()+flagsOffset]&flagRST != 0 {
		return liveness.Refused, nil
	}
	reset := segment{from: syn.from, to: syn.to, sequence: syn.sequence + 1, flags: flagRST}
	_, err = conn.WriteTo(reset.packet(), to)
	return liveness.Accepted, errorUnlessDone(ctx, err)
}

// errorUnlessDone drops the error that comes of closing the socket when the test is over.
func errorUnlessDone(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

// reservePort returns a listener that drops everything. Without it the kernel would answer the reply with a reset of
// its own, and learn a neighbour entry for the Service's address, by which later tests could bypass this node's rules.
func reservePort(addr netip.Addr) (net.Listener, error) {
	dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var attached error
		err := conn.Control(func(fd uintptr) {
			attached = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll)
		})
		return errors.Join(err, attached)
	}}
	// A multipath socket takes no filter.
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", netip.AddrPortFrom(addr, 0).String())
}

// listenForReply opens a packet socket that receives only the TCP segment which acknowledges syn. It sees that segment
// before any firewall does.
func listenForReply(device *net.Interface, syn segment) (*packet.Conn, error) {
	etherType, protocolOffset := unix.ETH_P_IP, uint32(9)
	if syn.to.Addr().Is6() {
		etherType, protocolOffset = unix.ETH_P_IPV6, 6
	}
	tcp := uint32(syn.ipHeaderLength())
	ports := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, syn.to.Port()), syn.from.Port())
	filter, err := bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: protocolOffset, Size: 1},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: unix.IPPROTO_TCP, SkipTrue: 5},
		bpf.LoadAbsolute{Off: tcp, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: binary.BigEndian.Uint32(ports), SkipTrue: 3},
		bpf.LoadAbsolute{Off: tcp + acknowledgementOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpNotEqual, Val: syn.sequence + 1, SkipTrue: 1},
		bpf.RetConstant{Val: tcp + tcpHeaderLength},
		bpf.RetConstant{},
	})
	if err != nil {
		return nil, err
	}
	return packet.Listen(device, packet.Datagram, etherType, &packet.Config{Filter: filter})
}
