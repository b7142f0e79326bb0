package session

import (
	"cmp"
	"encoding/binary"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// State is a session's state, as RFC 4271 names it.
type State string

// A session passes through the states in this order, and may end in Idle from any.
const (
	Active      State = "Active"
	OpenSent    State = "OpenSent"
	OpenConfirm State = "OpenConfirm"
	Established State = "Established"
	Idle        State = "Idle"
)

const (
	// handshakeTime is the wait for the router's OPEN. RFC 4271 suggests four minutes, all of them without routes.
	handshakeTime = 30 * time.Second
	// stallTimeWithoutKeepalives takes the hold time's place for a router that stops reading, where that is 0.
	stallTimeWithoutKeepalives = 90 * time.Second
	// keepalivesPerHold is the fewest that are sent in a hold time (RFC 4271, section 4.4).
	keepalivesPerHold = 3
)

// machine is the state machine of RFC 4271, section 8, from OpenSent on. It has no clock and no socket.
type machine struct {
	config Config
	state  State
	// router and holdTime are what the two OPENs agree on, from OpenConfirm on.
	router   Capabilities
	holdTime time.Duration
	// routerExtended is true if the router's OPEN had the form of RFC 9072.
	routerExtended bool
	// refresh are the families whose routes the router has asked for again.
	refresh Families
}

// receive takes a message from the router, and returns nil unless that ends the session.
func (m *machine) receive(msg message) *Failure {
	switch {
	case msg.kind == wire.BGP_MSG_NOTIFICATION:
		return m.explain(notification{msg.body[0], msg.body[1], string(msg.body[2:])})
	case m.state == OpenSent && msg.kind == wire.BGP_MSG_OPEN:
		return m.receiveOpen(msg.body)
	case m.state == OpenConfirm && msg.kind == wire.BGP_MSG_KEEPALIVE:
		m.state = Established
	case m.state != Established || msg.kind == wire.BGP_MSG_OPEN:
		return refuse(notification{wire.BGP_ERROR_FSM_ERROR, unexpectedIn[m.state], string([]byte{msg.kind})},
			"the router sent a message of type %d, which has no place in the state %s", msg.kind, m.state)
	case msg.kind == wire.BGP_MSG_ROUTE_REFRESH:
		// The byte between AFI and SAFI is ignored (RFC 2918), since enhanced route refresh is not offered.
		m.refresh = m.refresh.with(wire.AfiSafiToRouteFamily(binary.BigEndian.Uint16(msg.body), msg.body[3]))
	}
	// An UPDATE, like a KEEPALIVE, shows only that the router is there.
	return nil
}

// unexpectedIn has the subcodes of RFC 6608.
var unexpectedIn = map[State]uint8{
	OpenSent:    wire.BGP_ERROR_SUB_RECEIVE_UNEXPECTED_MESSAGE_IN_OPENSENT_STATE,
	OpenConfirm: wire.BGP_ERROR_SUB_RECEIVE_UNEXPECTED_MESSAGE_IN_OPENCONFIRM_STATE,
	Established: wire.BGP_ERROR_SUB_RECEIVE_UNEXPECTED_MESSAGE_IN_ESTABLISHED_STATE,
}

func (m *machine) receiveOpen(body []byte) *Failure {
	open, failure := parseOpen(body)
	if failure == nil {
		failure = open.check(m.config)
	}
	if failure != nil {
		return failure
	}
	m.state, m.router, m.holdTime = OpenConfirm, open.Capabilities, min(open.holdTime, m.config.HoldTime)
	m.routerExtended = open.extended
	if m.config.Form == PlainOpen {
		m.router = Capabilities{Families: Families{IPv4: open.Families.IPv4}}
	}
	return nil
}

// silenceTime is how long the router may take over its next message, or 0 if there is no limit.
func (m *machine) silenceTime() time.Duration {
	switch {
	case m.holdTime > 0:
		return max(m.holdTime, m.config.LeastSilence)
	case m.state == Established:
		return 0
	}
	return handshakeTime
}

// stallTime is how long the router may take to read one message (RFC 9687).
func (m *machine) stallTime() time.Duration {
	return cmp.Or(m.silenceTime(), stallTimeWithoutKeepalives)
}

// keepaliveTime is the gap between keepalives, or 0 if there are none.
func (m *machine) keepaliveTime() time.Duration {
	return min(m.config.KeepaliveTime, m.holdTime/keepalivesPerHold)
}
