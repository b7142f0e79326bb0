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

	"github.com/fairlead-lb/fairlead/internal/wake"
)

const (
	// advertiseInterval is the least time between two multicast router advertisements (RFC 4861, section 10).
	advertiseInterval = 3 * time.Second
	// advertiseLimit bounds the wait for room in the send buffer, which a stalled card never makes.
	advertiseLimit = 100 * time.Millisecond
	// routerTimeout is how long a router may be silent before another takes its place: three solicitations.
	routerTimeout = 3*advertiseInterval + time.Second
)

// routerDiscovery learns an unnumbered peer's link-local address from its router advertisements. It also sends its
// own, from which FRR and most switches learn the node's.
type routerDiscovery struct {
	// wake is sent when a new router is heard.
	wake wake.Signal

	// listener is nil until find has opened a link.
	listener     *raListener
	advertisedAt time.Time
	// router is the one that find last returned.
	router netip.Addr
}

// find returns the path to the router on a link, and keeps to the same router while the session is established. It
// sends the node's advertisement when one is due, so it must be called regularly.
func (d *routerDiscovery) find(name string, established bool) (path, error) {
	link, err := net.InterfaceByName(name)
	if err != nil {
		d.close()
		return path{}, fmt.Errorf("this node has no interface %q; "+
			"check the name, or use nodeSelectors to leave the node out", name)
	}
	addresses, err := nodeAddresses()
	if err != nil {
		return path{}, err
	}
	if err := d.listen(link, addresses); err != nil {
		return path{}, err
	}
	if err := d.advertise(link, !established); err != nil {
		return path{}, fmt.Errorf("sending a router advertisement on %q: %w", name, err)
	}
	if !established {
		d.router = d.listener.currentRouter()
	}
	if !d.router.IsValid() {
		return path{}, fmt.Errorf("no router advertisement has been heard on %q; turn them on at the router", name)
	}
	found := path{local: d.listener.local, router: d.router, device: name, linkIndex: link.Index}
	found.pickAddresses(addresses)
	return found, nil
}

// discovered reports whether the first router has been heard since the last find.
func (d *routerDiscovery) discovered() bool {
	return d.listener != nil && !d.router.IsValid() && d.listener.currentRouter().IsValid()
}

func (d *routerDiscovery) close() {
	if d.listener != nil {
		d.listener.conn.Close()
	}
	*d = routerDiscovery{wake: d.wake}
}

// listen opens the listener, or opens it again if the link or its link-local address has changed.
func (d *routerDiscovery) listen(link *net.Interface, addresses []nodeAddress) error {
	if l := d.listener; l != nil && l.linkIndex == link.Index && slices.ContainsFunc(addresses, l.isBoundTo) {
		return nil
	}
	d.close()
	conn, local, err := ndp.Listen(link, ndp.LinkLocal)
	if err != nil {
		return fmt.Errorf("the link-local address of %q %w (%w); check that the link is up, with IPv6 on",
			link.Name, errNoSuchAddress, err)
	}
	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterAdvertisement)
	if err := errors.Join(conn.SetICMPFilter(&filter), conn.SetControlMessage(ipv6.FlagHopLimit, true)); err != nil {
		conn.Close()
		return fmt.Errorf("listening for router advertisements on %q: %w", link.Name, err)
	}
	d.listener = &raListener{conn: conn, linkIndex: link.Index, local: local.WithZone("")}
	go d.listener.read(d.wake)
	return nil
}

// advertise sends a router advertisement if one is due, and with it a solicitation if asked.
func (d *routerDiscovery) advertise(link *net.Interface, solicit bool) error {
	if time.Since(d.advertisedAt) < advertiseInterval {
		return nil
	}
	d.advertisedAt = time.Now()
	if err := d.listener.conn.SetWriteDeadline(time.Now().Add(advertiseLimit)); err != nil {
		return err
	}
	var options []ndp.Option
	if len(link.HardwareAddr) == 6 {
		options = []ndp.Option{&ndp.LinkLayerAddress{Direction: ndp.Source, Addr: link.HardwareAddr}}
	}
	// With a lifetime of 0 and no prefix, the advertisement makes the node nobody's default router.
	advertisement := &ndp.RouterAdvertisement{RouterLifetime: 0, Options: options}
	if err := d.listener.conn.WriteTo(advertisement, nil, netip.IPv6LinkLocalAllNodes()); err != nil || !solicit {
		return err
	}
	return d.listener.conn.WriteTo(&ndp.RouterSolicitation{Options: options}, nil, netip.IPv6LinkLocalAllRouters())
}

// raListener notes who sends router advertisements on one link.
type raListener struct {
	conn      *ndp.Conn
	linkIndex int
	local     netip.Addr

	mu      sync.Mutex
	router  netip.Addr
	heardAt time.Time
}

func (l *raListener) isBoundTo(a nodeAddress) bool {
	return a.linkIndex == l.linkIndex && a.addr == l.local
}

// read runs until the connection is closed. It parses no advertisement, since only the sender matters, and so no
// unusual option can hide a router.
func (l *raListener) read(heard wake.Signal) {
	buffer := make([]byte, 64)
	for {
		_, control, from, err := l.conn.ReadRaw(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		from = from.WithZone("")
		fromNeighbour := err == nil && control != nil && control.HopLimit == ndp.HopLimit && from.IsLinkLocalUnicast()
		if fromNeighbour && from != l.local && l.noteSender(from, time.Now()) {
			heard.Send()
		}
	}
}

// noteSender keeps to one router for as long as that advertises, and reports whether it has taken a new one.
func (l *raListener) noteSender(from netip.Addr, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	changed := from != l.router
	if changed && now.Sub(l.heardAt) < routerTimeout {
		return false
	}
	l.router, l.heardAt = from, now
	return changed
}

func (l *raListener) currentRouter() netip.Addr {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.router
}
