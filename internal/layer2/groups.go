package layer2

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/wake"
)

// groupsPerSocket fits the 20 KiB of option memory that Linux before 6.8 gives a socket, which is full at 365.
const groupsPerSocket = 256

// joinRetry is the pause after a failed join. The usual causes pass: no memory, or IPv6 still off on a new link.
const joinRetry = time.Second

// groups keeps a link in the multicast groups of its IPv6 addresses. A packet socket would do without on a veth, but
// a network card filters the others out, and a snooping switch does not send them. Joining gets slower with each
// group, so it has a goroutine of its own.
type groups struct {
	index int
	wake  wake.Signal
	// setOption joins or leaves a group on a socket.
	setOption func(fd, level, option int, request *unix.IPv6Mreq) error

	mu      sync.Mutex
	pending map[netip.Addr]int

	// Addresses with the same low 24 bits share a group.
	users   map[netip.Addr]int
	joined  map[netip.Addr]*groupSocket
	sockets []*groupSocket
}

type groupSocket struct{ fd, groups int }

func newGroups(index int) *groups {
	return &groups{
		index: index, wake: wake.New(), setOption: unix.SetsockoptIPv6Mreq,
		pending: map[netip.Addr]int{}, users: map[netip.Addr]int{}, joined: map[netip.Addr]*groupSocket{},
	}
}

// add changes the number of addresses that need a group.
func (g *groups) add(group netip.Addr, delta int) {
	g.note(group, delta)
	g.wake.Send()
}

func (g *groups) note(group netip.Addr, delta int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.pending[group] += delta
}

func (g *groups) run(ctx context.Context, log *slog.Logger) {
	defer func() {
		for _, s := range g.sockets {
			unix.Close(s.fd)
		}
	}()
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.wake:
		case <-retry:
		}
		err := g.applyPending()
		if err == nil {
			retry = nil
			continue
		}
		if retry == nil && ctx.Err() == nil {
			log.Warn("could not join an IPv6 multicast group, so solicitations may not arrive; retrying", "error", err)
		}
		retry = time.After(joinRetry)
	}
}

// applyPending joins and leaves groups. Those for which that fails stay pending, and the last error is returned.
func (g *groups) applyPending() (failure error) {
	g.mu.Lock()
	pending := g.pending
	g.pending = map[netip.Addr]int{}
	g.mu.Unlock()
	for group, delta := range pending {
		if err := g.apply(group, delta); err != nil {
			failure = err
			g.note(group, 0)
		}
	}
	return failure
}

func (g *groups) apply(group netip.Addr, delta int) error {
	g.users[group] += delta
	s, request := g.joined[group], &unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(g.index)}
	if g.users[group] > 0 {
		if s != nil {
			return nil
		}
		return g.join(group, request)
	}
	delete(g.users, group)
	delete(g.joined, group)
	if s == nil {
		return nil
	}
	s.groups--
	return g.setOption(s.fd, unix.IPPROTO_IPV6, unix.IPV6_LEAVE_GROUP, request)
}

func (g *groups) join(group netip.Addr, request *unix.IPv6Mreq) error {
	for n := 0; ; n++ {
		if n == len(g.sockets) {
			fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			g.sockets = append(g.sockets, &groupSocket{fd: fd})
		}
		s := g.sockets[n]
		if s.groups >= groupsPerSocket {
			continue
		}
		err := g.setOption(s.fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, request)
		if errors.Is(err, unix.ENOMEM) && s.groups > 0 {
			continue
		}
		if err == nil {
			s.groups++
			g.joined[group] = s
		}
		return err
	}
}
