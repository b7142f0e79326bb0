// Package gobgp speaks BGP to one router at a time, through an embedded GoBGP v3 server. It is the only package that
// imports GoBGP, and none of GoBGP's types leave it, so that a move to another version touches nothing else.
//
// Each session has a server to itself. The router ID and every route's attributes are then per peer without a policy
// engine, and nothing that happens to one session can reach another.
package gobgp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	api "github.com/osrg/gobgp/v3/api"
	"github.com/osrg/gobgp/v3/pkg/server"

	"github.com/fairlead-lb/fairlead/internal/config"
)

const (
	// RestartTime is how long a router keeps the routes of a restarting speaker. It allows for pulling an image.
	RestartTime = 120 * time.Second
	// deferralTime is how long GoBGP waits after a restart for the router's routes before it sends ours. We use none of
	// the router's, so this is the least that GoBGP accepts.
	deferralTime = time.Second
)

// Identity is how a session names itself in its OPEN.
type Identity struct {
	ASN      uint32
	RouterID netip.Addr
}

// Peer says how to reach a router, and what to agree with it.
type Peer struct {
	// Local and Router have no zone: a link-local pair needs a Device. Given a zone, GoBGP would file the password
	// under the wrong address, and connect unsigned.
	Local, Router netip.Addr
	Port          uint16
	// Device, unless empty, is the interface or VRF to which the socket is bound.
	Device string
	// ASN is the router's, or 0 for any but our own.
	ASN             uint32
	MultiHop        bool
	Password        config.Password
	Families        Families
	HoldTime        time.Duration
	KeepaliveTime   time.Duration
	ConnectTime     time.Duration
	GracefulRestart bool
}

// Families is a set of address families.
type Families struct{ IPv4, IPv6 bool }

// Pool hands out sessions, and reuses those given back: a GoBGP v3 server's goroutine never ends. The zero value is
// ready to use.
type Pool struct {
	mu   sync.Mutex
	idle []*Session
}

// Get returns a session that is not dialling. It logs GoBGP's messages to log, at debug level.
func (p *Pool) Get(log *slog.Logger) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		s := p.idle[last]
		p.idle = p.idle[:last]
		s.logger.log.Store(log)
		s.pastCounts = Counts{}
		return s
	}
	l := newLogger(log)
	s := &Session{logger: l, server: server.NewBgpServer(server.LoggerOption(l))}
	go s.server.Serve()
	return s
}

// Put disconnects a session, frees its routes and keeps it for the next Get.
func (p *Pool) Put(s *Session) error {
	if err := s.clear(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, s)
	return nil
}

// Session is a table of routes, and a connection over which they go to one router. It only dials out, and drops every
// route that it receives. Its methods may block briefly, and are for one goroutine.
type Session struct {
	server *server.BgpServer
	logger *logger

	identity Identity
	// peer is nil unless the session is dialling or connected.
	peer *Peer
	// pastCounts counts the messages before the last Disconnect.
	pastCounts Counts
}

// Changed signals that Status may have something new.
func (s *Session) Changed() <-chan struct{} { return s.logger.changed }

// Identity returns what the last Reset set.
func (s *Session) Identity() Identity { return s.identity }

// Reset disconnects, empties the table and sets the identity. It must come before the first Announce or Dial.
func (s *Session) Reset(identity Identity) error {
	if err := s.clear(); err != nil {
		return err
	}
	err := s.server.StartBgp(context.Background(), &api.StartBgpRequest{Global: &api.Global{
		Asn:        identity.ASN,
		RouterId:   identity.RouterID.String(),
		ListenPort: -1,
		// GoBGP's numbers for IPv4 and IPv6 unicast. Left empty, it would make a table for every family it knows.
		Families: []uint32{0, 1},
	}})
	if err != nil {
		return fmt.Errorf("starting BGP as AS %d with router ID %s: %w", identity.ASN, identity.RouterID, err)
	}
	s.identity = identity
	return nil
}

func (s *Session) clear() error {
	if s.identity == (Identity{}) {
		return nil
	}
	s.identity = Identity{}
	// A DeletePath that names no path deletes them all.
	return errors.Join(
		s.Disconnect(),
		s.server.DeletePath(context.Background(), &api.DeletePathRequest{}),
		s.server.StopBgp(context.Background(), &api.StopBgpRequest{}),
	)
}

// Dial starts connecting, and keeps trying until Disconnect. Under graceful restart the table must be complete first:
// the router drops whatever it has kept and does not hear again.
func (s *Session) Dial(peer Peer) error {
	if err := s.setPolicies(peer.ASN == 0); err != nil {
		return fmt.Errorf("setting route filters: %w", err)
	}
	if err := s.server.AddPeer(context.Background(), &api.AddPeerRequest{Peer: peer.toAPI()}); err != nil {
		return fmt.Errorf("adding peer %s: %w", peer.Router, err)
	}
	s.peer = &peer
	return nil
}

// Disconnect ends the connection with a Cease notification, at which the router drops the routes even under graceful
// restart. To have it keep them, exit while connected. The session's own table stays.
func (s *Session) Disconnect() error {
	if s.peer == nil {
		return nil
	}
	s.pastCounts = s.Counts()
	s.pastCounts.Prefixes = 0
	err := s.server.DeletePeer(context.Background(), &api.DeletePeerRequest{Address: s.peer.Router.String()})
	s.peer = nil
	s.logger.reset()
	return err
}

func (p Peer) toAPI() *api.Peer {
	peer := &api.Peer{
		Conf: &api.PeerConf{NeighborAddress: p.Router.String(), PeerAsn: p.ASN, AuthPassword: string(p.Password)},
		Transport: &api.Transport{
			LocalAddress:  p.Local.String(),
			RemotePort:    uint32(p.Port),
			BindInterface: p.Device,
		},
		Timers: &api.Timers{Config: &api.TimersConfig{
			HoldTime:          uint64(p.HoldTime / time.Second),
			KeepaliveInterval: uint64(p.KeepaliveTime / time.Second),
			// GoBGP's own default is two minutes.
			ConnectRetry: uint64(max(p.ConnectTime/time.Second, 1)),
		}},
		EbgpMultihop: &api.EbgpMultihop{Enabled: p.MultiHop},
		GracefulRestart: &api.GracefulRestart{
			Enabled:      p.GracefulRestart,
			RestartTime:  uint32(RestartTime / time.Second),
			DeferralTime: uint32(deferralTime / time.Second),
			// LocalRestarting says that forwarding went on while the session was down, which always holds,
			// since kube-proxy forwards and the speaker does not.
			LocalRestarting: p.GracefulRestart,
		},
	}
	add := func(family *api.Family) {
		peer.AfiSafis = append(peer.AfiSafis, &api.AfiSafi{
			Config:            &api.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &api.MpGracefulRestart{Config: &api.MpGracefulRestartConfig{Enabled: p.GracefulRestart}},
		})
	}
	if p.Families.IPv4 {
		add(ipv4Unicast)
	}
	if p.Families.IPv6 {
		add(ipv6Unicast)
	}
	return peer
}
