// Package socket carries the packets of package dhcp, on packet sockets: it needs NET_RAW, and no address on a link.
package socket

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv4/nclient4"
	"github.com/mdlayher/ethernet"
	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/dhcp"
	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// backlog holds the replies to a full pool's clients several times over. What does not fit is asked for again.
	backlog       = 1024
	longestPacket = 1514
	// writeLimit keeps a link that has stopped sending from holding up the speaker.
	writeLimit = 20 * time.Millisecond
)

// Sockets has the sockets of the links that are in use, and none while there is no lease. One goroutine uses it.
type Sockets struct {
	log     *slog.Logger
	ports   map[string]*port
	heard   chan dhcp.Heard
	tasks   sync.WaitGroup
	lastErr string
}

type port struct {
	device   *net.Interface
	udp, arp net.PacketConn
}

// New makes Sockets with none open.
func New(log *slog.Logger) *Sockets {
	return &Sockets{log: log, ports: map[string]*port{}, heard: make(chan dhcp.Heard, backlog)}
}

// Receive returns what has arrived since the last call.
func (s *Sockets) Receive() []dhcp.Heard {
	var heard []dhcp.Heard
	for range len(s.heard) {
		heard = append(heard, <-s.heard)
	}
	return heard
}

// Send broadcasts packets, and then closes the sockets of all links but those to keep.
func (s *Sockets) Send(packets []dhcp.Packet, keep []string) {
	for _, p := range packets {
		err := s.send(p)
		// A link that was made again has a new index, which the old sockets know nothing of.
		if err != nil {
			s.closePort(p.Link)
			err = s.send(p)
		}
		if err != nil && err.Error() != s.lastErr {
			s.lastErr = err.Error()
			s.log.Warn("cannot send DHCP", "link", p.Link, "error", err)
		}
	}
	for link := range s.ports {
		if !slices.Contains(keep, link) {
			s.closePort(link)
		}
	}
}

// Close closes all sockets. It releases no lease.
func (s *Sockets) Close() {
	s.Send(nil, nil)
	s.tasks.Wait()
}

func (s *Sockets) send(p dhcp.Packet) error {
	if s.ports[p.Link] == nil {
		if err := s.openPort(p.Link); err != nil {
			return err
		}
	}
	port := s.ports[p.Link]
	if p.Message != nil {
		return write(port.udp, p.Message.ToBytes(), &net.UDPAddr{IP: net.IPv4bcast, Port: dhcpv4.ServerPort})
	}
	mac, _ := view.ParseMAC(port.device.HardwareAddr.String())
	raw, err := frame.Encode(frame.Frame{
		Kind: frame.Question, Src: mac, MAC: mac, Address: p.Probe, Asker: netip.IPv4Unspecified(),
	})
	if err != nil {
		return err
	}
	return write(port.arp, raw, &packet.Addr{HardwareAddr: ethernet.Broadcast})
}

func write(conn net.PacketConn, data []byte, to net.Addr) error {
	if err := conn.SetWriteDeadline(time.Now().Add(writeLimit)); err != nil {
		return err
	}
	_, err := conn.WriteTo(data, to)
	return err
}

// toClients passes UDP to the DHCP client port, counting from the IP header.
var toClients = filter.Filter{Length: longestPacket, Conditions: []filter.Condition{
	filter.Equal(9, 1, unix.IPPROTO_UDP),
	filter.Require(bpf.JumpEqual, dhcpv4.ClientPort, bpf.LoadMemShift{}, bpf.LoadIndirect{Off: 2, Size: 2}),
}}

// toProbes passes ARP whose target address is 0.0.0.0, counting from the Ethernet header.
var toProbes = filter.Filter{Length: longestPacket, Conditions: []filter.Condition{filter.Equal(38, 4, 0)}}

func (s *Sockets) openPort(link string) error {
	device, err := net.InterfaceByName(link)
	if err != nil {
		return err
	}
	ip, err := toClients.Listen(device, packet.Datagram, unix.ETH_P_IP)
	if err != nil {
		return err
	}
	arp, err := toProbes.Listen(device, packet.Raw, unix.ETH_P_ARP)
	if err != nil {
		return errors.Join(err, ip.Close())
	}
	udp := nclient4.NewBroadcastUDPConn(ip, &net.UDPAddr{Port: dhcpv4.ClientPort})
	s.ports[link] = &port{device, udp, arp}
	s.tasks.Go(func() {
		s.read(udp, func(data []byte) (dhcp.Heard, bool) {
			m, err := dhcpv4.FromBytes(data)
			return dhcp.Heard{Link: link, Message: m}, err == nil
		})
	})
	s.tasks.Go(func() {
		s.read(arp, func(data []byte) (dhcp.Heard, bool) {
			f, ok := frame.Decode(data)
			return dhcp.Heard{Link: link, Address: f.Address, MAC: f.MAC}, ok && f.Kind == frame.Answer
		})
	})
	return nil
}

// read returns when the socket is closed.
func (s *Sockets) read(conn net.PacketConn, decode func([]byte) (dhcp.Heard, bool)) {
	for {
		data := make([]byte, longestPacket)
		n, _, err := conn.ReadFrom(data)
		// A link that goes down fails one read, and the socket works again when it is back.
		if err != nil && !errors.Is(err, unix.ENETDOWN) {
			return
		}
		if heard, ok := decode(data[:n]); ok {
			select {
			case s.heard <- heard:
			default:
			}
		}
	}
}

// closePort does not wait for the kernel, which takes tens of milliseconds over each packet socket.
func (s *Sockets) closePort(link string) {
	if p := s.ports[link]; p != nil {
		delete(s.ports, link)
		s.tasks.Go(func() { p.udp.Close(); p.arp.Close() })
	}
}
