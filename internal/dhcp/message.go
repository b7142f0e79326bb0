package dhcp

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// message builds what a client sends, with the fields and options that table 5 of RFC 2131 allows for its kind. The
// address and the server are left out if they are zero.
func (c *client) message(kind dhcpv4.MessageType, addr, server netip.Addr) *dhcpv4.DHCPv4 {
	m := &dhcpv4.DHCPv4{
		OpCode: dhcpv4.OpcodeBootRequest, HWType: iana.HWTypeEthernet, ClientHWAddr: c.mac[:], TransactionID: c.xid,
	}
	m.UpdateOption(dhcpv4.OptMessageType(kind))
	m.UpdateOption(dhcpv4.OptClientIdentifier(clientID(c.mac)))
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
		m.UpdateOption(dhcpv4.OptHostName(hostName(c.lease)))
		m.UpdateOption(dhcpv4.OptParameterRequestList(dhcpv4.OptionSubnetMask, dhcpv4.OptionRenewTimeValue))
	}
	return m
}

// clientID is the identifier of RFC 4361, section 6.1: the type 255, an IAID, and a DUID. The DUID is of the type that
// holds a link-layer address (3), on Ethernet (1).
func clientID(mac view.MAC) []byte {
	return slices.Concat([]byte{255}, mac[2:], []byte{0, 3, 0, 1}, mac[:])
}

// hostName has the namespace in it because routers put the name in DNS, where a tenant must not take another's.
func hostName(lease Lease) string {
	name := lease.Service
	if lease.Namespace != metav1.NamespaceDefault {
		name += "-" + lease.Namespace
	}
	return strings.TrimRight(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-")
}

// unicast returns the zero Addr for anything that cannot be a host's IPv4 address.
func unicast(ip []byte) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	if addr = addr.Unmap(); addr.Is4() && addr.IsGlobalUnicast() {
		return addr
	}
	return netip.Addr{}
}
