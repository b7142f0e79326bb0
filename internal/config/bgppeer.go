package config

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta2"
	"github.com/fairlead-lb/fairlead/internal/config/document"
)

const (
	bgpPort = 179
	// defaultHoldTime bounds how long a router sends traffic to a dead node, and is long enough for a busy one.
	defaultHoldTime = 15 * time.Second
	// BIRD may give up after three quarters of the hold time. The default one outlasts a pause of the LAN only if the
	// keepalive before that was recent.
	defaultKeepaliveTime = time.Second
	// RFC 4271 suggests this hold time and a keepalive of a third of it, and sets the least hold time.
	fallbackHoldTime  = 90 * time.Second
	keepalivesPerHold = 3
	leastHoldTime     = 3 * time.Second
	// longestTime is what BGP's two-byte field holds.
	longestTime = math.MaxUint16 * time.Second
)

// Connection identifies the TCP connection that a peer opens from a node. A router takes only one of each.
type Connection struct {
	address, source netip.Addr
	link, vrf       string
	port            uint16
}

// Connection returns a value that is equal for two peers that would open the same connection.
func (p Peer) Connection() Connection {
	return Connection{p.Address, p.SourceAddress, p.Interface, p.VRF, p.Port}
}

// ASN returns the AS number that the nodes show to the router.
func (p Peer) ASN() uint32 { return cmp.Or(p.LocalASN, p.MyASN) }

// IBGP reports whether the router is in the AS that the nodes show to it.
func (p Peer) IBGP() bool { return p.PeerASN == p.ASN() || p.DynamicASN == Internal }

// peer is a Peer whose references have yet to be followed.
type peer struct {
	Peer
	secret, profile string
}

func (l *loader) loadPeers() []Peer {
	profiles := map[string]*BFDProfile{}
	for _, profile := range parseAll(l, KindBFDProfile, parseBFDProfile) {
		profiles[profile.Name] = profile.value
	}
	profileNames := l.inForce(KindBFDProfile)

	sessions := map[Connection][]parsed[peer]{}
	var peers []Peer
	for _, s := range parseAll(l, KindPeer, l.parsePeer) {
		p := s.value.Peer
		if p.Password, s.inForce = l.password(s); !s.inForce {
			continue
		}
		if p.BFD = profiles[s.value.profile]; p.BFD == nil && s.value.profile != "" {
			l.warnOfMissing(s.object, "spec.bfdProfile", KindBFDProfile, s.value.profile, profileNames,
				", so the session runs without BFD")
		}
		key := p.Connection()
		others := sessions[key]
		sameNodes := func(other parsed[peer]) bool { return alwaysOverlap(other.value.NodeSelectors, p.NodeSelectors) }
		if i := slices.IndexFunc(others, sameNodes); i >= 0 {
			s.warn("spec", Duplicate,
				fmt.Sprintf("BGPPeer %q has the same nodes dial the same router, which takes one session from each",
					others[i].Name),
				"remove one, or give them nodeSelectors that differ")
		} else if len(others) < maxCompared {
			sessions[key] = append(others, s)
		}
		peers = append(peers, p)
	}
	return peers
}

func (l *loader) parsePeer(o *object, spec *v1beta2.BGPPeerSpec) peer {
	p := Peer{
		Name:            o.Name,
		NodeSelectors:   o.selectors("spec.nodeSelectors", spec.NodeSelectors),
		Interface:       spec.Interface,
		Port:            cmp.Or(uint16(spec.PeerPort), bgpPort),
		GracefulRestart: spec.EnableGracefulRestart,
		MultiHop:        spec.EBGPMultiHop,
		VRF:             spec.VRF,
		DualStack:       spec.DualStackAddressFamily,
	}
	if spec.PeerPort != 0 {
		o.inRange("spec.peerPort", spec.PeerPort, 1, math.MaxUint16)
	}
	parseASNs(o, spec, &p)
	parseEndpoints(o, spec, &p)
	parseTimers(o, spec, &p)
	if spec.DisableMP {
		o.warn("spec.disableMP", NoEffect,
			"it has no effect: a session carries only its own family unless dualStackAddressFamily is set", "remove it")
	}
	l.checkPasswordFields(o, spec)
	// The spec is stored in a ConfigMap as this function leaves it, so the password must go.
	spec.Password = ""
	return peer{p, spec.PasswordSecret.Name, spec.BFDProfile}
}

