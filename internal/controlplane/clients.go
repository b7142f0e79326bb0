package controlplane

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/segment"
	"github.com/fairlead-lb/fairlead/internal/netfilter"
)

// A watch sends nothing, so its client would not notice for 45 s that the server is gone. Nobody knows its sequence
// numbers, so a reset from outside would be ignored. But TCP answers a stray SYN-ACK with an ACK (RFC 5961), even
// behind a stateful firewall, and for an unknown connection the rules answer that with a valid reset. To a connection
// that is alive it does no harm, so a list of clients may be out of date.

const (
	// maxClients is the number of a member's connections that the others are sure to remember.
	maxClients = 8192
	// A client is prompted this many times, in case of loss. Linux answers no more than once in half a second.
	prompts, promptInterval = 3, 550 * time.Millisecond
	// listInterval is the time between readings of conntrack. New connections are seen on the link meanwhile.
	listInterval = 5 * time.Second
)

// clientSet holds the clients that another member has listed lately.
type clientSet struct{ recent, older map[netip.AddrPort]struct{} }

func (s *clientSet) add(clients []netip.AddrPort) {
	for _, client := range clients {
		if s.recent == nil || len(s.recent) > maxClients {
			s.recent, s.older = map[netip.AddrPort]struct{}{}, s.recent
		}
		s.recent[client] = struct{}{}
	}
}

// take empties the set.
func (s *clientSet) take() []netip.AddrPort {
	all := slices.AppendSeq(slices.Collect(maps.Keys(s.recent)), maps.Keys(s.older))
	*s = clientSet{}
	return all
}

// ownClients are the connections through this member, as its hellos are to list them: new ones first, and then all in
// turn. Any goroutine may use it.
type ownClients struct {
	mu         sync.Mutex
	fresh, all []netip.AddrPort
	// turn is the place in all of the next to be listed.
	turn int
}

func (c *ownClients) addFresh(client netip.AddrPort) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.fresh) < maxClients {
		c.fresh = append(c.fresh, client)
	}
}

func (c *ownClients) setAll(all []netip.AddrPort) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = all
}

// next returns the clients that a hello is to list, and reports whether new ones still wait.
func (c *ownClients) next(h hello) (listed []netip.AddrPort, more bool) {
	const moreThanFit = 100
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.turn >= len(c.all) {
		c.turn = 0
	}
	fresh, rest := c.fresh[:min(len(c.fresh), moreThanFit)], c.all[c.turn:]
	listed = h.fit(slices.Concat(fresh, rest[:min(len(rest), moreThanFit)]))
	c.fresh, c.turn = c.fresh[min(len(listed), len(fresh)):], c.turn+max(0, len(listed)-len(fresh))
	return listed, len(c.fresh) > 0
}

// resets names connections that are to be reset: this member's to some servers, and those of some clients.
type resets struct {
	servers []netip.Addr
	clients []netip.AddrPort
}

// connections does the work on connections that may block.
type connections struct {
	log   *slog.Logger
	api   netip.AddrPort
	rules *netfilter.Translation
	flows *netfilter.Flows
	own   ownClients
	// requests has room for several ticks.
	requests chan resets
	// due counts the prompts that each client is still to get.
	due       map[netip.AddrPort]int
	lastError string
}

func (c *connections) run(ctx context.Context) {
	list := time.NewTicker(listInterval)
	defer list.Stop()
	c.listOwn()
	for {
		var repeat <-chan time.Time
		if len(c.due) > 0 {
			repeat = time.After(promptInterval)
		}
		select {
		case <-ctx.Done():
			return
		case <-list.C:
			c.listOwn()
		case r := <-c.requests:
			c.reset(r)
		case <-repeat:
			c.prompt()
		}
	}
}

func (c *connections) listOwn() {
	flows, err := c.flows.List()
	c.warn(err)
	var clients []netip.AddrPort
	for _, flow := range flows {
		if flow.Open {
			clients = append(clients, flow.Client)
		}
	}
	c.own.setAll(clients)
}

func (c *connections) reset(r resets) {
	// The rules must have stopped leading to these servers, or clients would come straight back.
	c.rules.Await()
	flows, err := c.flows.List()
	c.warn(err)
	for _, flow := range flows {
		if !slices.Contains(r.servers, flow.Server) {
			continue
		}
		if c.warn(c.flows.Forget(flow)); flow.Open {
			r.clients = append(r.clients, flow.Client)
		}
	}
	if len(r.clients) > 0 {
		c.log.Info("telling clients that their connections are lost", "connections", len(r.clients))
	}
	for _, client := range r.clients {
		c.due[client] = prompts
	}
	c.prompt()
}

// prompt sends each client that is due a stray SYN-ACK. It is routed, and so reaches this machine and its pods too.
func (c *connections) prompt() {
	family := unix.AF_INET6
	if c.api.Addr().Is4() {
		family = unix.AF_INET
	}
	socket, err := unix.Socket(family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if c.warn(err); err != nil {
		clear(c.due)
		return
	}
	defer unix.Close(socket)
	// Packets for a client that has died wait in this buffer for its MAC, and must not keep the others out.
	c.warn(unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, 2*maxClients<<10))
	for client := range c.due {
		var to unix.Sockaddr = &unix.SockaddrInet6{Addr: client.Addr().As16()}
		if family == unix.AF_INET {
			to = &unix.SockaddrInet4{Addr: client.Addr().As4()}
		}
		stray := segment.Segment{From: c.api, To: client, Sequence: rand.Uint32(), Flags: segment.SYN | segment.ACK}
		_ = unix.Sendto(socket, stray.Packet(), 0, to) // a client with no route cannot be told
		if c.due[client]--; c.due[client] == 0 {
			delete(c.due, client)
		}
	}
}

func (c *connections) warn(err error) {
	if err != nil && err.Error() != c.lastError {
		c.lastError = err.Error()
		c.log.Warn("cannot tell idle clients when their server is lost", "error", err)
	}
}
