package config

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// DHCPService says whether a subnet has a DHCP server. The zero value means that nobody has found out yet.
type DHCPService struct {
	// Server is the one that answered.
	Server netip.Addr `json:"server,omitzero"`
	// None is true if the nodes have asked, and none ever has.
	None bool `json:"none,omitempty"`
}

// Auto is the IPv4 part of a pool's auto entry. The end of a subnet may lie in a DHCP server's range, where a host that
// is asleep has a lease. So new addresses are leases too, unless the subnet is known to have no server.
type Auto struct {
	// Subnet is the zero Prefix if there is no such entry, or if it has no IPv4 addresses.
	Subnet netip.Prefix
	// Range is the end of the Subnet. Services that hold addresses from it keep them, whatever DHCP says.
	Range netipx.IPRange
	DHCP  DHCPService
}

func (a Auto) leases() bool { return a.Subnet.IsValid() && !a.DHCP.None }

// Without returns some ranges less the Range, if a DHCP server has taken its place.
func (a Auto) Without(ranges []netipx.IPRange) []netipx.IPRange {
	return slices.DeleteFunc(slices.Clone(ranges), func(r netipx.IPRange) bool {
		return a.DHCP.Server.IsValid() && r == a.Range
	})
}

// NeedsLease reports whether the pool lists an address only for a Service that may have had it before the pool began
// to lease. No other can have it until the DHCP server grants it.
func (p *Pool) NeedsLease(addr netip.Addr) bool {
	return p.Auto.leases() && p.Auto.Range.Contains(addr) &&
		!slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool { return r != p.Auto.Range && r.Contains(addr) })
}

// ListsWithoutLease reports whether a Service may have an address whatever a DHCP server says.
func (c *Config) ListsWithoutLease(addr netip.Addr) bool {
	return slices.ContainsFunc(c.Pools, func(p *Pool) bool {
		return slices.ContainsFunc(p.Entries, func(e Entry) bool {
			return (e.Kind != AutoEntry || !p.Auto.leases()) &&
				slices.ContainsFunc(e.unleased(), func(r netipx.IPRange) bool { return r.Contains(addr) })
		})
	})
}
