package controlplane

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// helloPort is the UDP port to which hellos go. No socket is bound to it.
const helloPort = 7474

// attachment is where a member is on the LAN.
type attachment struct {
	name  string
	index int
	own   netip.Prefix
}

// attach picks the link for an address: the named one, or else one on its subnet.
func attach(all []host.Interface, address netip.Addr, named string) (host.Interface, attachment, error) {
	var best host.Interface
	var at attachment
	better := func(i host.Interface, own netip.Prefix) bool {
		switch {
		case !at.own.IsValid():
			return true
		case own.Contains(address) != at.own.Contains(address):
			return own.Contains(address)
		}
		return best.NoCarrier && !i.NoCarrier
	}
	for _, i := range host.Usable(all, host.Hints{Named: []string{named}}) {
		for _, own := range i.Addresses {
			fits := own.Addr().IsGlobalUnicast() && own.Addr().BitLen() == address.BitLen() && !own.IsSingleIP()
			wanted := i.Name == named || (named == "" && own.Contains(address))
			if fits && wanted && own.Addr() != address && better(i, own) {
				best, at = i, attachment{i.Name, i.Index, own}
			}
		}
	}
	switch {
	case at.own.IsValid():
		return best, at, nil
	case named == "":
		return best, at, fmt.Errorf("no interface has an address of its own on the subnet of %s: "+
			"use a free address of the machines' subnet, or give --interface", address)
	}
	return best, at, fmt.Errorf("--interface %q is not an Ethernet interface that is up, "+
		"with an address of its own in the family of %s: see ip address", named, address)
}

// lan is a member's sockets on its link. Hellos go through a packet socket, so that no firewall of the host needs a
// rule for them.
type lan struct {
	attachment
	api          netip.AddrPort
	hellos, syns *packet.Conn
	reports      net.PacketConn
}

// everyone is the destination that all hosts of a link receive, and no router forwards.
func (l *lan) everyone() (netip.Addr, view.MAC) {
	if l.api.Addr().Is4() {
		return netip.AddrFrom4([4]byte{255, 255, 255, 255}), view.MAC{255, 255, 255, 255, 255, 255}
	}
	return netip.IPv6LinkLocalAllNodes(), view.MAC{0x33, 0x33, 0, 0, 0, 1}
}

func openLAN(ctx context.Context, at attachment, api netip.AddrPort) (*lan, error) {
	l := &lan{attachment: at, api: api}
	headers := segment.IPHeaderLength(api.Addr())
	opens := filter.Require(bpf.JumpEqual, segment.SYN,
		bpf.LoadAbsolute{Off: uint32(headers + segment.FlagsOffset), Size: 1},
		bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: segment.SYN | segment.ACK})
	bind := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) (inner error) {
		err := conn.Control(func(fd uintptr) { inner = unix.BindToDevice(int(fd), at.name) })
		return errors.Join(err, inner)
	}}
	everyone, _ := l.everyone()
	var errHellos, errSYNs, errReports error
	l.hellos, errHellos = l.listen(unix.IPPROTO_UDP, netip.AddrPortFrom(everyone, helloPort))
	l.syns, errSYNs = l.listen(unix.IPPROTO_TCP, api, opens)
	l.reports, errReports = bind.ListenPacket(ctx, "udp", netip.AddrPortFrom(at.own.Addr(), 0).String())
	for _, err := range []error{errHellos, errSYNs, errReports} {
		if err != nil {
			l.close()
			return nil, fmt.Errorf("interface %s: %w", at.name, err)
		}
	}
	return l, nil
}

// listen opens a socket for the packets to an address and port that have no options.
func (l *lan) listen(protocol uint32, to netip.AddrPort, more ...filter.Condition) (*packet.Conn, error) {
	addr, headers := to.Addr().AsSlice(), segment.IPHeaderLength(to.Addr())
	etherType, conditions := unix.ETH_P_IPV6, []filter.Condition{filter.Equal(6, 1, protocol)}
	if to.Addr().Is4() {
		etherType = unix.ETH_P_IP
		conditions = []filter.Condition{filter.Equal(9, 1, protocol), filter.Equal(0, 1, 0x45)}
	}
	conditions = append(conditions, filter.Equal(headers+2, 2, uint32(to.Port())))
	// The destination ends the IP header, in both families.
	for i := 0; i < len(addr); i += 4 {
		conditions = append(conditions, filter.Equal(headers-len(addr)+i, 4, binary.BigEndian.Uint32(addr[i:])))
	}
	return filter.Filter{
		Conditions: slices.Concat(conditions, filter.ForLink(l.index), more),
		Length:     headers + segment.UDPHeaderLength + longestHello,
	}.Listen(&net.Interface{Index: l.index, Name: l.name}, packet.Datagram, etherType)
}

// sendHello sends a hello to a MAC. Its IP destination is everyone all the same, so that it waits for no ARP, and no
// kernel answers that the port is closed. A failure counts as loss on the network.
func (l *lan) sendHello(h hello, to view.MAC) {
	everyone, _ := l.everyone()
	from := netip.AddrPortFrom(l.own.Addr(), helloPort)
	ip := segment.Datagram(from, netip.AddrPortFrom(everyone, helloPort), h.encode())
	_, _ = l.hellos.WriteTo(ip, &packet.Addr{HardwareAddr: to[:]})
}

// broadcastReport sends a report to the speakers of the other machines.
func (l *lan) broadcastReport(datagram []byte) {
	everyone, _ := l.everyone()
	_, _ = l.reports.WriteTo(datagram, &net.UDPAddr{IP: everyone.AsSlice(), Port: report.Port}) // another follows
}

// readHellos passes on the valid hellos, until the socket is closed.
func (l *lan) readHellos(heard func(hello)) {
	start := segment.IPHeaderLength(l.api.Addr()) + segment.UDPHeaderLength
	read(l.hellos, func(ip []byte, from view.MAC) {
		if len(ip) < start {
			return
		}
		if h, err := parseHello(ip[start:], from, l.api.Addr(), l.own); err == nil {
			heard(h)
		}
	})
}

// readSYNs passes on the clients that open a connection through this member, until the socket is closed.
func (l *lan) readSYNs(opened func(netip.AddrPort)) {
	headers, size := segment.IPHeaderLength(l.api.Addr()), l.api.Addr().BitLen()/8
	read(l.syns, func(ip []byte, _ view.MAC) {
		// The filter has seen that the packet is long enough.
		source, _ := netip.AddrFromSlice(ip[headers-2*size : headers-size])
		opened(netip.AddrPortFrom(source, binary.BigEndian.Uint16(ip[headers:])))
	})
}

func read(conn *packet.Conn, handle func(ip []byte, from view.MAC)) {
	for buffer := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(buffer)
		switch {
		case err == nil:
			var mac view.MAC
			copy(mac[:], from.(*packet.Addr).HardwareAddr)
			handle(buffer[:n], mac)
		// A link that goes down fails one read, and the socket works again when it is back.
		case !errors.Is(err, unix.ENETDOWN):
			return
		}
	}
}

func (l *lan) close() {
	for _, conn := range []*packet.Conn{l.hellos, l.syns} {
		if conn != nil {
			conn.Close()
		}
	}
	if l.reports != nil {
		l.reports.Close()
	}
}
