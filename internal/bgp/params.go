package bgp

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
)

const (
	// shortRestartTime is enough to start a speaker that has crashed. It is no longer, because one that is killed
	// together with kube-proxy cannot withdraw its routes, and traffic must leave such a node within 10 s.
	shortRestartTime = 9 * time.Second
	// longRestartTime, in an upgrade or under enableGracefulRestart, allows for pulling the image.
	longRestartTime = 120 * time.Second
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
	families         session.Families
	password         config.Password

	timers
	multiHop, gracefulRestart bool
}

// timers are those of config.Peer.
type timers struct{ hold, fallbackHold, keepalive time.Duration }

func paramsOf(peer config.Peer) params {
	p := params{
		asn: peer.ASN(), peerASN: peer.PeerASN,
		router: peer.Address, unnumberedLink: peer.Interface, vrf: peer.VRF, port: peer.Port,
		source: peer.SourceAddress, routerID: peer.RouterID, password: peer.Password,
		timers:   timers{hold: peer.HoldTime, fallbackHold: peer.FallbackHoldTime, keepalive: peer.KeepaliveTime},
		multiHop: peer.MultiHop, gracefulRestart: peer.GracefulRestart,
		families: session.Families{
			IPv4: placement.Carries(&peer, netip.IPv4Unspecified()),
			IPv6: placement.Carries(&peer, netip.IPv6Unspecified()),
		},
	}
	if peer.IBGP() {
		p.peerASN = p.asn
	}
	return p
}

func (p params) differOnlyInTimers(q params) bool {
	p.timers, p.gracefulRestart = q.timers, q.gracefulRestart
	return p == q
}

// restartTime is how long the router is asked to keep the routes of a speaker that has gone without a word.
func (p params) restartTime() time.Duration {
	if p.gracefulRestart {
		return longRestartTime
	}
	return shortRestartTime
}

// internal reports whether the session is iBGP.
func (p params) internal() bool { return p.peerASN == p.asn }

// needsMultiHop reports whether the session is single-hop eBGP, whose TTL of 1 cannot cross the path's gateway.
func (p params) needsMultiHop(to path) bool {
	return to.gateway.IsValid() && !p.internal() && !p.multiHop
}

// id chooses the router ID as MetalLB's native mode does, so that a router sees no change after a migration.
func (p params) id(to path, node string) netip.Addr {
	if id := cmp.Or(p.routerID, to.ipv4); id.Is4() {
		return id
	}
	var id [4]byte
	binary.LittleEndian.PutUint32(id[:], crc32.ChecksumIEEE([]byte(node)))
	return netip.AddrFrom4(id)
}

func (p params) session(to path, node string) session.Config {
	return session.Config{
		Local: to.local, Router: to.router, Port: p.port, Device: to.device, MultiHop: p.multiHop, Password: p.password,
		ASN: p.asn, RouterID: p.id(to, node), PeerASN: p.peerASN,
		Families: p.families, RestartTime: p.restartTime(),
		// A hold time that nobody chose is short so that the router soon drops a dead node. The router's keepalives
		// may not keep up with it, and holding the router to it would then take all nodes' routes at once.
		HoldTime: p.hold, KeepaliveTime: p.keepalive, LeastSilence: p.fallbackHold,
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

// nextHops chooses a next hop for each family that both ends want.
func (p params) nextHops(to path, router session.Capabilities) nextHops {
	hops := nextHops{ipv4: to.ipv4, ipv6: to.ipv6}
	extended, families := to.local.Is6() && router.ExtendedNextHop, p.families.And(router.Families)
	// An IPv4 address on an unnumbered link is borrowed from another interface, and the router has no route to it.
	if extended && (p.unnumberedLink != "" || !hops.ipv4.IsValid()) {
		hops.ipv4 = to.local
	}
	if !families.IPv4 {
		hops.ipv4 = netip.Addr{}
	}
	if !families.IPv6 {
		hops.ipv6 = netip.Addr{}
	}
	return hops
}
