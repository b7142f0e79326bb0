package bfd

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	maxTTL = 255
	// networkControl is DSCP class 6, which switches drop last.
	networkControl = 0xc0
	// Source ports lie from here to 65535 (RFC 5881, section 4).
	firstSourcePort = 49152
	// With a tenth of the range in use, 16 random tries all fail once in 10^16 times.
	sourcePortTries = 16
)

// Ports shares the well-known UDP ports among sessions. A port is held only on the addresses that sessions use, and
// only while they do. The zero value is ready to use.
type Ports struct {
	mu        sync.Mutex
	listeners map[socketName]*listener
}

type socketName struct {
	address netip.AddrPort
	device  string
}

type listener struct {
	conn *net.UDPConn
	// sessions are by the router's address, and guarded by the mutex of Ports.
	sessions map[netip.Addr]*Session
}

// Open starts a session. It calls changed, which must neither block nor call the session, when Status changes.
func (p *Ports) Open(path Path, profile Profile, changed func()) (*Session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name := socketName{netip.AddrPortFrom(path.Local, path.port()), path.Device}
	if l := p.listeners[name]; l != nil && l.sessions[path.Router] != nil {
		return nil, fmt.Errorf("another BGPPeer already runs BFD between %s and %s", path.Local, path.Router)
	}
	sender, err := bindSourcePort(path)
	if err != nil {
		return nil, fmt.Errorf("opening a UDP socket on %s: %w", path.Local, err)
	}
	l, err := p.listen(name)
	if err != nil {
		sender.Close()
		return nil, err
	}
	s := newSession(path, profile, sender, changed)
	s.release = func() { p.release(name, path.Router) }
	l.sessions[path.Router] = s
	s.timer.Reset(0)
	return s, nil
}

func (p *Ports) listen(name socketName) (*listener, error) {
	if l := p.listeners[name]; l != nil {
		return l, nil
	}
	conn, err := bind(name)
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("UDP port %d on %s is taken by another program, such as FRR's bfdd or BIRD; "+
			"BFD starts once it is free", name.address.Port(), name.address.Addr())
	}
	if err != nil {
		return nil, fmt.Errorf("listening for BFD: %w", err)
	}
	if p.listeners == nil {
		p.listeners = map[socketName]*listener{}
	}
	l := &listener{conn: conn, sessions: map[netip.Addr]*Session{}}
	p.listeners[name] = l
	go p.read(l)
	return l, nil
}

func (p *Ports) release(name socketName, router netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.listeners[name]
	delete(l.sessions, router)
	if len(l.sessions) == 0 {
		l.conn.Close()
		delete(p.listeners, name)
	}
}

// read runs until the listener's last session closes.
func (p *Ports) read(l *listener) {
	// A packet's length field is one byte.
	datagram, control := make([]byte, 256), make([]byte, unix.CmsgSpace(4))
	for {
		n, controlLength, _, from, err := l.conn.ReadMsgUDPAddrPort(datagram, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		p.mu.Lock()
		s := l.sessions[from.Addr().WithZone("")]
		p.mu.Unlock()
		if s != nil {
			s.deliver(datagram[:n], receivedTTL(control[:controlLength]))
		}
	}
}

// receivedTTL reads the one control message that bind asks for. Without it the TTL is 0, which no session accepts.
func receivedTTL(control []byte) int {
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil || len(messages) != 1 || len(messages[0].Data) < 4 {
		return 0
	}
	return int(binary.NativeEndian.Uint32(messages[0].Data))
}

func bindSourcePort(path Path) (conn *net.UDPConn, err error) {
	for range sourcePortTries {
		port := uint16(firstSourcePort + rand.IntN(1<<16-firstSourcePort))
		conn, err = bind(socketName{netip.AddrPortFrom(path.Local, port), path.Device})
		if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return conn, err
}

func bind(name socketName) (*net.UDPConn, error) {
	lc := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var optionErr error
		err := raw.Control(func(fd uintptr) { optionErr = setOptions(int(fd), name) })
		return errors.Join(err, optionErr)
	}}
	conn, err := lc.ListenPacket(context.Background(), "udp", name.address.String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func setOptions(fd int, name socketName) error {
	level, ttl, class, reportTTL := unix.IPPROTO_IP, unix.IP_TTL, unix.IP_TOS, unix.IP_RECVTTL
	if name.address.Addr().Is6() {
		level, ttl = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
		class, reportTTL = unix.IPV6_TCLASS, unix.IPV6_RECVHOPLIMIT
	}
	err := errors.Join(
		unix.SetsockoptInt(fd, level, ttl, maxTTL),
		unix.SetsockoptInt(fd, level, class, networkControl),
		unix.SetsockoptInt(fd, level, reportTTL, 1),
	)
	if err != nil || name.device == "" {
		return err
	}
	return unix.BindToDevice(fd, name.device)
}
