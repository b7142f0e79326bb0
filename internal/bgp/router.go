// Package bgp advertises a node's addresses to routers. It keeps a table of routes for each BGPPeer, and keeps that
// peer's BGP and BFD sessions in step with its settings and with the node's network.
//
//	speaker's goroutine        shared, under locks        one goroutine for each BGPPeer
//	Router.SetPeers     ---->  peer.config         ---->  session: pathFinder, gobgp.Session, bfdRunner
//	Router.SetRoutes    ---->  peer.table          ---->  exporter
//	Router.Peers        <----  peer.report         <----  session.publish
//
// Everything that can block happens in the peer's goroutine, so a slow or broken router holds up neither the speaker
// nor another router.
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
)

// stopTimeout bounds the wait for sessions to close at shutdown. A router that misses its Cease notification still
// sees the connection close.
const stopTimeout = 900 * time.Millisecond

// Router advertises one node's routes. Run has a goroutine of its own; the other methods are for the speaker's one
// goroutine, and never block.
type Router struct {
	node     string
	log      *slog.Logger
	engines  gobgp.Pool
	bfdPorts bfd.Ports

	started   chan struct{}
	peerAdded signal
	changed   signal

	peers  map[string]*peer
	routes map[netip.Addr][]routeRef

	mu sync.Mutex
	// newPeers are those that Run has yet to give a goroutine.
	newPeers []*peer
}

// routeRef records that an address needs a prefix in one peer's table, because of one advertisement.
type routeRef struct {
	table  *table
	prefix netip.Prefix
	ad     *config.BGPAdvertisement
}

// New returns a Router for the named node, with no peers.
func New(node string, log *slog.Logger) *Router {
	return &Router{
		node:      node,
		log:       log,
		started:   make(chan struct{}),
		peerAdded: newSignal(),
		changed:   newSignal(),
		peers:     map[string]*peer{},
		routes:    map[netip.Addr][]routeRef{},
	}
}

// Run keeps the sessions until ctx ends. Then it withdraws the routes from each peer, except those with graceful
// restart, which keep them provided that the process exits. A cordoned node withdraws its routes from those too.
func (r *Router) Run(ctx context.Context) error {
	select {
	case <-r.started:
	case <-ctx.Done():
		return nil
	}
	var running sync.WaitGroup
	for ctx.Err() == nil {
		r.mu.Lock()
		for _, p := range r.newPeers {
			running.Go(func() { r.runSession(ctx, p) })
		}
		r.newPeers = nil
		r.mu.Unlock()
		select {
		case <-r.peerAdded:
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
	case <-time.After(stopTimeout):
		r.log.Warn("not every BGP session closed in time")
	}
	return nil
}

// runSession runs a peer's session against GoBGP, the kernel and real BFD sockets.
func (r *Router) runSession(ctx context.Context, p *peer) {
	log := r.log.With("peer", p.name)
	engine := r.engines.Get(log)
	paths := &kernelPaths{discovery: routerDiscovery{wake: p.wake}}
	defer paths.stopDiscovery()
	openBFD := func(path bfd.Path, profile bfd.Profile) (bfdSession, error) {
		return r.bfdPorts.Open(path, profile, p.wake.raise)
	}
	newSession(r.node, p, log, engine, paths, openBFD).run(ctx)
	// An engine that is left connected for a graceful restart must stay so until the process exits.
	if engine.Dialled() {
		return
	}
	if err := r.engines.Put(engine); err != nil {
		log.Warn("could not free a closed BGP session", "error", err)
	}
}

// Start lets sessions open. Call it once, when every address has been set: a router that has kept the routes of a
// restarting speaker drops those that the new session lacks.
func (r *Router) Start() { close(r.started) }

// SetPeers says with whom to hold sessions, and whether the node is cordoned. Call SetRoutes for every address
// afterwards.
func (r *Router) SetPeers(wanted []config.Peer, cordoned bool) {
	duplicates := r.duplicates(wanted)
	for name, p := range r.peers {
		if !slices.ContainsFunc(wanted, func(w config.Peer) bool { return w.Name == name }) {
			p.setConfig(peerConfig{removed: true})
			delete(r.peers, name)
			r.changed.raise()
		}
	}
	for _, settings := range wanted {
		c := peerConfig{settings: settings, duplicateOf: duplicates[settings.Name], cordoned: cordoned}
		if p, known := r.peers[settings.Name]; known {
			p.setConfig(c)
		} else {
			r.addPeer(c)
		}
	}
}

func (r *Router) addPeer(c peerConfig) {
	p := newPeer(c, r.changed)
	r.peers[p.name] = p
	r.mu.Lock()
	defer r.mu.Unlock()
	r.newPeers = append(r.newPeers, p)
	r.peerAdded.raise()
	r.changed.raise()
}

// duplicates maps each peer that would open the same connection as another to the one that may open it: the one that
// already has, else the first by name. Given two such connections, a router drops one or both.
func (r *Router) duplicates(wanted []config.Peer) map[string]string {
	owners := map[config.Connection]string{}
	for _, settings := range wanted {
		if p := r.peers[settings.Name]; p != nil {
			if c := p.currentConfig(); c.duplicateOf == "" && c.settings.Connection() == settings.Connection() {
				owners[settings.Connection()] = settings.Name
			}
		}
	}
	duplicates := map[string]string{}
	for _, settings := range wanted {
		switch owner, taken := owners[settings.Connection()]; {
		case !taken:
			owners[settings.Connection()] = settings.Name
		case owner != settings.Name:
			duplicates[settings.Name] = owner
		}
	}
	return duplicates
}

// SetRoutes replaces the routes that an address needs. Each must be for one of the peers that were last set.
func (r *Router) SetRoutes(addr netip.Addr, routes []placement.Route) {
	refs := make([]routeRef, len(routes))
	for i, route := range routes {
		refs[i] = routeRef{r.peers[route.Peer].table, route.Prefix, route.Advertisement}
	}
	if old := r.routes[addr]; !slices.Equal(old, refs) {
		// Adding before removing keeps a prefix that is in both from being withdrawn in between.
		for _, ref := range refs {
			ref.table.add(ref.prefix, ref.ad)
		}
		for _, ref := range old {
			ref.table.remove(ref.prefix, ref.ad)
		}
		r.routes[addr] = refs
	}
	if len(refs) == 0 {
		delete(r.routes, addr)
	}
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
func (r *Router) Changed() <-chan struct{} { return r.changed }
