package session

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

const (
	version = 4
	// leastHoldTime is the shortest that may be offered, but for 0 (RFC 4271, section 4.2).
	leastHoldTime = 3 * time.Second
	// extendedParameters, as the first optional parameter's type, says that lengths have two bytes (RFC 9072).
	extendedParameters = 255
)

// Capabilities are what a router says in its OPEN that it can do.
type Capabilities struct {
	Families Families
	// ExtendedNextHop is true if the router takes IPv4 routes with an IPv6 next hop (RFC 8950).
	ExtendedNextHop bool
	GracefulRestart bool
	fourByteASNs    bool
}

// routerOpen is the router's OPEN.
type routerOpen struct {
	asn      uint32
	id       netip.Addr
	holdTime time.Duration
	Capabilities
	// multiprotocol is true if it names any family, even one that is not ours.
	multiprotocol bool
	// extended is true if it has the form of RFC 9072.
	extended bool
}

func ourOpen(c Config) *wire.BGPMessage {
	var parameters []wire.OptionParameterInterface
	if c.Form != PlainOpen {
		parameters = append(parameters, wire.NewOptionParameterCapability(ourCapabilities(c)))
	}
	msg := wire.NewBGPOpenMessage(twoByteASN(c.ASN), uint16(c.HoldTime/time.Second), c.RouterID.String(), parameters)
	if c.Form == ExtendedOpen {
		msg.Body = withLongLengths{msg.Body}
	}
	return msg
}

// withLongLengths writes an OPEN that has one optional parameter in the form of RFC 9072, which the codec lacks.
type withLongLengths struct{ wire.BGPBody }

func (o withLongLengths) Serialize(...*wire.MarshallingOption) ([]byte, error) {
	usual, err := o.BGPBody.Serialize()
	if err != nil {
		return nil, err
	}
	fixed, kind, value := usual[:9], usual[10], usual[12:]
	length := byte(len(value))
	return slices.Concat(fixed, []byte{255, extendedParameters, 0, 3 + length, kind, 0, length}, value), nil
}

func ourCapabilities(c Config) (list []wire.ParameterCapabilityInterface) {
	var kept []*wire.CapGracefulRestartTuple
	for _, family := range c.Families.list() {
		list = append(list, wire.NewCapMultiProtocol(family))
		// Forwarding always goes on while a session is down, since kube-proxy forwards and the speaker does not.
		kept = append(kept, wire.NewCapGracefulRestartTuple(family, true))
	}
	list = append(list, wire.NewCapRouteRefresh(), wire.NewCapFourOctetASNumber(c.ASN))
	if c.Families.IPv4 && c.Local.Is6() {
		list = append(list, wire.NewCapExtendedNexthop([]*wire.CapExtendedNexthopTuple{
			wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6),
		}))
	}
	if c.RestartTime > 0 {
		list = append(list, wire.NewCapGracefulRestart(true, false, uint16(c.RestartTime/time.Second), kept))
	}
	return list
}

// twoByteASN returns the ASN or, if that needs four bytes, its stand-in (RFC 6793).
func twoByteASN(asn uint32) uint16 {
	if asn > math.MaxUint16 {
		return wire.AS_TRANS
	}
	return uint16(asn)
}

func openError(subcode uint8) notification {
	return notification{code: wire.BGP_ERROR_OPEN_MESSAGE_ERROR, subcode: subcode}
}

func malformedOpen() *Failure {
	return refuse(openError(0), "the router sent an OPEN whose optional parameters are malformed")
}

// parseOpen reads the body of an OPEN. It walks the parameters itself, since the codec cannot read extended ones, and
// so that the codec sees only the capabilities that are of use.
func parseOpen(body []byte) (routerOpen, *Failure) {
	if body[0] != version {
		n := openError(wire.BGP_ERROR_SUB_UNSUPPORTED_VERSION_NUMBER)
		n.data = string([]byte{0, version})
		return routerOpen{}, refuse(n, "the router speaks BGP version %d, and only 4 is supported", body[0])
	}
	o := routerOpen{
		asn:      uint32(binary.BigEndian.Uint16(body[1:])),
		holdTime: time.Duration(binary.BigEndian.Uint16(body[3:])) * time.Second,
		id:       netip.AddrFrom4([4]byte(body[5:9])),
	}
	length, parameters, lengthBytes := int(body[9]), body[10:], 1
	if length > 0 && len(parameters) >= 3 && parameters[0] == extendedParameters {
		length, parameters, lengthBytes = int(binary.BigEndian.Uint16(parameters[1:])), parameters[3:], 2
		o.extended = true
	}
	if length != len(parameters) {
		return o, malformedOpen()
	}
	for len(parameters) > 0 {
		parameter, rest, ok := cutItem(parameters, lengthBytes)
		switch {
		case ok && parameter[0] != wire.BGP_OPT_CAPABILITY:
			return o, refuse(openError(wire.BGP_ERROR_SUB_UNSUPPORTED_OPTIONAL_PARAMETER),
				"the router's OPEN has the unknown optional parameter %d", parameter[0])
		case !ok || !o.addCapabilities(parameter[1+lengthBytes:]):
			return o, malformedOpen()
		}
		parameters = rest
	}
	// A router that names no family knows only IPv4.
	o.Families.IPv4 = o.Families.IPv4 || !o.multiprotocol
	return o, nil
}

