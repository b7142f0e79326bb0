package dhcp

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/subnet"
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
	// clients are by MAC.
	clients map[string]*client
	// released are the leases that it has handed back, for as long as some Speaker still lists them.
	released []Lease
}

// NewAgent makes the Agent of a node. It sends an ARP probe only if takeProbe allows one.
func NewAgent(node string, takeProbe func(link string) bool) *Agent {
	return &Agent{node: node, takeProbe: takeProbe, clients: map[string]*client{}}
}

// Step takes in the cluster as it is and what has been heard since the last Step. It returns what to send, and the
// leases to report. Two steps a second are enough.
func (a *Agent) Step(c Cluster, heard []Heard, now time.Time) (send []Packet, reports []Lease) {
	leases := c.leases(now)
	send = a.releaseAllBut(leases, c, now)
	for _, lease := range leases {
		lease = c.latest(lease)
		running := a.clients[lease.MAC]
		if running != nil && !isLater(lease, running.lease) {
			lease.DHCPState = running.lease.DHCPState
		} else {
			running = nil
		}
		node, link := c.clientOf(lease)
		if node != a.node {
			delete(a.clients, lease.MAC)
			if a.isNewsToOthers(c, lease) {
				reports = append(reports, lease)
			}
			continue
		}
		if running == nil {
			running = newClient(lease, now)
			a.clients[lease.MAC] = running
		}
		running.lease, running.mustProbe = lease, !c.poolOf(lease).SkipConflictCheck
		running.link, running.where = link, fmt.Sprintf("%s of node %q", link, node)
		c.deliver(running, heard, now)
		if !running.probeIsDue(now) || a.takeProbe(link) {
			running.tick(now)
		}
		send, running.out = append(send, running.out...), nil
		reports = append(reports, running.lease)
	}
	return send, reports
}

// Links returns the links on which replies are awaited.
func (a *Agent) Links() []string {
	var links []string
	for _, running := range a.clients {
		links = append(links, running.link)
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
		if node, link := c.clientOf(lease); node == a.node {
			gone := newClient(lease, now)
			gone.link = link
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

// clientOf returns where a lease's client runs: on the first node by name that is able to. It is empty if none is.
func (c Cluster) clientOf(lease Lease) (node, link string) {
	pool := c.poolOf(lease)
	// With its advertisement gone a pool names no link, and a server on another link would refuse the address.
	if len(pool.L2) == 0 && lease.Address.IsValid() {
		hasLease := func(prefix netip.Prefix) bool { return prefix.Contains(lease.Address) }
		for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
			for _, l := range linksOf(c.Nodes[name]) {
				if slices.ContainsFunc(l.Addresses, hasLease) && isAble(c.Nodes[name], l) {
					return name, l.Name
				}
			}
		}
	}
	for n, l := range subnet.Links(pool, c.Nodes) {
		if isAble(n, l) {
			return n.Name, l.Name
		}
	}
	return "", ""
}

func isAble(node *view.Node, link view.Link) bool {
	return node.HasRunningSpeaker() && !link.NoCarrier
}

func linksOf(node *view.Node) []view.Link {
	if node.Speaker == nil {
		return nil
	}
	return node.Speaker.Links
}

// poolOf also serves for a lease that has outlived its pool, and is renewed for as long as a Service holds it.
func (c Cluster) poolOf(lease Lease) *config.Pool {
	for _, pool := range c.Config.Pools {
		if pool.Name == lease.Pool {
			return pool
		}
	}
	return cmp.Or(c.Config.AnnouncingPool(lease.Address), &config.Pool{})
}

func (c Cluster) isNodes(addr netip.Addr) bool {
	for _, node := range c.Nodes {
		for _, link := range linksOf(node) {
			if slices.ContainsFunc(link.Addresses, func(own netip.Prefix) bool { return own.Addr() == addr }) {
				return true
			}
		}
	}
	return false
}

func has(leases []Lease, lease Lease) bool {
	return slices.ContainsFunc(leases, func(other Lease) bool { return same(other, lease) })
}
