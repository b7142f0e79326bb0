// Package bgp is the speaker's BGP half. It turns placement's verdicts into a table of routes for each peer, and
// keeps each peer's BGP and BFD sessions in step with its BGPPeer and with the node's network.
//
// The speaker's goroutine only edits tables. All that can block happens in one goroutine for each peer, so a slow or
// broken router holds up neither the speaker nor another router.
package bgp

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// stopLimit bounds the farewells at shutdown. A router that misses its Cease still sees the connection close.
const stopLimit = 900 * time.Millisecond

// Router advertises one node's routes. Run has a goroutine of its own; the other methods are for the speaker's one
// goroutine, and never block.
type Router struct {
	host    *host
	started chan struct{}
	wake    signal

	cluster *placement.Cluster
	peers   map[string]*peer
	claims  map[netip.Addr][]claim

	mu sync.Mutex
	// unlaunched are the peers that Run has yet to give a goroutine.
	unlaunched []*peer
}

// host is what all of a node's peers share.
type host struct {
	node     string
	log      *slog.Logger
	sessions gobgp.Pool
	ports    bfd.Ports
	changed  signal
}

// claim is one address's part in one route.
type claim struct {
	table  *table
	prefix netip.Prefix
	ad     *config.BGPAdvertisement
}

// signal wakes one goroutine, however often it is raised meanwhile.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns a Router for the named node, with no peers.
func New(node string, log *slog.Logger) *Router {
	return &Router{
		host:    &host{node: node, log: log, changed: newSignal()},
		started: make(chan struct{}),
		wake:    newSignal(),
		peers:   map[string]*peer{},
		claims:  map[netip.Addr][]claim{},
	}
}

// Run keeps the sessions until ctx ends. Then it withdraws the routes from each peer, except those with graceful
// restart, which keep them provided that the process exits.
func (r *Router) Run(ctx context.Context) error {
	select {
	case <-r.started:
	case <-ctx.Done():
		return nil
	}
	var running sync.WaitGroup
	for ctx.Err() == nil {
		r.mu.Lock()
		for _, p := range r.unlaunched {
			running.Go(func() { newLink(r.host, p).run(ctx) })
		}
		r.unlaunched = nil
		r.mu.Unlock()
		select {
		case <-r.wake:
		case <-ctx.Done():
		}
	}
	stopped := make(chan struct{})
	go func() {
		running.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(stopLimit):
		r.host.log.Warn("not every BGP session closed in time")
	}
	return nil
}

// Start lets sessions open. Call it once, when every address has been set: a router that has kept the routes of a
// restarting speaker drops those that the new session lacks.
func (r *Router) Start() { close(r.started) }

// SetCluster brings the set of peers up to date. Call SetAddress for every address afterwards.
func (r *Router) SetCluster(cluster *placement.Cluster) {
	r.cluster = cluster
	wanted := cluster.Sessions(r.host.node)
	rivals := r.rivals(wanted)
	for name, p := range r.peers {
		if !slices.ContainsFunc(wanted, func(w config.Peer) bool { return w.Name == name }) {
			p.order(orders{retired: true})
			delete(r.peers, name)
			r.host.changed.raise()
		}
	}
	for _, settings := range wanted {
		p, known := r.peers[settings.Name]
		if !known {
			p = newPeer(settings.Name)
			r.peers[settings.Name] = p
		}
		p.order(orders{settings: settings, rival: rivals[settings.Name]})
		if !known {
			r.launch(p)
		}
	}
}

func (r *Router) launch(p *peer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unlaunched = append(r.unlaunched, p)
	r.wake.raise()
	r.host.changed.raise()
}

// destination is what a router tells its neighbours apart by, together with what tells routers apart.
type destination struct {
	address, source netip.Addr
	port            uint16
	link, vrf       string
}

func destinationOf(p config.Peer) destination {
	return destination{p.Address, p.SourceAddress, p.Port, p.Interface, p.VRF}
}

// rivals finds the peers that would open the same connection as another, which a router answers by dropping one or
// both. It names the one that goes first for each: the one that already does, else the first by name.
func (r *Router) rivals(wanted []config.Peer) map[string]string {
	first := map[destination]string{}
	for _, settings := range wanted {
		if p := r.peers[settings.Name]; p != nil {
			if o := p.orders(); o.rival == "" && destinationOf(o.settings) == destinationOf(settings) {
				first[destinationOf(settings)] = settings.Name
			}
		}
	}
	rivals := map[string]string{}
	for _, settings := range wanted {
		switch name, taken := first[destinationOf(settings)]; {
		case !taken:
			first[destinationOf(settings)] = settings.Name
		case name != settings.Name:
			rivals[settings.Name] = name
		}
	}
	return rivals
}

// SetAddress brings an address's routes up to date; with no holders it withdraws them. It returns, for each Service
// that this node advertises, the sorted names of the peers that are to hear of it.
func (r *Router) SetAddress(addr netip.Addr, holders []placement.Holder) map[view.Key][]string {
	var routes []placement.Route
	if len(holders) > 0 && len(r.peers) > 0 {
		routes = r.cluster.Routes(r.host.node, addr, holders)
	}
	claims := make([]claim, len(routes))
	for i, route := range routes {
		claims[i] = claim{r.peers[route.Peer].table, route.Prefix, route.Advertisement}
	}
	if old := r.claims[addr]; !slices.Equal(old, claims) {
		// The new go in before the old come out, so that a prefix in both is never seen to be unclaimed.
		for _, c := range claims {
			c.table.add(c.prefix, c.ad)
		}
		for _, c := range old {
			c.table.remove(c.prefix, c.ad)
		}
		r.claims[addr] = claims
	}
	if len(claims) == 0 {
		delete(r.claims, addr)
		return nil
	}
	// A route leads to the address, and so to every Service that shares it.
	peers, advertised := placement.PeersOf(routes), make(map[view.Key][]string, len(holders))
	for _, h := range holders {
		advertised[h.Service.Key] = peers
	}
	return advertised
}

// Peers reports on the sessions, by name.
func (r *Router) Peers() []v1alpha1.Peer {
	var reports []v1alpha1.Peer
	for _, name := range slices.Sorted(maps.Keys(r.peers)) {
		reports = append(reports, r.peers[name].lastReport())
	}
	return reports
}

// Changed signals that Peers has something new.
func (r *Router) Changed() <-chan struct{} { return r.host.changed }
