package netfilter

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/icmp"
	icmp4 "golang.org/x/net/ipv4"
	icmp6 "golang.org/x/net/ipv6"
)

// pinger sends echoes with one ID, as a ping that is left running does.
type pinger struct {
	net.PacketConn
	target netip.Addr
	id     int
}

func (m *machine) pinger(target netip.Addr) *pinger {
	p := &pinger{target: target, id: int(time.Now().UnixMicro() & 0xffff)}
	m.do(func() (err error) {
		p.PacketConn, err = net.ListenPacket(map[bool]string{true: "ip4:1", false: "ip6:58"}[target.Is4()], "")
		return err
	})
	m.t.Cleanup(func() { p.Close() })
	return p
}

func (p *pinger) ping() error {
	kind := map[bool]icmp.Type{true: icmp4.ICMPTypeEcho, false: icmp6.ICMPTypeEchoRequest}[p.target.Is4()]
	request, err := (&icmp.Message{Type: kind, Body: &icmp.Echo{ID: p.id}}).Marshal(nil)
	if err == nil {
		_, err = p.WriteTo(request, &net.IPAddr{IP: p.target.AsSlice()})
	}
	err = errors.Join(err, p.SetDeadline(time.Now().Add(200*time.Millisecond)))
	for err == nil {
		var from net.Addr
		if _, from, err = p.ReadFrom(make([]byte, 1500)); err == nil && from.String() == p.target.String() {
			return nil
		}
	}
	return err
}

func (m *machine) answersPing(addr netip.Addr) error {
	p := m.pinger(addr)
	defer p.Close()
	return p.ping()
}

func (m *machine) isRefused(addr netip.Addr) error {
	for _, network := range []string{"tcp", "udp"} {
		if err := m.knock(network, addr, closedPort); !errors.Is(err, syscall.ECONNREFUSED) {
			return errors.Join(fmt.Errorf("no refusal by %s", network), err)
		}
	}
	return nil
}

func (b *bed) waitAnswersLikeAHost() {
	b.Helper()
	for _, addr := range serviceAddresses {
		b.wait("a reply to ping", func() error { return b.client.answersPing(addr) })
		b.wait("a refusal", func() error { return b.client.isRefused(addr) })
		b.wait("the Service", func() error { return b.client.knock("tcp", addr, servicePort) })
	}
}

// announcing returns a bed of one node, which has the Service.
func announcing(t *testing.T) (*bed, *node) {
	t.Parallel()
	b := newBed(t, 1)
	n := b.nodes[0]
	n.start(n.rules())
	n.announce()
	b.route(n)
	b.waitAnswersLikeAHost()
	return b, n
}

func TestAnAddressIsAHostOnlyWhileItIsAnnounced(t *testing.T) {
	b, n := announcing(t)
	for _, addr := range serviceAddresses {
		n.RemoveAnnounced(addr)
	}
	<-n.ping.flushed()
	<-n.closed.flushed()
	for _, addr := range serviceAddresses {
		if b.client.answersPing(addr) == nil || b.client.isRefused(addr) == nil {
			t.Errorf("%s still answers", addr)
		}
	}
}

func TestAServicesPortWithNoTranslationIsNotRefused(t *testing.T) {
	b, n := announcing(t)
	n.nft("delete table inet proxy")
	for _, addr := range serviceAddresses {
		if err := b.client.knock("tcp", addr, servicePort); err == nil || errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a connection to %s ended with %v", addr, err)
		}
	}
}

func TestAPingThatBeganBeforeItsAddressCameIsAnswered(t *testing.T) {
	t.Parallel()
	b := newBed(t, 1)
	n := b.nodes[0]
	n.start(n.rules())
	n.ip("route add %s via %s\nroute add %s via %s",
		serviceAddresses[0], b.client.addresses()[0], serviceAddresses[1], b.client.addresses()[1])
	var running []*pinger
	for _, addr := range serviceAddresses {
		running = append(running, n.pinger(addr))
		if running[len(running)-1].ping() == nil {
			t.Fatalf("%s answers already", addr)
		}
	}
	n.announce()
	for _, p := range running {
		b.wait("a reply from "+p.target.String(), p.ping)
	}
}
