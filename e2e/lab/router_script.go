package lab

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"time"
)

// The types of BGP's messages.
const (
	bgpOpen = iota + 1
	BGPUpdate
	BGPNotification
	bgpKeepalive
)

// ScriptedRouter is a router in AS 64600 that does only what a story does with its connections.
type ScriptedRouter struct {
	lab      *Lab
	listener *net.TCPListener
}

// AddScriptedRouter listens on the host's BGP port until the story ends.
func (h *Host) AddScriptedRouter() *ScriptedRouter {
	h.lab.t.Helper()
	r := &ScriptedRouter{lab: h.lab}
	h.lab.must(h.Do(func() (err error) {
		r.listener, err = net.ListenTCP("tcp4", &net.TCPAddr{Port: 179})
		return err
	}))
	h.lab.untilStoryEnds(func() { r.listener.Close() })
	return r
}

// Accept returns the next connection, having sent nothing on it.
func (r *ScriptedRouter) Accept() net.Conn {
	r.lab.t.Helper()
	r.lab.must(r.listener.SetDeadline(time.Now().Add(Patience)))
	conn, err := r.listener.Accept()
	r.lab.must(err)
	r.lab.untilStoryEnds(func() { conn.Close() })
	return conn
}

// Send writes messages to a connection.
func (r *ScriptedRouter) Send(conn net.Conn, messages ...[]byte) {
	r.lab.t.Helper()
	r.lab.must(conn.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := conn.Write(slices.Concat(messages...))
	r.lab.must(err)
}

// Establish sends an OPEN with a hold time of 180 s and no capabilities, and the only KEEPALIVE that it ever will.
func (r *ScriptedRouter) Establish(conn net.Conn) net.Conn {
	r.lab.t.Helper()
	r.Send(conn, BGPMessage(bgpOpen, 4, 64600>>8, 64600&0xff, 0, 180, 10, 77, 0, 1, 0), BGPMessage(bgpKeepalive))
	return conn
}

// BGPMessage puts a header before a body.
func BGPMessage(kind byte, body ...byte) []byte {
	header := binary.BigEndian.AppendUint16(bytes.Repeat([]byte{0xff}, 16), uint16(19+len(body)))
	return slices.Concat(header, []byte{kind}, body)
}

// FullTable is an UPDATE for each of so many routes.
func FullTable(routes int) (stream []byte) {
	for i := range routes {
		stream = append(stream, BGPMessage(BGPUpdate, 0, 0, 0, 20,
			0x40, 1, 1, 0, // ORIGIN
			0x40, 2, 6, 2, 2, 64600>>8, 64600&0xff, 1, byte(i), // AS_PATH
			0x40, 3, 4, 10, 77, 0, 1, // NEXT_HOP
			24, byte(20+i>>16), byte(i>>8), byte(i))...)
	}
	return stream
}
