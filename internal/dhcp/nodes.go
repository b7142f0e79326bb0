package dhcp

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/subnet"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// A lease's own node has the first turn to itself, which is time for two messages. The turns of the nodes that try
// beside it then double, so that a LAN without a server hears little.
const firstTurn, longestTurn = 8 * time.Second, 128 * time.Second

// place is a link of a node, on which a client can run.
type place struct{ node, link string }

// placesFor returns where a lease's client can run, its own node first: the one that last heard from a server, or else
// the first by name.
func (c Cluster) placesFor(lease Lease) []place {
	pool := c.poolOf(lease)
	var places []place
	// With its advertisement gone a pool names no link, and a server on another link would refuse the address.
	if len(pool.L2) == 0 && lease.Address.IsValid() {
		for _, name := range slices.Sorted(maps.Keys(c.Nodes)) {
			for _, link := range linksOf(c.Nodes[name]) {
				if slices.ContainsFunc(link.Addresses, func(p netip.Prefix) bool { return p.Contains(lease.Address) }) {
					places = addPlace(places, c.Nodes[name], link)
				}
			}
		}
	}
	if len(places) == 0 {
		for node, link := range subnet.Links(pool, c.Nodes) {
			places = addPlace(places, node, link)
		}
	}
	own := max(slices.IndexFunc(places, func(p place) bool { return p.node == lease.Node }), 0)
	return slices.Concat(places[own:], places[:own])
}

// addPlace adds a link that can send, unless its node is there already. Links come in the order of their nodes.
func addPlace(places []place, node *view.Node, link view.Link) []place {
	if !node.HasRunningSpeaker() || link.NoCarrier || len(places) > 0 && places[len(places)-1].node == node.Name {
		return places
	}
	return append(places, place{node.Name, link.Name})
}

// tries reports whether the node at an index of a lease's places runs a client now. The lease's own node always does.
// While no server answers that one, the others take turns beside it. Turns go by the clock, so they need no message
// from a node that may be cut off.
func (c Cluster) tries(lease Lease, index, places int, now time.Time) bool {
	if index <= 0 {
		return index == 0
	}
	cause := reason.Reason(lease.Problem.Reason)
	if cause == config.LeaseRefused || cause == config.LeaseDeclined {
		return false
	}
	turn := turnAt(now.Sub(dueOf(lease)))
	// A node without the API server cannot learn of another's renewal, and would take the lease for ended.
	return turn > 0 && (c.Stale && lease.Address.IsValid() || index == 1+(turn-1)%(places-1))
}

// dueOf returns since when a lease has needed an answer from a server, or when it next will.
func dueOf(lease Lease) time.Time {
	if lease.Granted.IsZero() {
		return lease.Created
	}
	return cmp.Or(lease.Renews, lease.Granted.Add(lease.Expires.Sub(lease.Granted)/2))
}

// turnAt counts the turns that have ended when a lease is overdue by some time.
func turnAt(overdue time.Duration) (turn int) {
	for length := firstTurn; length < longestTurn; length *= 2 {
		if overdue -= length; overdue < 0 {
			return turn
		}
		turn++
	}
	return turn + int(overdue/longestTurn)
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
