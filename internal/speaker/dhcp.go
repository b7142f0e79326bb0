package speaker

import (
	"net/netip"
	"time"

	"github.com/fairlead-lb/fairlead/internal/dhcp"
)

// dhcpSockets is a socket.Sockets.
type dhcpSockets interface {
	Receive() []dhcp.Heard
	Send(packets []dhcp.Packet, keep []string)
}

// leasing is the speaker's part in pools with a dhcp entry.
type leasing struct {
	// agent is nil until the first refresh, by which every Service has been read.
	agent   *dhcp.Agent
	reports []dhcp.Lease
}

// refreshLeases moves the DHCP clients on.
func (s *speaker) refreshLeases() {
	if s.leasing.agent == nil {
		s.leasing.agent = dhcp.NewAgent(s.node, s.announcer.TakeFrame)
	}
	cluster := dhcp.Cluster{
		Config: s.settings.Config(), Nodes: s.mirror.Nodes(),
		Held: func(addr netip.Addr) bool { return s.addresses[addr] != nil },
	}
	var packets []dhcp.Packet
	packets, s.leasing.reports = s.leasing.agent.Step(cluster, s.dhcp.Receive(), time.Now())
	s.dhcp.Send(packets, s.leasing.agent.Links())
}

// leaseReports repeats the last run's report until the agent has taken it in, since it may be the only record.
func (s *speaker) leaseReports() []dhcp.Lease {
	if own := s.mirror.Nodes()[s.node]; s.leasing.agent == nil && own != nil && own.Speaker != nil {
		return own.Speaker.DHCPLeases
	}
	return s.leasing.reports
}
