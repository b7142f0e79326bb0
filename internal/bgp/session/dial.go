package session

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// dialTimeout leaves time for the answer to a second SYN, which the kernel sends after a second.
	dialTimeout = 2 * time.Second
	// networkControl is the DSCP class CS6, which switches drop last.
	networkControl = 0xc0
	// TCP doubles its wait before each retransmission, so after a pause of 7 s it would stay silent until a hold time
	// of 15 s had run out. The option TCP_RTO_MAX_MS bounds that wait, from Linux 6.15 on.
	optionLongestRetransmit, longestRetransmitMillis = 44, 1000
)

// Dialer opens the connection for a session.
type Dialer func(context.Context, Config) (net.Conn, error)

// DialTCP is the Dialer for a real router.
func DialTCP(ctx context.Context, c Config) (net.Conn, error) {
	dialer := net.Dialer{
		Timeout:   dialTimeout,
		LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(c.Local, 0)),
		Control: func(_, _ string, socket syscall.RawConn) (err error) {
			controlErr := socket.Control(func(fd uintptr) { err = setOptions(int(fd), c) })
			return cmp.Or(controlErr, os.NewSyscallError("setsockopt", err))
		},
	}
	return dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(c.Router, c.Port).String())
}

func setOptions(fd int, c Config) error {
	level, ttlOption, classOption := unix.IPPROTO_IP, unix.IP_TTL, unix.IP_TOS
	if c.Router.Is6() {
		level, ttlOption, classOption = unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_TCLASS
	}
	ttl := 1
	if c.MultiHop || c.internal() {
		ttl = 255
	}
	// Once our keepalives have not got through for the hold time, the router has dropped the routes. Giving up then
	// finds a dead path however long the router is allowed to be silent.
	undelivered := cmp.Or(c.HoldTime, stallTimeWithoutKeepalives)
	err := errors.Join(
		unix.SetsockoptInt(fd, level, ttlOption, ttl),
		unix.SetsockoptInt(fd, level, classOption, networkControl),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(undelivered.Milliseconds())),
	)
	// An older kernel refuses this, and does without.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, optionLongestRetransmit, longestRetransmitMillis)
	if err == nil && c.Device != "" {
		err = unix.BindToDevice(fd, c.Device)
	}
	if err == nil && c.Password != "" {
		err = unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, md5Key(c))
	}
	return err
}

// md5Key has the kernel sign every segment to the router, and drop those from it that are not signed (RFC 2385).
func md5Key(c Config) *unix.TCPMD5Sig {
	var key unix.TCPMD5Sig
	key.Keylen = uint16(copy(key.Key[:], c.Password))
	// Data starts with the port, which a sockaddr_in6 follows with a flow label.
	family, offset := uint16(unix.AF_INET), 2
	if c.Router.Is6() {
		family, offset = unix.AF_INET6, 6
	}
	key.Addr.Family = family
	copy(key.Addr.Data[offset:], c.Router.AsSlice())
	return &key
}
