package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// installed returns the next hops of the kernel's route to exactly this address.
func (r *Router) installed(addr netip.Addr) (hops []netip.Addr, err error) {
	family := netlink.FAMILY_V4
	if addr.Is6() {
		family = netlink.FAMILY_V6
	}
	err = r.Do(func() error {
		routes, err := netlink.RouteListFiltered(family, &netlink.Route{Dst: netipx.AddrIPNet(addr)},
			netlink.RT_FILTER_DST)
		for _, route := range routes {
			hops = append(hops, gatewaysOf(route)...)
		}
		return err
	})
	return hops, err
}

func gatewaysOf(route netlink.Route) []netip.Addr {
	var gateways []netip.Addr
	for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{Gw: route.Gw}) {
		if gateway, ok := netipx.FromStdIP(hop.Gw); ok {
			gateways = append(gateways, gateway)
		}
	}
	slices.SortFunc(gateways, netip.Addr.Compare)
	return gateways
}

// RouteChange is one change that a suite made to its kernel's table.
type RouteChange struct {
	At   time.Time
	Addr netip.Addr
	// NextHops are sorted, and empty if the route was deleted.
	NextHops []netip.Addr
}

// RouteLog records the changes to a router's routes to some addresses, however brief, until the story ends.
type RouteLog struct {
	// Stop ends the log before the story's end does.
	Stop func()

	lab     *Lab
	mu      sync.Mutex
	changes []RouteChange
}

// LogRoutes starts a RouteLog.
func (r *Router) LogRoutes(addresses ...netip.Addr) *RouteLog {
	r.lab.t.Helper()
	log := &RouteLog{lab: r.lab}
	updates, done := make(chan netlink.RouteUpdate), make(chan struct{})
	r.lab.must(r.Do(func() error { return netlink.RouteSubscribe(updates, done) }))
	log.Stop = r.lab.untilStoryEnds(func() { close(done) })
	go func() {
		for update := range updates {
			prefix, _ := netipx.FromStdIPNet(update.Dst)
			if !prefix.IsSingleIP() || !slices.Contains(addresses, prefix.Addr()) {
				continue
			}
			change := RouteChange{At: time.Now(), Addr: prefix.Addr()}
			if update.Type == unix.RTM_NEWROUTE {
				change.NextHops = gatewaysOf(update.Route)
			}
			log.mu.Lock()
			log.changes = append(log.changes, change)
			log.mu.Unlock()
		}
	}()
	return log
}

// Changes returns those so far.
func (log *RouteLog) Changes() []RouteChange {
	log.mu.Lock()
	defer log.mu.Unlock()
	return slices.Clone(log.changes)
}

// Await waits for the first change after a moment that routes an address through just these nodes, and returns how
// long after that moment it came.
func (log *RouteLog) Await(since time.Time, addr netip.Addr, nodes ...*Node) (took time.Duration) {
	log.lab.t.Helper()
	log.lab.Wait(fmt.Sprintf("a route to %s through %v", addr, nodes), func() error {
		changes := log.Changes()
		for _, c := range changes {
			if c.At.After(since) && c.Addr == addr && slices.Equal(c.NextHops, NextHops(addr, nodes...)) {
				took = c.At.Sub(since)
				return nil
			}
		}
		return fmt.Errorf("the changes are %v", changes)
	})
	return took
}
