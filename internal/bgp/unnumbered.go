package bgp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"
)

const (
	// greetingGap is the least time between two multicast advertisements (RFC 4861, section 10).
	greetingGap = 3 * time.Second
	// A router that has let three solicitations go unanswered gives way to another.
	routerPatience = 3*greetingGap + time.Second
)

// finder learns an unnumbered peer's link-local address from its router advertisements, and sends its own, from which
// FRR and most switches learn ours. GoBGP does neither.
type finder struct {
	wake signal

	// ear is nil while no link is watched.
	ear       *ear
	greetedAt time.Time
	// used is the router that find last returned.
	used netip.Addr
}

// ear listens on one link.
type ear struct {
	conn  *ndp.Conn
	index int
	local netip.Addr

	mu      sync.Mutex
	router  netip.Addr
	heardAt time.Time
}

// find returns the path to the router on a link. It must be called now and then, to keep greeting the router.
func (f *finder) find(name string, established bool) (path, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		f.close()
		return path{}, fmt.Errorf("this node has no interface %q; check the name, or use nodeSelectors to leave the node out", name)
	}
	addresses, err := ownAddresses()
	if err != nil {
		return path{}, err
	}
	if err := f.listen(link, addresses); err != nil {
		return path{}, err
	}
	if err := f.greet(link, established); err != nil {
		return path{}, fmt.Errorf("sending a router advertisement on %q: %w", name, err)
	}
	if !established {
		f.used = f.ear.heard()
	}
	if !f.used.IsValid() {
		return path{}, fmt.Errorf("no router advertisement has been heard on %q; turn them on at the router", name)
	}
	found := path{local: f.ear.local, router: f.used, device: name, index: link.Index}
	found.pickAddresses(addresses)
	return found, nil
}

// news reports whether the first router has been heard since the last find.
func (f *finder) news() bool { return f.ear != nil && !f.used.IsValid() && f.ear.heard().IsValid() }

func (f *finder) close() {
	if f.ear != nil {
		f.ear.conn.Close()
	}
	*f = finder{wake: f.wake}
}

func (f *finder) listen(link *net.Interface, addresses []ownAddress) error {
	if f.ear != nil && f.ear.index == link.Index && slices.ContainsFunc(addresses, func(a ownAddress) bool {
		return a.index == link.Index && a.addr == f.ear.local
	}) {
		return nil
	}
	f.close()
	conn, local, err := ndp.Listen(link, ndp.LinkLocal)
	if err != nil {
		return fmt.Errorf("the link-local address of %q %w (%w); check that the link is up, with IPv6 on", link.Name, errNoSuchAddress, err)
	}
	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterAdvertisement)
	if err := errors.Join(conn.SetICMPFilter(&filter), conn.SetControlMessage(ipv6.FlagHopLimit, true)); err != nil {
		conn.Close()
		return fmt.Errorf("listening for router advertisements on %q: %w", link.Name, err)
	}
	f.ear = &ear{conn: conn, index: link.Index, local: local.WithZone("")}
	go f.ear.read(f.wake)
	return nil
}

func (f *finder) greet(link *net.Interface, established bool) error {
	if time.Since(f.greetedAt) < greetingGap {
		return nil
	}
	f.greetedAt = time.Now()
	var options []ndp.Option
	if len(link.HardwareAddr) == 6 {
		options = []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: link.HardwareAddr}}
	}
	// With a lifetime of 0 and no prefix, it makes the node nobody's default router, and configures nothing.
	err := f.ear.conn.WriteTo(&ndp.RouterAdvertisement{RouterLifetime: 0, Options: options}, nil, netip.IPv6LinkLocalAllNodes())
	if err != nil || established {
		return err
	}
	return f.ear.conn.WriteTo(&ndp.RouterSolicitation{Options: options}, nil, netip.IPv6LinkLocalAllRouters())
}

// read runs until the connection is closed. Only the sender matters, so no option can make an advertisement unreadable.
func (e *ear) read(wake signal) {
	buffer := make([]byte, 64)
	for {
		_, control, from, err := e.conn.ReadRaw(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		from = from.WithZone("")
		if err == nil && control != nil && control.HopLimit == ndp.HopLimit && from.IsLinkLocalUnicast() && from != e.local {
			if e.hear(from, time.Now()) {
				wake.raise()
			}
		}
	}
}

// hear keeps to one router for as long as it advertises, and reports whether it has taken a new one.
func (e *ear) hear(from netip.Addr, now time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	changed := from != e.router
	if changed && now.Sub(e.heardAt) < routerPatience {
		return false
	}
	e.router, e.heardAt = from, now
	return changed
}

func (e *ear) heard() netip.Addr {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.router
}
