package bgp

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
)

// plan is the part of a BGPPeer that a connection is made from. Two BGPPeers that mean the same have equal plans.
type plan struct {
	asn uint32
	// peerASN is 0 for any but asn.
	peerASN uint32
	// Exactly one of router and link is set.
	router           netip.Addr
	link, vrf        string
	port             uint16
	source, routerID netip.Addr
	families         gobgp.Families
	password         config.Password

	hold, keepalive, connect  time.Duration
	multiHop, gracefulRestart bool
}

func planOf(p config.Peer) plan {
	made := plan{
		asn: cmp.Or(p.LocalASN, p.MyASN), peerASN: p.PeerASN,
		router: p.Address, link: p.Interface, vrf: p.VRF, port: p.Port,
		source: p.SourceAddress, routerID: p.RouterID, password: p.Password,
		hold: p.HoldTime, keepalive: p.KeepaliveTime, connect: p.ConnectTime,
		multiHop: p.MultiHop, gracefulRestart: p.GracefulRestart,
		families: gobgp.Families{
			IPv4: placement.Carries(&p, netip.IPv4Unspecified()),
			IPv6: placement.Carries(&p, netip.IPv6Unspecified()),
		},
	}
	if p.DynamicASN == config.Internal {
		made.peerASN = made.asn
	}
	return made
}

func (p plan) internal() bool { return p.peerASN == p.asn }

// outOfReach reports whether a gateway lies before a router to which packets go with a TTL of 1.
func (p plan) outOfReach(to path) bool { return to.gateway.IsValid() && !p.internal() && !p.multiHop }

// identity chooses the router ID as MetalLB's native mode does, so that a router sees no change.
func (p plan) identity(to path, node string) gobgp.Identity {
	if id := cmp.Or(p.routerID, to.ipv4); id.Is4() {
		return gobgp.Identity{ASN: p.asn, RouterID: id}
	}
	var id [4]byte
	binary.LittleEndian.PutUint32(id[:], crc32.ChecksumIEEE([]byte(node)))
	return gobgp.Identity{ASN: p.asn, RouterID: netip.AddrFrom4(id)}
}

func (p plan) peer(to path) gobgp.Peer {
	return gobgp.Peer{
		Local: to.local, Router: to.router, Port: p.port, Device: to.device,
		ASN: p.peerASN, MultiHop: p.multiHop, Password: p.password, Families: p.families,
		HoldTime: p.hold, KeepaliveTime: p.keepalive, ConnectTime: p.connect, GracefulRestart: p.gracefulRestart,
	}
}

// bfdPath picks single-hop or multihop BFD by FRR's rule. The two use different ports, so both ends must agree.
func (p plan) bfdPath(to path) bfd.Path {
	if !to.valid() {
		return bfd.Path{}
	}
	return bfd.Path{Local: to.local, Router: to.router, Device: to.device, MultiHop: p.multiHop || p.internal() && to.gateway.IsValid()}
}

// nextHops has the next hop for the routes of each family, or the zero Addr if the session cannot carry them.
type nextHops struct{ ipv4, ipv6 netip.Addr }

func (n nextHops) of(prefix netip.Prefix) netip.Addr {
	if prefix.Addr().Is4() {
		return n.ipv4
	}
	return n.ipv6
}

// nextHops must be explicit: left to itself GoBGP uses the session's address for both families, and routers discard
// half of the routes. Until the router has said what it can do, it is taken to accept an IPv6 next hop for IPv4.
func (p plan) nextHops(to path, offer *gobgp.Offer) nextHops {
	hops := nextHops{ipv4: to.ipv4, ipv6: to.ipv6}
	// On an unnumbered link any IPv4 address is a borrowed one, to which the router has no route.
	if extended := offer == nil || offer.ExtendedNextHop; extended && to.local.Is6() && (p.link != "" || !hops.ipv4.IsValid()) {
		hops.ipv4 = to.local
	}
	if !p.families.IPv4 {
		hops.ipv4 = netip.Addr{}
	}
	if !p.families.IPv6 {
		hops.ipv6 = netip.Addr{}
	}
	return hops
}
