package soak

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	roundTime = 500 * time.Millisecond
	// A handover or a contest may have two nodes answer for 2 s, and standing in takes as long to begin. The limits
	// leave as much again, and more, for a busy machine. They count rounds, so that a stalled check reports nothing.
	doubledRounds = 12
	missingRounds = 16
)

// round is what one look at the network found: for each address, the nodes that the answers and the routes point to.
type round struct {
	began            time.Time
	answered, routed map[netip.Addr][]string
}

// wireCheck watches the network. It asks for every address of every pool, and reads the router's kernel.
type wireCheck struct {
	journal *journal
	host    *lab.Host
	router  *lab.Host
	send    func([]byte) error
	byMAC   map[lab.MAC]string
	byAddr  map[netip.Addr]string

	mu       sync.Mutex
	answers  map[netip.Addr][]string
	last     round
	anchors  []netip.Addr
	doubled  streaks
	silent   streaks
	unrouted streaks
}

// streaks counts for how many rounds in a row something has been true of each address.
type streaks struct {
	rounds  map[netip.Addr]int
	longest int
}

func (s *streaks) count(addr netip.Addr, holds bool) int {
	if s.rounds == nil {
		s.rounds = map[netip.Addr]int{}
	}
	if s.rounds[addr]++; !holds {
		s.rounds[addr] = 0
	}
	s.longest = max(s.longest, s.rounds[addr])
	return s.rounds[addr]
}

func newWireCheck(l *lab.Lab, j *journal) *wireCheck {
	c := &wireCheck{
		journal: j, host: l.AddHost("wire-check"), router: l.Gateway,
		byMAC: map[lab.MAC]string{}, byAddr: map[netip.Addr]string{}, answers: map[netip.Addr][]string{},
	}
	for _, node := range l.Nodes {
		c.byMAC[node.MAC], c.byAddr[node.IPv4], c.byAddr[node.IPv6] = node.Name, node.Name, node.Name
	}
	c.send = l.LAN.Plug(c.host, 5).Listen(c.hear)
	return c
}

func (c *wireCheck) hear(f lab.Frame) {
	if f.Kind != lab.Answer || f.To != c.host.MAC {
		return
	}
	node, known := c.byMAC[f.At]
	if !known && poolOf(f.Address) != (pool{}) {
		c.journal.violate(fmt.Errorf("an answer points to no node: %v", f))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[f.Address] = withName(c.answers[f.Address], node)
}

// withName adds to a sorted set.
func withName(names []string, name string) []string {
	if at, found := slices.BinarySearch(names, name); !found {
		return slices.Insert(names, at, name)
	}
	return names
}

func (c *wireCheck) run(ctx context.Context) {
	var addresses []netip.Addr
	for _, p := range pools {
		addresses = append(addresses, p.addresses()...)
	}
	for {
		began := time.Now()
		for _, addr := range addresses {
			if err := c.send(c.host.QuestionFrame(addr, lab.MAC{})); err != nil {
				c.journal.note("the wire check could not ask for %s: %v", addr, err)
			}
		}
		if !sleep(ctx, roundTime) {
			return
		}
		routes, err := c.routes()
		if err != nil {
			c.journal.note("the wire check could not read the routes: %v", err)
			continue
		}
		c.judge(began, addresses, routes, slowdown())
	}
}

func (c *wireCheck) routes() (map[netip.Addr][]string, error) {
	routed := map[netip.Addr][]string{}
	return routed, c.router.Do(func() error {
		routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
		for _, route := range routes {
			if route.Protocol != unix.RTPROT_BIRD || route.Dst == nil {
				continue
			}
			addr, _ := netipx.FromStdIP(route.Dst.IP)
			for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{Gw: route.Gw}) {
				if gateway, ok := netipx.FromStdIP(hop.Gw); ok {
					routed[addr] = withName(routed[addr], c.byAddr[gateway])
				}
			}
		}
		return err
	})
}

func (c *wireCheck) judge(began time.Time, addresses []netip.Addr, routes map[netip.Addr][]string, slowed int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := round{began, c.answers, routes}
	for _, addr := range addresses {
		if !slices.Equal(now.answered[addr], c.last.answered[addr]) {
			c.journal.note("wire: %s is at %v", addr, now.answered[addr])
		}
		if !slices.Equal(now.routed[addr], c.last.routed[addr]) {
			c.journal.note("router: %s is through %v", addr, now.routed[addr])
		}
		if c.doubled.count(addr, len(now.answered[addr]) > 1) > slowed*doubledRounds {
			c.journal.violate(fmt.Errorf("%v have all answered for %s for over %v",
				now.answered[addr], addr, doubledRounds*roundTime))
		}
	}
	for _, addr := range c.anchors {
		if c.silent.count(addr, poolOf(addr).l2 && now.answered[addr] == nil) > slowed*missingRounds {
			c.journal.violate(fmt.Errorf("no node has answered for %s, which nobody changed, for over %v",
				addr, missingRounds*roundTime))
		}
		if c.unrouted.count(addr, poolOf(addr).bgp && now.routed[addr] == nil) > slowed*missingRounds {
			c.journal.violate(fmt.Errorf("the router has had no route to %s, which nobody changed, for over %v",
				addr, missingRounds*roundTime))
		}
	}
	c.last, c.answers = now, map[netip.Addr][]string{}
}

// next waits for a round that has yet to begin.
func (c *wireCheck) next() round {
	for asked := time.Now(); ; time.Sleep(roundTime / 10) {
		c.mu.Lock()
		last := c.last
		c.mu.Unlock()
		if last.began.After(asked) || time.Since(asked) > lab.Patience {
			return last
		}
	}
}

// anchor names the addresses that must be reachable from now on.
func (c *wireCheck) anchor(addresses []netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.anchors = addresses
}

func (c *wireCheck) summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("the most rounds of %v in a row with an address at two nodes: %d, "+
		"with an unchanged one unanswered: %d, unrouted: %d",
		roundTime, c.doubled.longest, c.silent.longest, c.unrouted.longest)
}
