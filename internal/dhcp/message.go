package dhcp

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
)

// message builds what a client sends, with the fields and options that table 5 of RFC 2131 allows for its kind. The
// address and the server are left out if they are zero.
func (c *client) message(kind dhcpv4.MessageType, addr, server netip.Addr) *dhcpv4.DHCPv4 {
	m := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootRequest, HWType: iana.HWTypeEthernet, ClientHWAddr: c.mac[:], TransactionID: c.xid,
	}
	m.UpdateOption(dhcpv4.OptMessageType(kind))
	m.UpdateOption(dhcpv4.OptClientIdentifier(clientID(c.lease, c.mac)))
	if server.IsValid() {
		m.UpdateOption(dhcpv4.OptServerIdentifier(server.AsSlice()))
	}
	if kind == dhcpv4.MessageTypeRelease {
		m.ClientIPAddr = addr.AsSlice()
	} else if addr.IsValid() {
		m.UpdateOption(dhcpv4.OptRequestedIPAddress(addr.AsSlice()))
	}
	if kind == dhcpv4.MessageTypeDiscover || kind == dhcpv4.MessageTypeRequest {
		m.SetBroadcast() // No card has the hardware address, so a reply that was sent to it would be lost.
		m.UpdateOption(dhcpv4.OptHostName(cmp.Or(c.lease.HostName, hostName(c.lease, 0))))
		m.UpdateOption(dhcpv4.OptParameterRequestList(dhcpv4.OptionSubnetMask, dhcpv4.OptionRenewTimeValue))
	}
	return m
}

func newXID(random *rand.Rand) (xid dhcpv4.TransactionID) {
	binary.BigEndian.PutUint32(xid[:], random.Uint32())
	return xid
}

// unicast returns the zero Addr for anything that cannot be a host's IPv4 address.
func unicast(ip []byte) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	if addr = addr.Unmap(); addr.Is4() && addr.IsGlobalUnicast() {
		return addr
	}
	return netip.Addr{}
}
