package session

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

const (
	// A header is the marker, the message's length in two bytes, and its type.
	markerLength, typeOffset = 16, 18
	// readBuffer is all the memory that a router's messages ever take.
	readBuffer = 4 * wire.BGP_MAX_MESSAGE_LENGTH
)

var marker = bytes.Repeat([]byte{0xff}, markerLength)

// leastBody has the shortest body for each type of message (RFC 4271, section 4, and RFC 2918).
var leastBody = map[uint8]int{
	wire.BGP_MSG_OPEN: 10, wire.BGP_MSG_UPDATE: 4, wire.BGP_MSG_NOTIFICATION: 2, wire.BGP_MSG_KEEPALIVE: 0,
	wire.BGP_MSG_ROUTE_REFRESH: 4,
}

// message is a message with a sound header, and a body that is long enough for its type.
type message struct {
	kind uint8
	body []byte
}

// reader cuts a stream into messages, and allocates nothing.
type reader struct{ stream *bufio.Reader }

func newReader(from io.Reader) reader { return reader{bufio.NewReaderSize(from, readBuffer)} }

// next returns a message whose body is valid until the next call. The error is a *Failure if the header is wrong, and
// otherwise the stream's.
func (r reader) next() (message, error) {
	header, err := r.stream.Peek(wire.BGP_HEADER_LENGTH)
	if err != nil {
		return message{}, err
	}
	if failure := checkHeader(header); failure != nil {
		return message{}, failure
	}
	whole, err := r.stream.Peek(int(binary.BigEndian.Uint16(header[markerLength:])))
	if err != nil {
		return message{}, err
	}
	_, err = r.stream.Discard(len(whole))
	return message{whole[typeOffset], whole[wire.BGP_HEADER_LENGTH:]}, err
}

// checkHeader follows RFC 4271, section 6.1.
func checkHeader(header []byte) *Failure {
	const code = wire.BGP_ERROR_MESSAGE_HEADER_ERROR
	length, kind := int(binary.BigEndian.Uint16(header[markerLength:])), header[typeOffset]
	least, known := leastBody[kind]
	switch body := length - wire.BGP_HEADER_LENGTH; {
	case !bytes.Equal(header[:markerLength], marker):
		return refuse(notification{code: code, subcode: wire.BGP_ERROR_SUB_CONNECTION_NOT_SYNCHRONIZED},
			"the router sent bytes that are not a BGP message; check peerAddress and peerPort")
	case body < least, length > wire.BGP_MAX_MESSAGE_LENGTH, kind == wire.BGP_MSG_KEEPALIVE && body > 0:
		lengthField := string(header[markerLength:typeOffset])
		return refuse(notification{code, wire.BGP_ERROR_SUB_BAD_MESSAGE_LENGTH, lengthField},
			"the router sent a message of type %d with the impossible length %d", kind, length)
	case !known:
		return refuse(notification{code, wire.BGP_ERROR_SUB_BAD_MESSAGE_TYPE, string(header[typeOffset:])},
			"the router sent a message of the unknown type %d", kind)
	}
	return nil
}
