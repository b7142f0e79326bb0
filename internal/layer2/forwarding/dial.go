package forwarding

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/liveness"
)

// dial connects through this node's own rules. Unlike a SYN through another node it reaches the application, which may
// log it.
//
// Where the rules are missing, the SYN leaves by the link with the Service's address still on it. Another node may then
// serve it, by way of an old neighbour entry or a router's BGP route, so no reply to such a SYN counts.
func dial(ctx context.Context, link string, to netip.AddrPort) (liveness.Reply, error) {
	device, err := net.InterfaceByName(link)
	if err != nil {
		return liveness.Silence, err
	}
	port, err := freePort()
	if err != nil {
		return liveness.Silence, err
	}
	// Only a socket for every protocol sees what is sent.
	bypass, err := listen(device, unix.ETH_P_ALL, to.Addr(), segmentsTo(to, port))
	if err != nil {
		return liveness.Silence, err
	}
	defer bypass.Close()

	reply := connect(ctx, port, to)
	if seen, err := bypass.Stats(); err != nil || seen.Packets > 0 {
		return liveness.Silence, err
	}
	return reply, nil
}

func freePort() (uint16, error) {
	listener, err := reservePort(netip.IPv4Unspecified())
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).AddrPort().Port(), listener.Close()
}

func connect(ctx context.Context, fromPort uint16, to netip.AddrPort) liveness.Reply {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: int(fromPort)}}
	conn, err := dialer.DialContext(ctx, "tcp", to.String())
	switch {
	case err == nil:
		conn.Close()
		return liveness.Accepted
	case errors.Is(err, syscall.ECONNREFUSED):
		return liveness.Refused
	}
	return liveness.Silence
}
