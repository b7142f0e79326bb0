package probe

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/health"
	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
)

const (
	attemptInterval = 25 * time.Millisecond
	// The last attempt's reply gets this long, for a pod that is far away or a node that is busy.
	lastReplyWait = 100 * time.Millisecond
)

// path carries a test's segments.
type path interface {
	send(segment.Segment) error
	// receive returns what the next reply shows, or what its absence does and os.ErrDeadlineExceeded.
	receive(deadline time.Time) (health.Reply, error)
	close()
}

// run sends SYNs until a pod answers one, and then resets them all, so that no application sees a connection and
// conntrack soon forgets them. The attempts are counted, not timed, so that a stalled speaker accuses nobody.
func run(ctx context.Context, test health.Test) (best health.Reply, err error) {
	// The attempts share a sequence number, by which their replies are known.
	syn := segment.Segment{To: test.To, Sequence: health.TestMark<<16 | rand.Uint32N(0xffff), Flags: segment.SYN}
	open := openOwnRules
	if test.Through != nil {
		open = openNeighbour
	}
	p, err := open(test, syn)
	if err != nil {
		return health.Silence, err
	}
	defer p.close()
	for i := 1; i <= test.Attempts && best < health.RefusedByPod && ctx.Err() == nil; i++ {
		port, from, err := reservePort(test.From)
		if err != nil {
			return best, err
		}
		// Both wait for the end of the test, since a reply may be late.
		defer unix.Close(port)
		defer func() { _ = p.send(resetOf(syn, from)) }() // a lost one times out
		syn.From = from
		if err := p.send(syn); err != nil {
			return best, err
		}
		wait := attemptInterval
		if i == test.Attempts {
			wait = lastReplyWait
		}
		if best, err = bestReply(p, best, time.Now().Add(wait)); err != nil {
			return best, err
		}
	}
	return best, nil
}

func resetOf(syn segment.Segment, from netip.AddrPort) segment.Segment {
	return segment.Segment{From: from, To: syn.To, Sequence: syn.Sequence + 1, Flags: segment.RST}
}

// bestReply reads replies until one is from a pod, or the deadline.
func bestReply(p path, best health.Reply, deadline time.Time) (health.Reply, error) {
	for best < health.RefusedByPod {
		reply, err := p.receive(deadline)
		if best = max(best, reply); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			return best, err
		}
	}
	return best, nil
}

// reservePort opens a listener that drops everything. Without it the kernel would answer a reply with a reset of its
// own. Each attempt needs a port of its own, or conntrack would send it to the same pod.
func reservePort(addr netip.Addr) (fd int, bound netip.AddrPort, err error) {
	fd, err = unix.Socket(familyOf(addr), unix.SOCK_STREAM|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
	if err != nil {
		return 0, bound, os.NewSyscallError("socket", err)
	}
	var name unix.Sockaddr
	if err = errors.Join(filter.Filter{}.Attach(fd), unix.Bind(fd, sockaddr(addr))); err == nil {
		if err = unix.Listen(fd, 1); err == nil {
			name, err = unix.Getsockname(fd)
		}
	}
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return fd, netip.AddrPortFrom(addr, uint16(name.Port)), nil
	case *unix.SockaddrInet6:
		return fd, netip.AddrPortFrom(addr, uint16(name.Port)), nil
	}
	unix.Close(fd)
	return 0, bound, err
}

func familyOf(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func sockaddr(addr netip.Addr) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4()}
	}
	return &unix.SockaddrInet6{Addr: addr.As16()}
}