// cutItem cuts the first item off a list in which each has a type, a length and a value.
func cutItem(list []byte, lengthBytes int) (item, rest []byte, ok bool) {
	end := 1 + lengthBytes
	if len(list) < end {
		return nil, nil, false
	}
	length := 0
	for _, b := range list[1:end] {
		length = length<<8 | int(b)
	}
	if end += length; len(list) < end {
		return nil, nil, false
	}
	return list[:end:end], list[end:], true
}

// addCapabilities reports whether the list is well-formed. Unknown capabilities are ignored (RFC 5492).
func (o *routerOpen) addCapabilities(list []byte) bool {
	for len(list) > 0 {
		capability, rest, ok := cutItem(list, 1)
		if !ok || o.addCapability(capability) != nil {
			return false
		}
		list = rest
	}
	return true
}

func (o *routerOpen) addCapability(encoded []byte) (err error) {
	switch wire.BGPCapabilityCode(encoded[0]) {
	case wire.BGP_CAP_MULTIPROTOCOL:
		var c wire.CapMultiProtocol
		err = c.DecodeFromBytes(encoded)
		o.multiprotocol, o.Families = true, o.Families.with(c.CapValue)
	case wire.BGP_CAP_FOUR_OCTET_AS_NUMBER:
		var c wire.CapFourOctetASNumber
		err = c.DecodeFromBytes(encoded)
		o.fourByteASNs, o.asn = true, c.CapValue
	case wire.BGP_CAP_GRACEFUL_RESTART:
		o.GracefulRestart = true
	case wire.BGP_CAP_EXTENDED_NEXTHOP:
		var c wire.CapExtendedNexthop
		// An empty or broken list offers nothing, and the session can do without.
		_ = c.DecodeFromBytes(encoded)
		for _, t := range c.Tuples {
			if t.NLRIAFI == wire.AFI_IP && t.NLRISAFI == wire.SAFI_UNICAST && t.NexthopAFI == wire.AFI_IP6 {
				o.ExtendedNextHop = true
			}
		}
	}
	return err
}

// check follows RFC 4271, section 6.2, with RFC 6286 on the router's ID and RFC 7607 on AS 0.
func (o routerOpen) check(c Config) *Failure {
	badASN := openError(wire.BGP_ERROR_SUB_BAD_PEER_AS)
	switch {
	case o.asn == 0:
		return refuse(badASN, "wrong ASN: the router is AS 0, which is reserved; change the router")
	case c.PeerASN == 0 && o.asn == c.ASN:
		return refuse(badASN, "wrong ASN: the router is AS %d as we are, but dynamicASN is external; "+
			"make that internal, or change either ASN", c.ASN)
	case c.internal() && o.asn != c.ASN:
		return refuse(badASN, "wrong ASN: the router is AS %d, and an internal peer must be AS %d; "+
			"set peerASN to %[1]d, or change the router", o.asn, c.ASN)
	case c.PeerASN != 0 && o.asn != c.PeerASN:
		return refuse(badASN, "wrong ASN: the router is AS %d, but peerASN is %d; make them agree", o.asn, c.PeerASN)
	case o.holdTime != 0 && o.holdTime < leastHoldTime:
		return refuse(openError(wire.BGP_ERROR_SUB_UNACCEPTABLE_HOLD_TIME),
			"the router asks for a hold time of %v; give it one of 0, or of 3s or more", o.holdTime)
	case o.id.IsUnspecified() || c.internal() && o.id == c.RouterID:
		return refuse(openError(wire.BGP_ERROR_SUB_BAD_BGP_IDENTIFIER),
			"the router's ID is 0.0.0.0 or the same as ours, %s; routerID must name the node, not the router",
			c.RouterID)
	}
	return nil
}
