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

// params are the settings of a BGPPeer that shape the connection or the OPEN, so that changing one restarts the
// session. Two BGPPeers that mean the same have equal params.
type params struct {
	asn uint32
	// peerASN is 0 if the router may have any ASN but ours.
	peerASN uint32
	// Exactly one of router and unnumberedLink is set.
	router           netip.Addr
	unnumberedLink   string
	vrf              string
	port             uint16
	source, routerID netip.Addr
	families         gobgp.Families
	password         config.Password

	hold, keepalive, connect  time.Duration
	multiHop, gracefulRestart bool
}

func paramsOf(peer config.Peer) params {
	p := params{
		asn: peer.ASN(), peerASN: peer.PeerASN,
		router: peer.Address, unnumberedLink: peer.Interface, vrf: peer.VRF, port: peer.Port,
		source: peer.SourceAddress, routerID: peer.RouterID, password: peer.Password,
		hold: peer.HoldTime, keepalive: peer.KeepaliveTime, connect: peer.ConnectTime,
		multiHop: peer.MultiHop, gracefulRestart: peer.GracefulRestart,
		families: gobgp.Families{
			IPv4: placement.Carries(&peer, netip.IPv4Unspecified()),
			IPv6: placement.Carries(&peer, netip.IPv6Unspecified()),
		},
	}
	if peer.IBGP() {
		p.peerASN = p.asn
	}
	return p
}

// internal reports whether the session is iBGP.
func (p params) internal() bool { return p.peerASN == p.asn }

// needsMultiHop reports whether the session is single-hop eBGP, whose TTL of 1 cannot cross the path's gateway.
func (p params) needsMultiHop(to path) bool {
	return to.gateway.IsValid() && !p.internal() && !p.multiHop
}

// identity chooses the router ID as MetalLB's native mode does, so that a router sees no change after a migration.
func (p params) identity(to path, node string) gobgp.Identity {
	if id := cmp.Or(p.routerID, to.ipv4); id.Is4() {
		return gobgp.Identity{ASN: p.asn, RouterID: id}
	}
	var id [4]byte
	binary.LittleEndian.PutUint32(id[:], crc32.ChecksumIEEE([]byte(node)))
	return gobgp.Identity{ASN: p.asn, RouterID: netip.AddrFrom4(id)}
}

func (p params) peer(to path) gobgp.Peer {
	return gobgp.Peer{
		Local: to.local, Router: to.router, Port: p.port, Device: to.device,
		ASN: p.peerASN, MultiHop: p.multiHop, Password: p.password, Families: p.families,
		HoldTime: p.hold, KeepaliveTime: p.keepalive, ConnectTime: p.connect, GracefulRestart: p.gracefulRestart,
	}
}

// bfdPath picks single-hop or multihop BFD by FRR's rule. The two use different ports, so both ends must agree.
func (p params) bfdPath(to path) bfd.Path {
	if !to.valid() {
		return bfd.Path{}
	}
	multiHop := p.multiHop || p.internal() && to.gateway.IsValid()
	return bfd.Path{Local: to.local, Router: to.router, Device: to.device, MultiHop: multiHop}
}

// nextHops has the next hop for the routes of each family, or the zero Addr if the session cannot carry them.
type nextHops struct{ ipv4, ipv6 netip.Addr }

func (n nextHops) of(prefix netip.Prefix) netip.Addr {
	if prefix.Addr().Is4() {
		return n.ipv4
	}
	return n.ipv6
}

// nextHops chooses a next hop for each family. Left to itself GoBGP uses the session's address for both, and routers
// discard half of the routes. Until the router's capabilities are known, it is taken to accept an IPv6 next hop for
// IPv4 routes.
func (p params) nextHops(to path, capabilities *gobgp.Capabilities) nextHops {
	hops := nextHops{ipv4: to.ipv4, ipv6: to.ipv6}
	extended := to.local.Is6() && (capabilities == nil || capabilities.ExtendedNextHop)
	// An IPv4 address on an unnumbered link is borrowed from another interface, and the router has no route to it.
	if extended && (p.unnumberedLink != "" || !hops.ipv4.IsValid()) {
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
