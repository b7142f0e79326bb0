package netfilter

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

const (
	// sweepDelay is the time from a change to a sweep, in which clients and routers learn of it.
	sweepDelay = time.Second
	// sweepShare keeps sweeps of a large table to a twentieth of a core.
	sweepShare = 20
	// longestSweepPause keeps one sweep on a stalled machine from putting the count off for long.
	longestSweepPause = 30 * time.Second
)

// sweeper reads conntrack after an address has come or gone. It counts the connections that are left of those that have
// gone, until there are none. It deletes the entry of a ping that began before its address came, since the kernel
// translates only a flow's first packet, and those of UDP flows that another node has taken, which would claim them.
type sweeper struct {
	log  *slog.Logger
	ping *ping
	due  wake.Signal

	mu sync.Mutex
	// announced has every Service address, and whether this node announces it.
	announced map[netip.Addr]bool
	links     []view.Link
	// taken has the addresses whose UDP entries the next sweep deletes, each with the clients to spare.
	taken map[netip.Addr]map[netip.AddrPort]bool
	// losses counts the addresses that have gone. left is nil unless a whole sweep has come after the last.
	losses int
	left   *int
}

func newSweeper(p *ping) *sweeper {
	return &sweeper{
		log: p.owner.log, ping: p, due: wake.New(), announced: map[netip.Addr]bool{},
		taken: map[netip.Addr]map[netip.AddrPort]bool{},
	}
}

func (s *sweeper) set(addr netip.Addr, announced bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.announced[addr]
	if s.announced[addr] = announced; was != announced {
		s.due.Send()
	}
	if was && !announced {
		s.losses, s.left = s.losses+1, nil
	}
}

func (s *sweeper) dropDatagramFlows(addr netip.Addr, spared map[netip.AddrPort]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.taken[addr] = spared
	s.due.Send()
}

func (s *sweeper) forget(addr netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.announced, addr)
}

func (s *sweeper) setLinks(links []view.Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.links = links
}

func (s *sweeper) connectionsLeft() *int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.left
}

func (s *sweeper) run(ctx context.Context) {
	for pause := sweepDelay; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.due:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		s.ping.await()
		began := time.Now()
		left, err := s.sweep()
		if pause = min(max(sweepDelay, sweepShare*time.Since(began)), longestSweepPause); err != nil {
			s.log.Debug("could not read conntrack", "error", err)
			pause = retryInterval
		}
		if left > 0 || (err != nil && !errors.Is(err, unix.EPERM)) {
			s.due.Send()
		}
	}
}

func (s *sweeper) sweep() (left int, err error) {
	s.mu.Lock()
	announced, links, losses, taken := maps.Clone(s.announced), s.links, s.losses, s.taken
	s.taken = map[netip.Addr]map[netip.AddrPort]bool{}
	s.mu.Unlock()
	var stale [][]byte
	own := map[netip.Addr]bool{}
	isOwn := func(source netip.Addr) bool {
		if _, known := own[source]; !known {
			own[source] = isOnThisNode(source, links)
		}
		return own[source]
	}
	err = eachFlow(func(f flow) {
		spared, isTaken := taken[f.destination]
		switch here, known := announced[f.destination]; {
		case !known:
		case f.protocol == headerOf(f.destination).icmp:
			if here && f.status&statusDNAT == 0 {
				stale = append(stale, slices.Clone(f.message))
			}
		case here:
		case f.protocol == unix.IPPROTO_UDP && isTaken && !isOwn(f.source) &&
			!spared[netip.AddrPortFrom(f.source, f.sourcePort)]:
			stale = append(stale, slices.Clone(f.message))
		case f.live() && !isOwn(f.source):
			left++
		}
	})
	for _, message := range stale {
		err = errors.Join(err, deleteEntry(message))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && losses == s.losses {
		s.left = &left
	}
	return left, err
}

// isOnThisNode reports whether an address is the node's own or one of its pods'. Their connections start here, so no
// move takes them away. In doubt it is a client's.
func isOnThisNode(addr netip.Addr, links []view.Link) bool {
	routes, err := netlink.RouteGet(addr.AsSlice())
	if err != nil || len(routes) == 0 || routes[0].Gw != nil {
		return false
	}
	if routes[0].Type == unix.RTN_LOCAL {
		return true
	}
	device, err := netlink.LinkByIndex(routes[0].LinkIndex)
	return err == nil && (device.Type() == "veth" || device.Type() == "bridge") &&
		!slices.ContainsFunc(links, func(link view.Link) bool { return link.Name == device.Attrs().Name })
}
