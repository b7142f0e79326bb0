package gobgp

import (
	"context"

	api "github.com/osrg/gobgp/v3/api"
)

// Messages counts the messages that went one way.
type Messages struct{ Opens, Updates, Keepalives, Notifications, Refreshes, Total uint64 }

func (m Messages) plus(more *api.Message) Messages {
	return Messages{
		Opens:         m.Opens + more.GetOpen(),
		Updates:       m.Updates + more.GetUpdate(),
		Keepalives:    m.Keepalives + more.GetKeepalive(),
		Notifications: m.Notifications + more.GetNotification(),
		Refreshes:     m.Refreshes + more.GetRefresh(),
		Total:         m.Total + more.GetTotal(),
	}
}

// Counts are a session's messages since Get, over all its connections.
type Counts struct {
	Sent, Received Messages
	// Prefixes is the number of routes that the router offers now.
	Prefixes uint64
}

// Counts adds GoBGP's counts, which start again at each Dial, to those of past connections.
func (s *Session) Counts() Counts {
	counts := s.pastCounts
	if s.peer == nil {
		return counts
	}
	// ListPeer fails only for a server that is not started, which has nothing to add.
	_ = s.server.ListPeer(context.Background(), &api.ListPeerRequest{}, func(p *api.Peer) {
		messages := p.GetState().GetMessages()
		counts.Sent = counts.Sent.plus(messages.GetSent())
		counts.Received = counts.Received.plus(messages.GetReceived())
		for _, family := range p.GetAfiSafis() {
			counts.Prefixes += family.GetState().GetReceived()
		}
	})
	return counts
}
