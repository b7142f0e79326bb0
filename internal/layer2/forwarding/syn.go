package forwarding

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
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
	syn := segment.Segment{
		From: port.Addr().(*net.TCPAddr).AddrPort(), To: target.To, Sequence: rand.Uint32(), Flags: segment.SYN,
	}
	etherType := unix.ETH_P_IP
	if target.To.Addr().Is6() {
		etherType = unix.ETH_P_IPV6
	}
	conn, err := listen(device, etherType, target.To.Addr(), repliesTo(syn))
	if err != nil {
		return liveness.Silence, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	defer conn.Close()

	to := &packet.Addr{HardwareAddr: mac[:]}
	if _, err := conn.WriteTo(syn.Packet(), to); err != nil {
		return liveness.Silence, errorUnlessDone(ctx, err)
	}
	tcp := segment.IPHeaderLength(target.To.Addr())
	reply := make([]byte, tcp+segment.HeaderLength)
	if _, _, err := conn.ReadFrom(reply); err != nil {
		return liveness.Silence, errorUnlessDone(ctx, err)
	}
	if reply[tcp+segment.FlagsOffset]&segment.RST != 0 {
		return liveness.Refused, nil
	}
	reset := segment.Segment{From: syn.From, To: syn.To, Sequence: syn.Sequence + 1, Flags: segment.RST}
	_, err = conn.WriteTo(reset.Packet(), to)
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
// its own.
func reservePort(addr netip.Addr) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		var attached error
		err := conn.Control(func(fd uintptr) { attached = filter.Filter{}.Attach(int(fd)) })
		return errors.Join(err, attached)
	}}
	// A multipath socket takes no filter.
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", netip.AddrPortFrom(addr, 0).String())
}
