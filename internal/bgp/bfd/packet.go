// Package bfd tells a router within milliseconds that a node has gone, and the node that the router has. It is
// Bidirectional Forwarding Detection in asynchronous mode (RFC 5880), over one hop (RFC 5881) or several (RFC 5883),
// without echo or authentication. It exists because GoBGP v3 has no BFD.
package bfd

import (
	"encoding/binary"
	"errors"
	"time"
)

// State is a session's state, numbered as on the wire.
type State uint8

// The states of RFC 5880, section 4.1.
const (
	AdminDown State = iota
	Down
	Init
	Up
)

func (s State) String() string { return [...]string{"AdminDown", "Down", "Init", "Up"}[s] }

// diagnostic says why a session last left Up.
type diagnostic uint8

const (
	diagNone         diagnostic = 0
	diagExpired      diagnostic = 1
	diagNeighborDown diagnostic = 3
	diagAdminDown    diagnostic = 7
)

const (
	version      = 1
	packetLength = 24

	flagPoll       = 0x20
	flagFinal      = 0x10
	flagAuth       = 0x04
	flagDemand     = 0x02
	flagMultipoint = 0x01
)

var (
	errShort         = errors.New("packet is truncated")
	errVersion       = errors.New("version is not 1")
	errAuth          = errors.New("packet is authenticated")
	errMultipoint    = errors.New("multipoint bit is set")
	errMultiplier    = errors.New("detect multiplier is 0")
	errDiscriminator = errors.New("a discriminator is missing")
)

// packet is a control packet. It has no field for the C bit, which is always sent clear: this BFD shares its fate
// with the BGP speaker, and a router must know that to honour a graceful restart (RFC 5882, section 4.3.2).
type packet struct {
	diag                diagnostic
	state               State
	poll, final, demand bool
	multiplier          uint8
	mine, yours         uint32
	desiredTx           time.Duration
	requiredRx          time.Duration
}

// parsePacket applies those checks of RFC 5880, section 6.8.6, that need no session.
func parsePacket(b []byte) (packet, error) {
	if len(b) < packetLength || b[3] < packetLength || int(b[3]) > len(b) {
		return packet{}, errShort
	}
	p := packet{
		diag:       diagnostic(b[0] & 0x1f),
		state:      State(b[1] >> 6),
		poll:       b[1]&flagPoll != 0,
		final:      b[1]&flagFinal != 0,
		demand:     b[1]&flagDemand != 0,
		multiplier: b[2],
		mine:       binary.BigEndian.Uint32(b[4:]),
		yours:      binary.BigEndian.Uint32(b[8:]),
		desiredTx:  time.Duration(binary.BigEndian.Uint32(b[12:])) * time.Microsecond,
		requiredRx: time.Duration(binary.BigEndian.Uint32(b[16:])) * time.Microsecond,
	}
	switch {
	case b[0]>>5 != version:
		return packet{}, errVersion
	case p.multiplier == 0:
		return packet{}, errMultiplier
	case b[1]&flagMultipoint != 0:
		return packet{}, errMultipoint
	case p.mine == 0, p.yours == 0 && p.state > Down:
		return packet{}, errDiscriminator
	case b[1]&flagAuth != 0:
		return packet{}, errAuth
	}
	return p, nil
}

func (p packet) marshal() []byte {
	b := make([]byte, packetLength)
	b[0] = version<<5 | byte(p.diag)
	b[1] = byte(p.state)<<6 | flagIf(p.poll, flagPoll) | flagIf(p.final, flagFinal) | flagIf(p.demand, flagDemand)
	b[2] = p.multiplier
	b[3] = packetLength
	binary.BigEndian.PutUint32(b[4:], p.mine)
	binary.BigEndian.PutUint32(b[8:], p.yours)
	binary.BigEndian.PutUint32(b[12:], uint32(p.desiredTx.Microseconds()))
	binary.BigEndian.PutUint32(b[16:], uint32(p.requiredRx.Microseconds()))
	// The last word stays 0, which asks the router to send no echo packets.
	return b
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}
