package layer2

import (
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// echoID tells a speaker's probes, and the replies to them, from anyone else's ping. Being constant, it also keeps
	// each stream to one conntrack entry.
	echoID = 0xfa1e
	// echoText is for whoever finds the echoes in a capture.
	echoText = "fairlead"
	// echoesPerRead is about what a socket can hold. It bounds the time that a flood can take from the caller.
	echoesPerRead = 256
)

// echoSocket is a raw ICMP socket on one link. A packet socket would make the kernel clone every packet of the node.
// It is a bare descriptor, because Go's poller would wake the process for each reply, at more cost than all else that
// an idle speaker does.
type echoSocket struct {
	fd int
	// request is the family's type for an echo request.
	request icmp.Type
}

// listenEchoes opens a socket for IPv4 and, if the kernel has IPv6, one for that.
func listenEchoes(link string) (v4, v6 *echoSocket, err error) {
	v4, v6 = &echoSocket{request: ipv4.ICMPTypeEcho}, &echoSocket{request: ipv6.ICMPTypeEchoRequest}
	// Only an IPv4 socket gets the IP header.
	if v4.fd, err = openICMP(link, unix.AF_INET, unix.IPPROTO_ICMP, bpf.LoadMemShift{}); err != nil {
		return nil, nil, err
	}
	v6.fd, err = openICMP(link, unix.AF_INET6, unix.IPPROTO_ICMPV6, bpf.LoadConstant{Dst: bpf.RegX})
	switch {
	case errors.Is(err, unix.EAFNOSUPPORT):
		return v4, nil, nil
	case err != nil:
		return v4, nil, err
	}
	return v4, v6, nil
}

// openICMP opens a socket for the messages that have echoID. findMessage loads their offset in a packet.
func openICMP(link string, family, protocol int, findMessage bpf.Instruction) (int, error) {
	fd, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	hasID := filter.Require(bpf.JumpEqual, echoID, findMessage, bpf.LoadIndirect{Off: 4, Size: 2})
	wanted := filter.Filter{Conditions: []filter.Condition{hasID}, Length: longestFrame}
	if err := errors.Join(wanted.Attach(fd), unix.BindToDevice(fd, link)); err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// sendEcho sends a request, whose sequence number is the frame's Interval in milliseconds. A relay's step and
// MAC follow the text.
func (p *port) sendEcho(f frame.Frame) error {
	socket := p.echo6
	if f.Address.Is4() {
		socket = p.echo4
	}
	if socket == nil {
		return unix.EAFNOSUPPORT
	}
	body := &icmp.Echo{ID: echoID, Seq: int(f.Interval.Milliseconds()), Data: []byte(echoText)}
	if f.Relay != 0 {
		body.Data = append(append(body.Data, byte(f.Relay)), f.MAC[:]...)
	}
	raw, err := (&icmp.Message{Type: socket.request, Body: body}).Marshal(nil)
	if err != nil {
		return err
	}
	// An echo that reached the node through a router would show a dead link as alive.
	return sendOnLink(socket.fd, raw, f.Address, p.index)
}

// Echoes returns the other speakers' probes, and the replies to this one's, that have come since it was last called.
// Nothing signals their arrival: call it before probes are judged.
func (w *Wire) Echoes() (heard []Heard) {
	for _, p := range w.ports {
		for _, socket := range []*echoSocket{p.echo4, p.echo6} {
			if socket != nil {
				heard = socket.read(p.name, heard)
			}
		}
	}
	return heard
}

func (s *echoSocket) read(link string, heard []Heard) []Heard {
	var buffer [128]byte
	for range echoesPerRead {
		n, from, err := receiveFrom(s.fd, buffer[:])
		if err != nil {
			break
		}
		if f, ok := s.decode(buffer[:n], from); ok {
			heard = append(heard, Heard{link, f})
		}
	}
	return heard
}

func (s *echoSocket) decode(packet []byte, from netip.Addr) (f frame.Frame, ok bool) {
	if f.Address = from; from.Is4() {
		packet = packet[4*(packet[0]&0x0f):]
	}
	message, err := icmp.ParseMessage(s.request.Protocol(), packet)
	if err != nil {
		return f, false
	}
	echo, isEcho := message.Body.(*icmp.Echo)
	if !isEcho || echo.ID != echoID {
		return f, false
	}
	if f.Kind = frame.EchoReply; message.Type == s.request {
		f.Kind, f.Interval = frame.Echo, time.Duration(echo.Seq)*time.Millisecond
		if len(echo.Data) == len(echoText)+1+len(f.MAC) {
			f.Relay, f.MAC = frame.Relay(echo.Data[len(echoText)]), view.MAC(echo.Data[len(echoText)+1:])
		}
	}
	return f, true
}
