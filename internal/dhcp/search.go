package dhcp

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/iana"

	"github.com/fairlead-lb/fairlead/internal/subnet"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// searchers is how many nodes look for a server, so that one which is cut off from it does not decide alone.
	searchers = 3
	// A search reports that there is no server once quickAsks messages, quickWait apart, have gone unanswered. That is
	// how long the first Service waits on a LAN without one.
	quickAsks, quickWait = 3, time.Second
	// It then goes on asking, slowWait apart, since the server may only have been down. Every discoverEvery-th time it
	// sends a DISCOVER too.
	slowWait, discoverEvery = 5 * time.Second, 12
)

// search finds out whether a subnet has a DHCP server, and takes no lease. It asks by INFORM, which a server answers at
// once and even if it has no lease left, and by DISCOVER, for the servers that ignore INFORM.
type search struct {
	link view.Link
	// own is the node's address in the subnet, to which the answer to an INFORM goes.
	own  netip.Addr
	xid  dhcpv4.TransactionID
	sent int
	due  time.Time
	// server is the first that has answered.
	server netip.Addr
}

// search looks for a server in each subnet of an auto entry that has none so far, and returns what it has found out.
func (a *Agent) search(c Cluster, heard []Heard, now time.Time) (send []Packet, found []view.DHCPSearch) {
	searches := map[netip.Prefix]*search{}
	for _, pool := range c.Config.Pools {
		prefix := pool.Auto.Subnet
		if !prefix.IsValid() || pool.Auto.DHCP.Server.IsValid() {
			continue
		}
		var places []place
		for node, link := range subnet.Links(pool, c.Nodes) {
			i := slices.IndexFunc(link.Addresses, func(own netip.Prefix) bool { return own.Masked() == prefix })
			before := len(places)
			if i < 0 || before == searchers {
				continue
			}
			if places = addPlace(places, node, link); len(places) == before || node.Name != a.node {
				continue
			}
			s := a.searches[prefix]
			if s == nil {
				s = &search{xid: newXID(a.random)}
			}
			s.link, s.own, searches[prefix] = link, link.Addresses[i].Addr(), s
		}
	}
	a.searches = searches
	for _, prefix := range slices.SortedFunc(maps.Keys(searches), netip.Prefix.Compare) {
		s := searches[prefix]
		s.receive(heard)
		if send = append(send, s.tick(now)...); s.server.IsValid() || s.sent > quickAsks {
			found = append(found, view.DHCPSearch{Subnet: prefix, Server: s.server})
		}
	}
	return send, found
}

func (s *search) receive(heard []Heard) {
	for _, h := range heard {
		m := h.Message
		if !s.server.IsValid() && m != nil && m.OpCode == dhcpv4.OpcodeBootReply && m.TransactionID == s.xid {
			s.server = unicast(m.ServerIdentifier())
		}
	}
}

func (s *search) tick(now time.Time) (send []Packet) {
	if s.server.IsValid() || now.Before(s.due) {
		return nil
	}
	ask := func(kind dhcpv4.MessageType, mac view.MAC) *dhcpv4.DHCPv4 {
		m := &dhcpv4.DHCPv4{
			OpCode: dhcpv4.OpcodeBootRequest, HWType: iana.HWTypeEthernet, ClientHWAddr: mac[:], TransactionID: s.xid,
		}
		m.UpdateOption(dhcpv4.OptMessageType(kind))
		send = append(send, Packet{Link: s.link.Name, Message: m})
		return m
	}
	ask(dhcpv4.MessageTypeInform, s.link.MAC).ClientIPAddr = s.own.AsSlice()
	// The first INFORM goes alone, since a DISCOVER keeps dnsmasq from answering anyone for three seconds. The hardware
	// address is not the node's, whose own lease must be left alone.
	if s.sent%discoverEvery == 1 {
		ask(dhcpv4.MessageTypeDiscover, macOf("", Lease{}, 0)).SetBroadcast()
	}
	if s.sent++; s.sent <= quickAsks {
		s.due = now.Add(quickWait)
	} else {
		s.due = now.Add(slowWait)
	}
	return send
}
