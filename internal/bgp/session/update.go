package session

import (
	"cmp"
	"iter"
	"slices"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// defaultLocalPref is what routers assume where there is none.
const defaultLocalPref = 100

// encoder makes the UPDATEs for one session.
type encoder struct {
	asn                    uint32
	internal, fourByteASNs bool
}

// updates packs routes into as few UPDATEs as hold them. Withdrawals come last, so that an address whose route is
// replaced by an aggregate, or the other way round, is never without one.
func (e encoder) updates(routes []Route) iter.Seq[*wire.BGPMessage] {
	slices.SortFunc(routes, func(a, b Route) int { return cmp.Or(compareGroups(a, b), a.Prefix.Compare(b.Prefix)) })
	return func(yield func(*wire.BGPMessage) bool) {
		for rest := routes; len(rest) > 0; {
			n := e.fitting(rest)
			if !yield(e.update(rest[:n])) {
				return
			}
			rest = rest[n:]
		}
	}
}

// compareGroups returns 0 for routes that can share an UPDATE. The withdrawn, whose next hop is the least, sort last.
func compareGroups(a, b Route) int {
	return cmp.Or(
		b.NextHop.Compare(a.NextHop),
		cmp.Compare(familyOf(a.Prefix), familyOf(b.Prefix)),
		cmp.Compare(a.LocalPref, b.LocalPref),
		slices.Compare(a.Communities, b.Communities),
		slices.CompareFunc(a.LargeCommunities, b.LargeCommunities,
			func(a, b [3]uint32) int { return slices.Compare(a[:], b[:]) }),
	)
}

// fitting returns how many of the first routes go into one UPDATE.
func (e encoder) fitting(routes []Route) int {
	// An UPDATE that cannot be encoded fails again when it is sent.
	first, _ := e.update(routes[:1]).Serialize()
	// The attribute that holds the prefixes may come to need a second byte for its length.
	room := wire.BGP_MAX_MESSAGE_LENGTH - len(first) - 1
	for i, route := range routes[1:] {
		if room -= 1 + (route.Prefix.Bits()+7)/8; room < 0 || compareGroups(route, routes[0]) != 0 {
			return 1 + i
		}
	}
	return len(routes)
}

// update encodes routes of one group.
func (e encoder) update(routes []Route) *wire.BGPMessage {
	var ipv4 []*wire.IPAddrPrefix
	var all []wire.AddrPrefixInterface
	for _, route := range routes {
		bits, addr := uint8(route.Prefix.Bits()), route.Prefix.Addr()
		if addr.Is4() {
			ipv4 = append(ipv4, wire.NewIPAddrPrefix(bits, addr.String()))
			all = append(all, ipv4[len(ipv4)-1])
		} else {
			all = append(all, wire.NewIPv6AddrPrefix(bits, addr.String()))
		}
	}
	switch a := routes[0].Attributes; {
	case a.withdrawn() && ipv4 != nil:
		return wire.NewBGPUpdateMessage(ipv4, nil, nil)
	case a.withdrawn():
		unreach := []wire.PathAttributeInterface{wire.NewPathAttributeMpUnreachNLRI(all)}
		return wire.NewBGPUpdateMessage(nil, unreach, nil)
	case a.NextHop.Is4():
		return wire.NewBGPUpdateMessage(nil, e.attributes(a), ipv4)
	default:
		// RFC 7606 has this attribute come first.
		reach := []wire.PathAttributeInterface{wire.NewPathAttributeMpReachNLRI(a.NextHop.String(), all)}
		return wire.NewBGPUpdateMessage(nil, append(reach, e.attributes(a)...), nil)
	}
}

// attributes returns them in the order of their type codes.
func (e encoder) attributes(a Attributes) []wire.PathAttributeInterface {
	list := []wire.PathAttributeInterface{wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP), e.asPath()}
	if a.NextHop.Is4() {
		list = append(list, wire.NewPathAttributeNextHop(a.NextHop.String()))
	}
	if e.internal {
		list = append(list, wire.NewPathAttributeLocalPref(cmp.Or(a.LocalPref, defaultLocalPref)))
	}
	if len(a.Communities) > 0 {
		list = append(list, wire.NewPathAttributeCommunities(a.Communities))
	}
	if !e.internal && !e.fourByteASNs && uint32(twoByteASN(e.asn)) != e.asn {
		list = append(list, wire.NewPathAttributeAs4Path([]*wire.As4PathParam{e.fourByteSegment()}))
	}
	if len(a.LargeCommunities) > 0 {
		large := make([]*wire.LargeCommunity, len(a.LargeCommunities))
		for i, c := range a.LargeCommunities {
			large[i] = wire.NewLargeCommunity(c[0], c[1], c[2])
		}
		list = append(list, wire.NewPathAttributeLargeCommunities(large))
	}
	return list
}

func (e encoder) asPath() wire.PathAttributeInterface {
	switch {
	case e.internal:
		return wire.NewPathAttributeAsPath(nil)
	case e.fourByteASNs:
		return wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{e.fourByteSegment()})
	}
	segment := wire.NewAsPathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, []uint16{twoByteASN(e.asn)})
	return wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{segment})
}

func (e encoder) fourByteSegment() *wire.As4PathParam {
	return wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, []uint32{e.asn})
}
