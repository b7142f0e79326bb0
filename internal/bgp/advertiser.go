// Package bgp advertises a node's addresses to routers. It keeps a table of routes for each BGPPeer, and keeps that
// peer's BGP and BFD sessions in step with its settings and with the node's network.
//
//	caller's goroutine          shared, under locks        one goroutine for each BGPPeer
//	Advertiser.SetPeers  ---->  peer.config         ---->  peerLoop: pathFinder, session.Session, bfdRunner
//	Advertiser.SetRoutes ---->  peer.table          ---->  exporter
//	Advertiser.Peers     <----  peer.report         <----  peerLoop.publish
//
// Everything that can block happens in the peer's goroutine, so a slow or broken router holds up neither the caller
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
	"github.com/fairlead-lb/fairlead/internal/bgp/session"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// stopTimeout bounds the wait for sessions to close at shutdown. A router that misses its Cease notification still
// sees the connection close.
const stopTimeout = reopenTime + routerReadTime + 900*time.Millisecond

// Advertiser advertises one node's routes. Run has a goroutine of its own; the other methods are for the caller's one
// goroutine, and never block.
type Advertiser struct {
	node     string
	log      *slog.Logger
	upgraded func() bool
	bfdPorts bfd.Ports

	started   chan struct{}
	peerAdded wake.Signal
	changed   wake.Signal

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

// New returns an Advertiser for the named node, with no peers. As it stops, each peer may call upgraded to learn
// whether a successor is on its way.
func New(node string, log *slog.Logger, upgraded func() bool) *Advertiser {
	return &Advertiser{
		node:      node,
		log:       log,
		upgraded:  upgraded,
		started:   make(chan struct{}),
		peerAdded: wake.New(),
		changed:   wake.New(),
		peers:     map[string]*peer{},
		routes:    map[netip.Addr][]routeRef{},
	}
}

// Run keeps the sessions until ctx ends. Then it withdraws the routes, unless the routers are to keep them for a
// successor.
func (a *Advertiser) Run(ctx context.Context) error {
	select {
	case <-a.started:
	case <-ctx.Done():
		return nil
	}
	var running sync.WaitGroup
	for ctx.Err() == nil {
		a.mu.Lock()
		for _, p := range a.newPeers {
			running.Go(func() { a.runPeer(ctx, p) })
		}
		a.newPeers = nil
		a.mu.Unlock()
		select {
		case <-a.peerAdded:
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
		a.log.Warn("not every BGP session closed in time")
	}
	return nil
}

// runPeer runs a peer's loop against the kernel and real sockets.
func (a *Advertiser) runPeer(ctx context.Context, p *peer) {
	paths := &kernelPaths{discovery: routerDiscovery{wake: p.wake}}
	defer paths.stopDiscovery()
	start := func(c session.Config) bgpSession { return session.Start(c, session.DialTCP, &p.messages, p.wake.Send) }
	openBFD := func(path bfd.Path, profile bfd.Profile) (bfdSession, error) {
		return a.bfdPorts.Open(path, profile, p.wake.Send)
	}
	newPeerLoop(a.node, p, a.log.With("peer", p.name), start, paths, openBFD).run(ctx, a.upgraded)
}

// Start lets sessions open. Call it once, when every address has been set: a router that has kept the routes of a
// restarting speaker drops those that the new session lacks.
func (a *Advertiser) Start() { close(a.started) }

// SetPeers says with whom to hold sessions, whether the node is cordoned, and its place among all nodes, from 0: they
// restart their sessions for an edited BGPPeer in that order. Call SetRoutes for every address afterwards.
func (a *Advertiser) SetPeers(wanted []config.Peer, cordoned bool, turn int) {
	duplicates := a.duplicates(wanted)
	for name, p := range a.peers {
		if !slices.ContainsFunc(wanted, func(w config.Peer) bool { return w.Name == name }) {
			p.setConfig(peerConfig{removed: true})
			delete(a.peers, name)
			a.changed.Send()
		}
	}
	for _, settings := range wanted {
		c := peerConfig{settings: settings, duplicateOf: duplicates[settings.Name], cordoned: cordoned, turn: turn}
		if p, known := a.peers[settings.Name]; known {
			p.setConfig(c)
		} else {
			a.addPeer(c)
		}
	}
}

func (a *Advertiser) addPeer(c peerConfig) {
	p := newPeer(c, a.changed)
	a.peers[p.name] = p
	a.mu.Lock()
	defer a.mu.Unlock()
	a.newPeers = append(a.newPeers, p)
	a.peerAdded.Send()
	a.changed.Send()
}

// duplicates maps each peer that would open the same connection as another to the one that may open it: the one that
// already has, else the first by name. Given two such connections, a router drops one or both.
func (a *Advertiser) duplicates(wanted []config.Peer) map[string]string {
	owners := map[config.Connection]string{}
	for _, settings := range wanted {
		if p := a.peers[settings.Name]; p != nil {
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
func (a *Advertiser) SetRoutes(addr netip.Addr, routes []placement.Route) {
	refs := make([]routeRef, len(routes))
	for i, route := range routes {
		refs[i] = routeRef{a.peers[route.Peer].table, route.Prefix, route.Advertisement}
	}
	if old := a.routes[addr]; !slices.Equal(old, refs) {
		// Adding before removing keeps a prefix that is in both from being withdrawn in between.
		for _, ref := range refs {
			ref.table.add(ref.prefix, ref.ad)
		}
		for _, ref := range old {
			ref.table.remove(ref.prefix, ref.ad)
		}
		a.routes[addr] = refs
	}
	if len(refs) == 0 {
		delete(a.routes, addr)
	}
}

// Peers reports on the sessions, by name.
func (a *Advertiser) Peers() []v1alpha1.Peer {
	var reports []v1alpha1.Peer
	for _, name := range slices.Sorted(maps.Keys(a.peers)) {
		reports = append(reports, a.peers[name].lastReport())
	}
	return reports
}

// Changed signals that Peers has something new.
func (a *Advertiser) Changed() <-chan struct{} { return a.changed }
