package bgp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var (
	errNoSuchAddress = errors.New("is not a usable address of this node")
	errTryAgain      = netlink.ErrDumpInterrupted
)

// path is the way from this node to a router.
type path struct {
	local, router netip.Addr
	// device, unless empty, is the interface or VRF that sockets are bound to.
	device string
	// index is the interface through which packets leave.
	index int
	// gateway is the zero Addr if the router is a neighbour.
	gateway netip.Addr
	// ipv4 and ipv6 are the node's address in each family, where it has one: local, and another from its interface.
	ipv4, ipv6 netip.Addr
}

func (p path) valid() bool { return p.router.IsValid() }

func (p path) sameEnds(q path) bool {
	return p.local == q.local && p.router == q.router && p.device == q.device
}

// findPath asks the kernel how it would reach a router, from source if that is set.
func findPath(router, source netip.Addr, vrf string) (path, error) {
	found := path{router: router.WithZone(""), local: source.WithZone(""), device: cmp.Or(router.Zone(), vrf)}
	if router.Is6() && router.IsLinkLocalUnicast() && found.device == "" {
		return path{}, fmt.Errorf("peerAddress %s is link-local, and so could be on any link; name the interface instead", router)
	}
	if source.IsValid() && source.Is4() != router.Is4() {
		return path{}, fmt.Errorf("sourceAddress %s and peerAddress %s are of different families; change one", source, router)
	}
	addresses, err := ownAddresses()
	if err != nil {
		return path{}, err
	}
	if source.IsValid() && !slices.ContainsFunc(addresses, found.isLocal) {
		return path{}, fmt.Errorf("source address %s %w; give each node its own BGPPeer with nodeSelectors, or leave sourceAddress out", source, errNoSuchAddress)
	}
	if err := found.lookUpRoute(); err != nil {
		return path{}, err
	}
	found.pickAddresses(addresses)
	return found, nil
}

func (p *path) lookUpRoute() error {
	options := &netlink.RouteGetOptions{SrcAddr: p.local.AsSlice()}
	if p.device != "" {
		device, err := netlink.LinkByName(p.device)
		if err != nil {
			return fmt.Errorf("this node has no VRF or interface %q (%w); create it, or use nodeSelectors to leave the node out", p.device, err)
		}
		options.OifIndex = device.Attrs().Index
	}
	routes, err := netlink.RouteGetWithOptions(p.router.AsSlice(), options)
	if err != nil || len(routes) == 0 {
		return fmt.Errorf("this node has no route to %s; check peerAddress, or use nodeSelectors to leave the node out", p.router)
	}
	route := routes[0]
	p.index, p.gateway, p.local = route.LinkIndex, addrOf(route.Gw), cmp.Or(p.local, addrOf(route.Src))
	if via, ok := route.Via.(*netlink.Via); ok {
		p.gateway = addrOf(via.Addr)
	}
	// A default route through the router itself says nothing of its being further away.
	if p.gateway == p.router {
		p.gateway = netip.Addr{}
	}
	if !p.local.IsValid() {
		return fmt.Errorf("this node has no address from which to reach %s; give it one of that family", p.router)
	}
	return nil
}

// ownAddress is an address that the node can send from.
type ownAddress struct {
	addr netip.Addr
	// index is its interface.
	index int
	// rank is lower for an address that makes a better next hop.
	rank int
}

func (p path) isLocal(a ownAddress) bool { return a.addr == p.local }

func ownAddresses() ([]ownAddress, error) {
	list, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("listing the node's addresses: %w", err)
	}
	var own []ownAddress
	for _, a := range list {
		if a.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_DADFAILED) == 0 {
			own = append(own, ownAddress{addrOf(a.IP), a.LinkIndex, rankOf(a)})
		}
	}
	return own, nil
}

// rankOf puts last the addresses that are likely to move or lapse. A lone /32 or /128 is often a floating one, such
// as kube-vip's, and the flag for a secondary IPv4 address is the one for a temporary IPv6 address.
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

// pickAddresses finds the other family's address on the interface that has the session's own.
func (p *path) pickAddresses(addresses []ownAddress) {
	home := p.index
	if !slices.ContainsFunc(addresses, func(a ownAddress) bool { return p.isLocal(a) && a.index == home }) {
		if i := slices.IndexFunc(addresses, p.isLocal); i >= 0 {
			home = addresses[i].index
		}
	}
	// A link-local next hop means something only to a router on that very link.
	sameLink := home == p.index && !p.gateway.IsValid()
	others := slices.DeleteFunc(slices.Clone(addresses), func(a ownAddress) bool {
		return a.index != home || a.addr.Is4() == p.local.Is4() || a.addr.IsLoopback() || a.addr.IsLinkLocalUnicast() && !sameLink
	})
	var other netip.Addr
	if len(others) > 0 {
		other = slices.MinFunc(others, func(a, b ownAddress) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.addr.Compare(b.addr)) }).addr
	}
	p.ipv4, p.ipv6 = p.local, other
	if p.local.Is6() {
		p.ipv4, p.ipv6 = other, p.local
	}
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// whyUnanswered explains a connection that got no answer, if the node's own tables show the cause.
func (p plan) whyUnanswered(to path) string {
	if p.outOfReach(to) {
		return offLink(to)
	}
	if to.gateway.IsValid() {
		return ""
	}
	neighbours, err := netlink.NeighList(to.index, netlink.FAMILY_ALL)
	if err == nil && slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool {
		return addrOf(n.IP) == to.router && n.State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) != 0
	}) {
		return fmt.Sprintf("no host on the link answers for %s; check peerAddress, and that the router is up", to.router)
	}
	return ""
}

func offLink(to path) string {
	return fmt.Sprintf("%s is off-link, behind gateway %s, and eBGP reaches only a neighbour; set ebgpMultiHop here and on the router", to.router, to.gateway)
}