func parseASNs(o *object, spec *v1beta2.BGPPeerSpec, p *Peer) {
	asn := func(field string, value int64) uint32 {
		if value != 0 {
			o.inRange(field, value, 1, math.MaxUint32)
		}
		return uint32(value)
	}
	p.MyASN = asn("spec.myASN", spec.MyASN)
	p.PeerASN = asn("spec.peerASN", spec.PeerASN)
	p.LocalASN = asn("spec.localASN", spec.LocalASN)
	p.DynamicASN = DynamicASN(spec.DynamicASN)
	if spec.MyASN == 0 {
		o.fail("spec.myASN", InvalidValue, "it is missing or 0", "give the nodes' AS number, such as 64512")
	}
	switch {
	case spec.PeerASN == 0 && p.DynamicASN == "":
		o.fail("spec.peerASN", InvalidValue, "it is missing or 0", "give the router's AS number, or set dynamicASN")
	case spec.PeerASN != 0 && p.DynamicASN != "":
		o.fail("spec.dynamicASN", InvalidValue,
			fmt.Sprintf("%s is set as well as peerASN %d", document.Quote(spec.DynamicASN), spec.PeerASN), "remove one")
	case p.DynamicASN != "" && p.DynamicASN != Internal && p.DynamicASN != External:
		o.fail("spec.dynamicASN", InvalidValue, "unknown value "+document.Quote(spec.DynamicASN),
			`write "internal" or "external"`)
	case p.MultiHop && spec.PeerASN == spec.MyASN && spec.LocalASN == 0:
		o.fail("spec.ebgpMultiHop", InvalidValue,
			fmt.Sprintf("it is set, but myASN and peerASN are both %d, which makes the session iBGP", spec.MyASN),
			"remove it: iBGP may cross several hops anyway")
	}
}

func parseEndpoints(o *object, spec *v1beta2.BGPPeerSpec, p *Peer) {
	p.Address = o.zonedAddress("spec.peerAddress", spec.PeerAddress)
	source := o.zonedAddress("spec.sourceAddress", spec.SourceAddress)
	if !source.IsUnspecified() {
		p.SourceAddress = source.WithZone("")
	}
	switch {
	case spec.PeerAddress == "" && spec.Interface == "":
		o.fail("spec.peerAddress", InvalidValue, "it is missing",
			"give the router's address, or set interface for an unnumbered session")
	case isLinkLocal6(p.Address):
		parseLink(o, spec, source.Zone(), p)
	case spec.PeerAddress != "" && spec.Interface != "":
		o.fail("spec.interface", InvalidValue,
			fmt.Sprintf("%s is set as well as peerAddress %s", document.Quote(spec.Interface),
				document.Quote(spec.PeerAddress)), "remove one")
	case spec.Interface != "":
		o.checkInterface("spec.interface", spec.Interface)
	case p.Address.IsUnspecified() || p.Address.IsMulticast():
		o.fail("spec.peerAddress", InvalidAddress, document.Quote(spec.PeerAddress)+" cannot be dialled",
			"give the router's own address")
	}
	if spec.VRF != "" {
		o.checkInterface("spec.vrf", spec.VRF)
	}
	if p.SourceAddress.IsValid() && p.Address.IsValid() && p.SourceAddress.Is4() != p.Address.Is4() {
		o.fail("spec.sourceAddress", InvalidAddress, fmt.Sprintf("%s and peerAddress %s are of different families",
			document.Quote(spec.SourceAddress), p.Address),
			"use one family for both, or remove sourceAddress")
	}
	switch id := o.address("spec.routerID", spec.RouterID); {
	case id.Is6():
		o.warn("spec.routerID", NoEffect, document.Quote(spec.RouterID)+" is ignored, since a router ID has four bytes",
			"write it as an IPv4 address, or remove it")
	case !id.IsUnspecified():
		p.RouterID = id
	}
}

func isLinkLocal6(addr netip.Addr) bool { return addr.Is6() && addr.IsLinkLocalUnicast() }

