package bgp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
)

var (
	errNoSuchAddress = errors.New("is not a usable address of this node")
	// errTryAgain means that the kernel's table changed while it was being read.
	errTryAgain = netlink.ErrDumpInterrupted
)

// path is how this node reaches a router.
type path struct {
	local, router netip.Addr
	// device, unless empty, is the interface or VRF that sockets are bound to.
	device string
	// linkIndex is the interface through which packets leave.
	linkIndex int
	// gateway is the zero Addr if the router is a neighbour.
	gateway netip.Addr
	// ipv4 and ipv6 are the node's address in each family, where it has one. One is local; the other is from the same
	// interface.
	ipv4, ipv6 netip.Addr
}

func (p path) valid() bool { return p.router.IsValid() }

// sameEnds reports whether one TCP connection fits both paths.
func (p path) sameEnds(q path) bool {
	return p.local == q.local && p.router == q.router && p.device == q.device
}

// kernelPaths finds one peer's path from the kernel's tables or, for an unnumbered peer, by router discovery.
type kernelPaths struct {
	discovery routerDiscovery
}

// find returns the path to the router. inUse is the path of the established session, or else the zero path. Its ends
// are kept for as long as the node has its address, even if a new session would choose others.
func (k *kernelPaths) find(p params, inUse path) (path, error) {
	if p.unnumberedLink != "" {
		return k.discovery.find(p.unnumberedLink, inUse.valid())
	}
	k.discovery.close()
	return routedPath(p.router, cmp.Or(inUse.local, p.source), p.vrf)
}

// routerDiscovered reports whether an unnumbered peer's router has been heard since find last failed for want of one.
func (k *kernelPaths) routerDiscovered() bool { return k.discovery.discovered() }

// stopDiscovery stops sending router advertisements, until the next find.
func (k *kernelPaths) stopDiscovery() { k.discovery.close() }

// neighbourMissing reports whether the kernel's ARP or NDP requests for the router go unanswered.
func (k *kernelPaths) neighbourMissing(to path) bool {
	neighbours, err := netlink.NeighList(to.linkIndex, netlink.FAMILY_ALL)
	return err == nil && slices.ContainsFunc(neighbours, func(n netlink.Neigh) bool {
		return addrOf(n.IP) == to.router && n.State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) != 0
	})
}

// routedPath asks the kernel how it would reach a router, from source if that is set.
func routedPath(router, source netip.Addr, vrf string) (path, error) {
	found := path{router: router.WithZone(""), local: source, device: cmp.Or(router.Zone(), vrf)}
	if router.Is6() && router.IsLinkLocalUnicast() && found.device == "" {
		return path{}, fmt.Errorf("peerAddress %s is link-local, and so could be on any link; "+
			"add the interface, as in %[1]s%%eth0", router)
	}
	addresses, err := nodeAddresses()
	if err != nil {
		return path{}, err
	}
	if source.IsValid() && !slices.ContainsFunc(addresses, found.isLocal) {
		return path{}, fmt.Errorf("source address %s %w; "+
			"give each node its own BGPPeer with nodeSelectors, or leave sourceAddress out", source, errNoSuchAddress)
	}
	if err := found.lookUpRoute(); err != nil {
		return path{}, err
	}
	found.pickAddresses(addresses)
	return found, nil
}

// lookUpRoute fills in the path's link, its gateway and, unless that is set, its local address.
func (p *path) lookUpRoute() error {
	options := &netlink.RouteGetOptions{SrcAddr: p.local.AsSlice()}
	if p.device != "" {
		device, err := netlink.LinkByName(p.device)
		if err != nil {
			return fmt.Errorf("this node has no VRF or interface %q (%w); "+
				"create it, or use nodeSelectors to leave the node out", p.device, err)
		}
		options.OifIndex = device.Attrs().Index
	}
	routes, err := netlink.RouteGetWithOptions(p.router.AsSlice(), options)
	if err != nil || len(routes) == 0 {
		return fmt.Errorf("this node has no route to %s; check peerAddress, or use nodeSelectors to leave the node out",
			p.router)
	}
	route := routes[0]
	p.linkIndex, p.gateway, p.local = route.LinkIndex, addrOf(route.Gw), cmp.Or(p.local, addrOf(route.Src))
	if via, ok := route.Via.(*netlink.Via); ok {
		p.gateway = addrOf(via.Addr)
	}
	// A router that is its own gateway, as by a default route, is a neighbour.
	if p.gateway == p.router {
		p.gateway = netip.Addr{}
	}
	if !p.local.IsValid() {
		return fmt.Errorf("this node has no address from which to reach %s; give it one of that family", p.router)
	}
	return nil
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}
