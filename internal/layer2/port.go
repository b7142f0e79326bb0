package layer2

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// receiveBuffer holds 5,000 frames even from a card that takes 2 KiB for each. The kernel's default holds 250.
	receiveBuffer = 8 << 20
	// ARP and NDP are short, whatever the MTU.
	longestFrame = 1514
)

// port is the sockets of one link.
type port struct {
	name  string
	index int
	mac   view.MAC

	arp, ndp     *packet.Conn
	echo4, echo6 *echoSocket // echo6 is nil on a kernel without IPv6
	groups       *groups

	cancel context.CancelFunc
}

func (w *Wire) openPort(i host.Interface) (*port, error) {
	ctx, cancel := context.WithCancel(context.Background())
	p := &port{name: i.Name, index: i.Index, mac: i.MAC, groups: newGroups(i.Index), cancel: cancel}
	var errARP, errNDP, errEcho error
	p.arp, errARP = listenFrames(i, unix.ETH_P_ARP)
	// A solicitation that is sent to an address which the kernel does not have reaches no ICMPv6 socket.
	p.ndp, errNDP = listenFrames(i, unix.ETH_P_IPV6, neighbourDiscovery...)
	p.echo4, p.echo6, errEcho = listenEchoes(i.Name)
	for _, err := range []error{errARP, errNDP, errEcho} {
		if err != nil {
			w.closePort(p)
			return nil, fmt.Errorf("interface %s: %w", i.Name, err)
		}
	}
	w.tasks.Go(func() { w.readFrames(ctx, p, p.arp) })
	w.tasks.Go(func() { w.readFrames(ctx, p, p.ndp) })
	if p.echo6 != nil {
		w.tasks.Go(func() { p.groups.run(ctx, w.log.With("link", i.Name)) })
	}
	return p, nil
}

// closePort does not wait for the kernel, which takes tens of milliseconds over each packet socket.
func (w *Wire) closePort(p *port) {
	p.cancel()
	for _, conn := range []*packet.Conn{p.arp, p.ndp} {
		if conn != nil {
			w.tasks.Go(func() { conn.Close() })
		}
	}
	for _, socket := range []*echoSocket{p.echo4, p.echo6} {
		if socket != nil {
			unix.Close(socket.fd)
		}
	}
}

// neighbourDiscovery keeps the node's IPv6 traffic out of the socket: only ICMPv6 types 135 and 136 pass.
var neighbourDiscovery = []filter.Condition{
	filter.Equal(20, 1, unix.IPPROTO_ICMPV6),
	filter.Require(bpf.JumpGreaterOrEqual, 135, bpf.LoadAbsolute{Off: 54, Size: 1}),
	filter.Require(bpf.JumpLessOrEqual, 136, bpf.LoadAbsolute{Off: 54, Size: 1}),
}

func listenFrames(i host.Interface, etherType int, conditions ...filter.Condition) (*packet.Conn, error) {
	wanted := filter.Filter{Conditions: append(filter.ForLink(i.Index), conditions...), Length: longestFrame}
	conn, err := wanted.Listen(&net.Interface{Index: i.Index, Name: i.Name}, packet.Raw, etherType)
	if err != nil {
		return nil, err
	}
	return conn, withDescriptor(conn, enlargeBuffer)
}

// enlargeBuffer gives a socket receiveBuffer. Without NET_ADMIN it gets no more than net.core.rmem_max.
func enlargeBuffer(fd int) error {
	err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, receiveBuffer)
	if errors.Is(err, unix.EPERM) {
		return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, receiveBuffer)
	}
	return err
}

func withDescriptor(conn syscall.Conn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var inner error
	err = raw.Control(func(fd uintptr) { inner = use(int(fd)) })
	return errors.Join(err, inner)
}

// readFrames reads the descriptor itself, so that an answer can be written to it without waiting.
func (w *Wire) readFrames(ctx context.Context, p *port, conn syscall.Conn) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return // the port has been closed already
	}
	in := make([]byte, longestFrame)
	// The read ends with an error when the port is closed.
	_ = raw.Read(func(fd uintptr) (done bool) {
		for ctx.Err() == nil {
			// A link that goes down fails one read, and the socket works again when it is back.
			switch n, err := read(int(fd), in); {
			case err == nil:
				w.receive(p, int(fd), in[:n])
			case errors.Is(err, unix.EAGAIN):
				return false
			}
		}
		return true
	})
}

// send never waits: a link that has stopped sending would otherwise hold up all the others.
func (p *port) send(f frame.Frame) error {
	if f.Kind == frame.Echo {
		return p.sendEcho(f)
	}
	conn := p.arp
	if f.Address.Is6() {
		conn = p.ndp
	}
	return withDescriptor(conn, func(fd int) error { return writeFrame(fd, f) })
}

func writeFrame(socket int, f frame.Frame) error {
	raw, err := frame.Encode(f)
	if err != nil {
		return err
	}
	return os.NewSyscallError("write", write(socket, raw))
}
