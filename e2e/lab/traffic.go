package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
)

// Traffic is what clients have open to a Service: connections that chatter, that are idle, and that carry a transfer.
type Traffic struct {
	*Connections
	idle []*connection
}

// A transfer sends a block of this size at this interval, about 25 Mbit/s: enough to keep full-sized packets in flight
// across a move, and to leave the cores to the others.
const transferBlock, transferInterval = 64 << 10, 20 * time.Millisecond

// OpenTraffic is Dial, with one transfer and two idle connections more to each address.
func (h *Host) OpenTraffic(s *Service) *Traffic {
	h.lab.t.Helper()
	t := &Traffic{Connections: h.Dial(s)}
	open := func(addr netip.Addr) *connection {
		conn := &connection{}
		h.lab.Wait("a connection to "+addr.String(), func() (err error) {
			conn.Conn, err = h.dial(context.Background(), "tcp", netip.AddrPortFrom(addr, s.Port+1).String())
			return err
		})
		t.all = append(t.all, conn)
		return conn
	}
	for _, addr := range s.Addresses() {
		go open(addr).transfer()
		t.idle = append(t.idle, open(addr), open(addr))
	}
	return t
}

// Wake makes the idle connections chatter. Broken and MustEcho wait for them, so it must come first.
func (t *Traffic) Wake() *Connections {
	for _, conn := range t.idle {
		go conn.chatter()
	}
	t.idle = nil
	return t.Connections
}

// transfer streams blocks without waiting for their echoes, and checks those.
func (c *connection) transfer() {
	block := bytes.Repeat([]byte("fairlead"), transferBlock/8)
	go func() {
		for ; c.broken.Load() == nil; time.Sleep(transferInterval) {
			if _, err := c.Write(block); err != nil {
				c.broken.CompareAndSwap(nil, &err)
			}
		}
	}()
	for echo := make([]byte, len(block)); ; c.echoes.Add(1) {
		_, err := io.ReadFull(c, echo)
		if err == nil && !bytes.Equal(echo, block) {
			err = errors.New("the transfer is corrupt")
		}
		if err != nil {
			c.broken.CompareAndSwap(nil, &err)
			return
		}
	}
}

// Ping sends one ICMP echo, and returns an error unless the reply comes, and from that address.
func (h *Host) Ping(addr netip.Addr) error {
	// A new ID gives each ping a conntrack entry of its own.
	return h.PingAs(addr, h.lab.nextSerial())
}

// PingAs is Ping with an ID.
func (h *Host) PingAs(addr netip.Addr, id int) error {
	network, request, reply := "ip6:58", icmp.Type(ipv6.ICMPTypeEchoRequest), icmp.Type(ipv6.ICMPTypeEchoReply)
	if addr.Is4() {
		network, request, reply = "ip4:1", ipv4.ICMPTypeEcho, ipv4.ICMPTypeEchoReply
	}
	var conn net.PacketConn
	if err := h.Do(func() (err error) { conn, err = net.ListenPacket(network, ""); return err }); err != nil {
		return err
	}
	defer conn.Close()
	raw, err := (&icmp.Message{Type: request, Body: &icmp.Echo{ID: id}}).Marshal(nil)
	if err == nil {
		_, err = conn.WriteTo(raw, &net.IPAddr{IP: addr.AsSlice()})
	}
	err = errors.Join(err, conn.SetDeadline(time.Now().Add(tryTimeout)))
	for buffer := make([]byte, 1500); err == nil; {
		var from net.Addr
		var n int
		if n, from, err = conn.ReadFrom(buffer); err == nil && from.String() == addr.String() {
			if m, _ := icmp.ParseMessage(request.Protocol(), buffer[:n]); m != nil && m.Type == reply {
				return nil
			}
		}
	}
	return fmt.Errorf("ping from %s to %s: %w", h.Name, addr, err)
}

// Knock tries a port by "tcp" or "udp", and returns what came of it: nil if something there accepted or replied.
func (h *Host) Knock(network string, server netip.AddrPort) error {
	conn, err := h.dial(context.Background(), network, server.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if network == "udp" {
		_, err = conn.Write([]byte{'?'})
		if err = errors.Join(err, conn.SetDeadline(time.Now().Add(tryTimeout))); err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
	}
	return err
}
