package speaker

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/dhcp"
)

// dhcpSockets is a socket.Sockets.
type dhcpSockets interface {
	Receive() []dhcp.Heard
	Send(packets []dhcp.Packet, keep []string)
}

// leasing is the speaker's part in the pools that get addresses by DHCP.
type leasing struct {
	// agent is nil until the first refresh, by which every Service has been read.
	agent *dhcp.Agent
	// Outcome is that of its last step.
	dhcp.Outcome
}

// refreshLeases moves the DHCP clients on.
func (s *speaker) refreshLeases() {
	if s.leasing.agent == nil {
		s.leasing.agent = dhcp.NewAgent(s.node, s.announcer.TakeFrame, rand.New(rand.NewPCG(rand.Uint64(), 0)))
	}
	cluster := dhcp.Cluster{
		Config: s.settings.Config(), Nodes: s.mirror.Nodes(), Stale: !s.mirror.Reachable(),
		Held: func(addr netip.Addr) bool { return s.addresses[addr] != nil },
	}
	ended := s.leasing.Ended
	s.leasing.Outcome = s.leasing.agent.Step(cluster, s.dhcp.Receive(), time.Now())
	s.dhcp.Send(s.leasing.Send, s.leasing.agent.Links())
	if slices.Equal(ended, s.leasing.Ended) {
		return
	}
	for _, addr := range slices.Concat(ended, s.leasing.Ended) {
		if s.addresses[addr] != nil {
			s.announcer.Replan(addr)
		}
	}
}

// hasEnded reports whether an address is the DHCP server's to give away, although a Service still holds it.
func (l leasing) hasEnded(addr netip.Addr) bool { return slices.Contains(l.Ended, addr) }

func (l leasing) searchReports() (reports []v1alpha1.DHCPSearch) {
	for _, search := range l.Searches {
		report := v1alpha1.DHCPSearch{Subnet: search.Subnet.String()}
		if search.Server.IsValid() {
			report.Server = search.Server.String()
		}
		reports = append(reports, report)
	}
	return reports
}

// leaseReports repeats the last run's report until the agent has taken it in, since it may be the only record.
func (s *speaker) leaseReports() []dhcp.Lease {
	if own := s.mirror.Nodes()[s.node]; s.leasing.agent == nil && own != nil && own.Speaker != nil {
		return own.Speaker.DHCPLeases
	}
	return s.leasing.Leases
}
