package layer2

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"

	"go4.org/netipx"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

// echoID tells the replies to a speaker's probes from those to anyone else's ping. Being constant, it also keeps each
// stream to one conntrack entry.
const echoID = 0xfa1e

// listenEchoes opens raw ICMP sockets. A packet socket for IPv4 would make the kernel clone every packet of the node.
func listenEchoes(ctx context.Context, link string) (v4, v6 *net.IPConn, err error) {
	listen := func(network string) (*net.IPConn, error) {
		conn, err := new(net.ListenConfig).ListenPacket(ctx, network, "")
		if err != nil {
			return nil, err
		}
		ip := conn.(*net.IPConn)
		return ip, withDescriptor(ip, func(fd int) error { return unix.BindToDevice(fd, link) })
	}
	if v4, err = listen("ip4:1"); err != nil {
		return v4, nil, err
	}
	var filter4 ipv4.ICMPFilter
	filter4.SetAll(true)
	filter4.Accept(ipv4.ICMPTypeEchoReply)
	if err := ipv4.NewPacketConn(v4).SetICMPFilter(&filter4); err != nil {
		return v4, nil, err
	}
	if v6, err = listen("ip6:58"); errors.Is(err, unix.EAFNOSUPPORT) {
		return v4, nil, nil
	} else if err != nil {
		return v4, v6, err
	}
	var filter6 ipv6.ICMPFilter
	filter6.SetAll(true)
	filter6.Accept(ipv6.ICMPTypeEchoReply)
	return v4, v6, ipv6.NewPacketConn(v6).SetICMPFilter(&filter6)
}

func (p *port) sendEcho(to netip.Addr) error {
	body := &icmp.Echo{ID: echoID, Data: []byte("fairlead")}
	conn, message := p.echo6, icmp.Message{Type: ipv6.ICMPTypeEchoRequest, Body: body}
	var destination unix.Sockaddr = &unix.SockaddrInet6{Addr: to.As16(), ZoneId: uint32(p.index)}
	if to.Is4() {
		conn, message.Type, destination = p.echo4, ipv4.ICMPTypeEcho, &unix.SockaddrInet4{Addr: to.As4()}
	}
	if conn == nil {
		return unix.EAFNOSUPPORT
	}
	raw, err := message.Marshal(nil)
	if err != nil {
		return err
	}
	// Without DONTROUTE an echo could reach the node through a router, and show a dead link as alive.
	const flags = unix.MSG_DONTWAIT | unix.MSG_DONTROUTE
	return withDescriptor(conn, func(fd int) error { return unix.Sendto(fd, raw, flags, destination) })
}

func (w *Wire) readEchoes(ctx context.Context, p *port, conn *net.IPConn) {
	buffer := make([]byte, 128)
	for ctx.Err() == nil {
		n, from, err := conn.ReadFromIP(buffer)
		if err != nil || n < 8 || binary.BigEndian.Uint16(buffer[4:]) != echoID {
			continue
		}
		if addr, ok := netipx.FromStdIP(from.IP); ok {
			w.deliver(w.echoes, Heard{p.name, frame.Frame{Kind: frame.EchoReply, Address: addr}})
		}
	}
}
