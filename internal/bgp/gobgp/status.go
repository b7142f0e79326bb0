package gobgp

import (
	"context"
	"fmt"

	api "github.com/osrg/gobgp/v3/api"
	"github.com/osrg/gobgp/v3/pkg/apiutil"
	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// State is a session's state, as RFC 4271 names it.
type State string

// The states that GoBGP passes through. It calls dialling Active, and has no Connect.
const (
	Idle        State = "Idle"
	Active      State = "Active"
	OpenSent    State = "OpenSent"
	OpenConfirm State = "OpenConfirm"
	Established State = "Established"
)

var states = map[api.PeerState_SessionState]State{
	api.PeerState_ACTIVE:      Active,
	api.PeerState_OPENSENT:    OpenSent,
	api.PeerState_OPENCONFIRM: OpenConfirm,
	api.PeerState_ESTABLISHED: Established,
}

// Status is a session's state at one moment.
type Status struct {
	State State
	// Capabilities are from the router's last OPEN since Dial, or nil if it has sent none.
	Capabilities *Capabilities
	// Failure is the latest since the last call, or nil.
	Failure *Failure
}

// Capabilities are what a router says in its OPEN that it can do.
type Capabilities struct {
	Families Families
	// ExtendedNextHop is true if the router takes IPv4 routes with an IPv6 next hop (RFC 8950). GoBGP sends
	// such routes without checking.
	ExtendedNextHop bool
	GracefulRestart bool
}

// Status reports on the session. If the router must be external and proves to have our ASN, it disconnects.
func (s *Session) Status() (Status, error) {
	status := Status{State: Idle}
	if s.peer == nil {
		return status, nil
	}
	var peer *api.Peer
	err := s.server.ListPeer(context.Background(), &api.ListPeerRequest{}, func(p *api.Peer) { peer = p })
	if err != nil {
		return status, fmt.Errorf("reading the session's state: %w", err)
	}
	if state, known := states[peer.GetState().GetSessionState()]; known {
		status.State = state
	}
	if status.Capabilities, err = capabilitiesOf(peer); err != nil {
		return status, fmt.Errorf("reading the router's capabilities: %w", err)
	}
	if s.peer.ASN == 0 && peer.GetState().GetPeerAsn() == s.identity.ASN {
		return Status{State: Idle, Failure: notExternal(s.identity)}, s.Disconnect()
	}
	if ended := s.logger.takeEnded(); ended != nil {
		ended.noKeepalives = status.Capabilities != nil && peer.GetTimers().GetState().GetNegotiatedHoldTime() == 0
		status.Failure = ended.explain(s.identity, *s.peer)
	}
	return status, nil
}

// Dialled reports whether the session is between a Dial and a Disconnect.
func (s *Session) Dialled() bool { return s.peer != nil }

func capabilitiesOf(peer *api.Peer) (*Capabilities, error) {
	capabilities, err := apiutil.UnmarshalCapabilities(peer.GetState().GetRemoteCap())
	if err != nil || len(capabilities) == 0 {
		return nil, err
	}
	router := &Capabilities{}
	for _, capability := range capabilities {
		switch c := capability.(type) {
		case *wire.CapMultiProtocol:
			router.Families.IPv4 = router.Families.IPv4 || c.CapValue == wire.RF_IPv4_UC
			router.Families.IPv6 = router.Families.IPv6 || c.CapValue == wire.RF_IPv6_UC
		case *wire.CapGracefulRestart:
			router.GracefulRestart = true
		case *wire.CapExtendedNexthop:
			for _, t := range c.Tuples {
				if t.NLRIAFI == wire.AFI_IP && t.NLRISAFI == wire.SAFI_UNICAST {
					router.ExtendedNextHop = true
				}
			}
		}
	}
	return router, nil
}
