package bgp

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// nodeAddress is an address that the node can send from.
type nodeAddress struct {
	addr      netip.Addr
	linkIndex int
	// rank is lower for an address that makes a better next hop.
	rank int
}

func nodeAddresses() ([]nodeAddress, error) {
	list, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("listing the node's addresses: %w", err)
	}
	var addresses []nodeAddress
	for _, a := range list {
		if a.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) == 0 {
			addresses = append(addresses, nodeAddress{addrOf(a.IP), a.LinkIndex, rankOf(a)})
		}
	}
	return addresses, nil
}

// rankOf puts last the addresses that are likely to move or expire. A lone /32 or /128 is often a floating one, such
// as kube-vip's. IFA_F_SECONDARY marks both a secondary IPv4 address and a temporary IPv6 address.
func rankOf(a netlink.Addr) int {
	ones, bits := a.Mask.Size()
	switch {
	case a.IP.IsLinkLocalUnicast():
		return 3
	case a.Flags&(unix.IFA_F_SECONDARY|unix.IFA_F_DEPRECATED) != 0:
		return 2
	case ones == bits:
		return 1
	}
	return 0
}

func (p path) isLocal(a nodeAddress) bool { return a.addr == p.local }

// pickAddresses sets the path's ipv4 and ipv6. The one that is not the session's own address is the best of its family
// on the interface that has the session's own.
func (p *path) pickAddresses(addresses []nodeAddress) {
	link := p.linkIndex
	if !slices.ContainsFunc(addresses, func(a nodeAddress) bool { return p.isLocal(a) && a.linkIndex == link }) {
		if i := slices.IndexFunc(addresses, p.isLocal); i >= 0 {
			link = addresses[i].linkIndex
		}
	}
	// A link-local next hop means something only to a router on that very link.
	routerOnLink := link == p.linkIndex && !p.gateway.IsValid()
	candidates := slices.DeleteFunc(slices.Clone(addresses), func(a nodeAddress) bool {
		return a.linkIndex != link || a.addr.Is4() == p.local.Is4() || a.addr.IsLoopback() ||
			a.addr.IsLinkLocalUnicast() && !routerOnLink
	})
	var other netip.Addr
	if len(candidates) > 0 {
		other = slices.MinFunc(candidates, func(a, b nodeAddress) int {
			return cmp.Or(cmp.Compare(a.rank, b.rank), a.addr.Compare(b.addr))
		}).addr
	}
	p.ipv4, p.ipv6 = p.local, other
	if p.local.Is6() {
		p.ipv4, p.ipv6 = other, p.local
	}
}
