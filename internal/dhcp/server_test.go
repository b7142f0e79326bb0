package dhcp

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"go4.org/netipx"
)

// server grants leases of ten minutes. By default it behaves as dnsmasq does.
type server struct {
	addr netip.Addr
	pool netipx.IPRange
	// leased and reserved are by MAC.
	leased, reserved map[string]netip.Addr
	down             bool
	// pings keeps it from offering an address that answers.
	pings bool
	// authoritative has it refuse, as Kea's option does, a request for a lease that it knows nothing of.
	authoritative bool
	ignoresInform bool
}

func newServer(addr, pool string) *server {
	return &server{
		addr: netip.MustParseAddr(addr), pool: netipx.MustParseIPRange(pool), pings: true,
		leased: map[string]netip.Addr{}, reserved: map[string]netip.Addr{},
	}
}

func (s *server) isFree(addr netip.Addr) bool {
	return s.pool.Contains(addr) && !slices.Contains(slices.Collect(maps.Values(s.leased)), addr)
}

// offer returns the address that a client asks for or else the first that is free, or the zero Addr.
func (s *server) offer(asked netip.Addr, answers func(netip.Addr) bool) netip.Addr {
	usable := func(addr netip.Addr) bool { return s.isFree(addr) && (!s.pings || !answers(addr)) }
	if usable(asked) {
		return asked
	}
	for addr := s.pool.From(); s.pool.Contains(addr); addr = addr.Next() {
		if usable(addr) {
			return addr
		}
	}
	return netip.Addr{}
}

func (s *server) answer(m *dhcpv4.DHCPv4, answers func(netip.Addr) bool) *dhcpv4.DHCPv4 {
	mac, asked, named := m.ClientHWAddr.String(), unicast(m.RequestedIPAddress()), unicast(m.ServerIdentifier())
	if addr, found := s.reserved[mac]; found {
		s.leased[mac] = addr
	}
	addr, known := s.leased[mac]
	kind := dhcpv4.MessageTypeAck
	switch asks := m.MessageType(); {
	case asks == dhcpv4.MessageTypeInform && !s.ignoresInform:
	case asks == dhcpv4.MessageTypeDiscover:
		if kind = dhcpv4.MessageTypeOffer; !known {
			addr = s.offer(asked, answers)
		}
		if !addr.IsValid() {
			return nil
		}
	case asks == dhcpv4.MessageTypeRequest && known && addr == asked:
	case asks == dhcpv4.MessageTypeRequest && !known && named == s.addr && s.isFree(asked):
		addr, s.leased[mac] = asked, asked
	case asks == dhcpv4.MessageTypeRequest && (known || named == s.addr || s.authoritative):
		kind = dhcpv4.MessageTypeNak
	case asks == dhcpv4.MessageTypeDecline:
		s.leased["declined "+asked.String()] = asked
		fallthrough
	case asks == dhcpv4.MessageTypeRelease:
		delete(s.leased, mac)
		return nil
	default:
		return nil
	}
	reply, _ := dhcpv4.NewReplyFromRequest(m, dhcpv4.WithMessageType(kind), dhcpv4.WithLeaseTime(600),
		dhcpv4.WithYourIP(addr.AsSlice()), dhcpv4.WithOption(dhcpv4.OptServerIdentifier(s.addr.AsSlice())))
	return reply
}