// parseLink gives a link-local router's address its link as a zone. The link may be named by that address's own zone,
// by the source address's, or by the field interface.
func parseLink(o *object, spec *v1beta2.BGPPeerSpec, sourceZone string, p *Peer) {
	link := cmp.Or(p.Address.Zone(), spec.Interface, sourceZone)
	p.Address, p.Interface = p.Address.WithZone(link), ""
	if link == "" {
		if spec.VRF == "" {
			o.warn("spec.peerAddress", DoubtfulAddress,
				document.Quote(spec.PeerAddress)+" is link-local, and names no link",
				fmt.Sprintf("add the nodes' interface, as in %s%%eth0", p.Address))
		}
		return
	}
	o.checkInterface("spec.peerAddress", link)
	disagree := func(field, other string) {
		if other != "" && other != link {
			o.fail(field, InvalidValue, fmt.Sprintf("it names the link %s, but the router is on %s",
				document.Quote(other), document.Quote(link)), "name the link once")
		}
	}
	disagree("spec.interface", spec.Interface)
	disagree("spec.sourceAddress", sourceZone)
}

// zonedAddress is address for a field in which a link-local address may name its link, as fe80::1%eth0 does.
func (o *object) zonedAddress(field, text string) netip.Addr {
	if addr, err := netip.ParseAddr(tidy(text)); err == nil && isLinkLocal6(addr) && !addr.Is4In6() {
		return addr
	}
	return o.address(field, text)
}

// address returns the zero Addr for a field that is unset or wrong.
func (o *object) address(field, text string) netip.Addr {
	if text == "" {
		return netip.Addr{}
	}
	addr, warning, invalid := parseOneAddress(text)
	if invalid != nil {
		o.report(Error, field, *invalid.why(InvalidAddress, text))
	}
	if warning != nil {
		o.report(Warning, field, *warning.why(DoubtfulAddress, text))
	}
	return addr
}

func parseTimers(o *object, spec *v1beta2.BGPPeerSpec, p *Peer) {
	hold := o.duration("spec.holdTime", spec.HoldTime, leastHoldTime)
	keepalive := o.duration("spec.keepaliveTime", spec.KeepaliveTime, time.Second)
	p.ConnectTime = o.duration("spec.connectTime", spec.ConnectTime, time.Second)
	// Exports from older versions of MetalLB spell out both unset timers as 0s. Only a lone zero is somebody's choice.
	if hold == 0 && keepalive == 0 && (spec.HoldTime == "" || spec.KeepaliveTime != "") {
		p.HoldTime, p.KeepaliveTime, p.FallbackHoldTime = defaultHoldTime, defaultKeepaliveTime, fallbackHoldTime
		return
	}
	p.HoldTime = cmp.Or(hold, min(keepalive*keepalivesPerHold, longestTime))
	p.KeepaliveTime = cmp.Or(keepalive, (p.HoldTime / keepalivesPerHold).Truncate(time.Second))
	if p.KeepaliveTime > p.HoldTime {
		o.fail("spec.keepaliveTime", InvalidValue,
			fmt.Sprintf("%s is longer than holdTime %s", document.Quote(spec.KeepaliveTime),
				document.Quote(spec.HoldTime)), "use a third of the hold time, or remove it")
	}
}

// duration returns whole seconds, and 0 for a field that is unset or wrong.
func (o *object) duration(field, text string, least time.Duration) time.Duration {
	if text == "" {
		return 0
	}
	spelt := strings.ReplaceAll(tidy(text), " ", "")
	seconds, err := strconv.ParseUint(spelt, 10, 32)
	if err == nil && seconds > 0 {
		spelt += "s"
		o.warn(field, DoubtfulValue,
			fmt.Sprintf("%s has no unit, and is read as %d seconds", document.Quote(text), seconds), "write "+spelt)
	}
	d, err := time.ParseDuration(spelt)
	switch {
	case err != nil:
		o.fail(field, InvalidValue, document.Quote(text)+" is not a duration",
			"write a number and a unit, such as 90s or 1m30s")
	case d != 0 && (d < least || d > longestTime):
		o.fail(field, InvalidValue, document.Quote(text)+" is out of range",
			fmt.Sprintf("use %s to %.0fs", least, longestTime.Seconds()))
	default:
		return d.Truncate(time.Second)
	}
	return 0
}
