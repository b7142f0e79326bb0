package dhcp

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Heard is a DHCP message, or a host's answer to an ARP probe.
type Heard struct {
	Link    string
	Message *dhcpv4.DHCPv4
	Address netip.Addr
	MAC     view.MAC
}

// Agent runs the clients of the leases that fall to one node. One goroutine uses it.
type Agent struct {
	node string
	// takeProbe takes an ARP probe from a link's budget, and reports whether there was one.
	takeProbe func(link string) bool
	random    *rand.Rand
	// clients are by MAC.
	clients map[string]*client
	// released are the leases that it has handed back, for as long as some Speaker still lists them.
	released []Lease
	searches map[netip.Prefix]*search
}

// Outcome is what a Step comes to.
type Outcome struct {
	Send []Packet
	// Leases and Searches are to be reported.
	Leases   []Lease
	Searches []view.DHCPSearch
	// Ended are the addresses that Services hold by leases that have ended. They must not be announced, even if no
	// controller is there to take them away.
	Ended []netip.Addr
}

// NewAgent makes the Agent of a node. It sends an ARP probe only if takeProbe allows one.
func NewAgent(node string, takeProbe func(link string) bool, random *rand.Rand) *Agent {
	return &Agent{node: node, takeProbe: takeProbe, random: random, clients: map[string]*client{}}
}

// Step takes in the cluster as it is and what has been heard since the last Step. Two steps a second are enough.
func (a *Agent) Step(c Cluster, heard []Heard, now time.Time) (out Outcome) {
	leases := c.leases(now)
	out.Send, out.Searches = a.search(c, heard, now)
	out.Send = append(out.Send, a.releaseAllBut(leases, c, now)...)
	var held, granted []netip.Addr
	for _, stored := range leases {
		lease := c.latest(stored)
		running := a.clientFor(&lease, c, now)
		if running != nil {
			c.deliver(running, heard, now)
			if !running.probeIsDue(now) || a.takeProbe(running.link) {
				running.tick(now)
			}
			lease, out.Send, running.out = running.lease, append(out.Send, running.out...), nil
		}
		if running != nil && !running.assists || a.isNewsToOthers(c, lease) {
			out.Leases = append(out.Leases, lease)
		}
		if held = append(held, stored.Address, stored.Former); now.Before(lease.Expires) {
			granted = append(granted, lease.Address)
		}
	}
	out.Ended = slices.DeleteFunc(held, func(addr netip.Addr) bool {
		return !c.Held(addr) || slices.Contains(granted, addr) || c.Config.ListsWithoutLease(addr)
	})
	return out
}

// clientFor starts or stops this node's client for a lease, and returns it if one is to run. It brings the lease up to
// what that client has learnt.
func (a *Agent) clientFor(lease *Lease, c Cluster, now time.Time) *client {
	running := a.clients[lease.MAC]
	if running != nil && !isLater(*lease, running.lease) {
		lease.DHCPState = running.lease.DHCPState
	} else {
		running = nil
	}
	places := c.placesFor(*lease)
	index := slices.IndexFunc(places, func(p place) bool { return p.node == a.node })
	if !c.tries(*lease, index, len(places), now) {
		delete(a.clients, lease.MAC)
		return nil
	}
	if running == nil {
		running = newClient(*lease, now, a.random)
		a.clients[lease.MAC] = running
	}
	running.lease, running.place, running.assists = *lease, places[index], index > 0
	running.mustProbe = !c.poolOf(*lease).SkipConflictCheck
	return running
}

// Links returns the links on which replies are awaited.
func (a *Agent) Links() []string {
	var links []string
	for _, running := range a.clients {
		links = append(links, running.link)
	}
	for _, s := range a.searches {
		links = append(links, s.link.Name)
	}
	slices.Sort(links)
	return slices.Compact(links)
}

// deliver passes on to a client what concerns it.
func (c Cluster) deliver(running *client, heard []Heard, now time.Time) {
	// A Service that has yet to give up an ended lease's address is no rival for it.
	own := func(addr netip.Addr) bool {
		return c.Held(addr) && slices.ContainsFunc(c.Config.Leases, func(stored Lease) bool {
			return same(stored, running.lease) && (stored.Address == addr || stored.Former == addr)
		})
	}
	for _, h := range heard {
		switch {
		case h.Link != running.link:
		case h.Message != nil:
			running.receive(h.Message, now)
		case running.state == probing && h.Address == running.offer.Address && !own(h.Address):
			running.decline("the host with MAC "+h.MAC.String(), now)
		}
	}
	// A node does not hear its own probes.
	if addr := running.offer.Address; running.state == probing && !own(addr) && (c.Held(addr) || c.isNodes(addr)) {
		running.decline("this cluster", now)
	}
}

// releaseAllBut hands back the leases that are needed no longer: those of its clients, and those that were left by
// its own last run or by a speaker that has gone.
func (a *Agent) releaseAllBut(needed []Lease, c Cluster, now time.Time) (send []Packet) {
	left := c.reports(func(node *view.Node) bool { return node.Name == a.node || !node.HasRunningSpeaker() })
	a.released = slices.DeleteFunc(a.released, func(lease Lease) bool { return !has(left, lease) })
	release := func(gone *client) {
		gone.release()
		send, a.released = append(send, gone.out...), append(a.released, gone.lease)
	}
	for _, mac := range slices.Sorted(maps.Keys(a.clients)) {
		if !has(needed, a.clients[mac].lease) {
			release(a.clients[mac])
			delete(a.clients, mac)
		}
	}
	for _, lease := range left {
		// To the server, an earlier lease with a MAC is the present one.
		if hasMAC(needed, lease.MAC) || has(a.released, lease) || !now.Before(lease.Expires) {
			continue
		}
		if places := c.placesFor(lease); len(places) > 0 && places[0].node == a.node {
			gone := newClient(lease, now, a.random)
			gone.place = places[0]
			release(gone)
		}
	}
	return send
}

// isNewsToOthers reports whether only this node's report has a lease's latest state, which it then must not withdraw.
func (a *Agent) isNewsToOthers(c Cluster, lease Lease) bool {
	known := func(report Lease) bool { return same(report, lease) && !isLater(lease, report) }
	return !slices.ContainsFunc(c.Config.Leases, known) &&
		!slices.ContainsFunc(c.reports(func(node *view.Node) bool { return node.Name != a.node }), known)
}

func has(leases []Lease, lease Lease) bool {
	return slices.ContainsFunc(leases, func(other Lease) bool { return same(other, lease) })
}
