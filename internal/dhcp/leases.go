// Package dhcp gets Services their addresses from the LAN's own DHCP server. It is pure; package socket does the I/O.
//
// The controller lists the leases that Services need (Resolve) and stores the list. For each lease one speaker's Agent
// runs a client, and reports the outcome in its Speaker object, from which the controller takes the address. A lease
// belongs to a made-up hardware address and not to a node, so any speaker can carry on from the latest report.
package dhcp

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Lease is a lease as it is stored and reported.
type Lease = v1alpha1.DHCPLease

// Cluster is what both roles decide from.
type Cluster struct {
	Config *config.Config
	Nodes  map[string]*view.Node
	// Held reports whether a Service holds an address.
	Held func(netip.Addr) bool
	// Stale is true while the API server is out of reach, so that the Nodes may have reported more since.
	Stale bool
}

// Resolve returns the leases to store: those that Services hold or wait for, each as it was last reported. A request
// with no MAC becomes a new lease.
func Resolve(c Cluster, clusterID string, requests []Lease, now time.Time) []Lease {
	var leases []Lease
	for _, lease := range c.leases(now) {
		before := lease.Address
		lease.DHCPState = c.latest(lease).DHCPState
		// A running speaker ends a lease itself. After an outage of the API server it may be about to report a renewal.
		if lease.Address.IsValid() && !now.Before(lease.Expires) && len(c.placesFor(lease)) == 0 {
			lease.Address, lease.Problem = netip.Addr{}, v1alpha1.Note{}
		}
		if before != lease.Address && c.Held(before) {
			lease.Former = before
		}
		if lease.Former == lease.Address || !c.Held(lease.Former) {
			lease.Former = netip.Addr{}
		}
		if c.Held(lease.Address) || lease.Former.IsValid() || hasMAC(requests, lease.MAC) {
			leases = append(leases, lease)
		}
	}
	for _, lease := range requests {
		if lease.MAC != "" {
			continue
		}
		// A Service's first MAC is taken only if it has left its lease to others that share the address.
		for attempt := 0; lease.MAC == "" || hasMAC(leases, lease.MAC); attempt++ {
			lease.MAC = macOf(clusterID, lease, attempt).String()
		}
		lease.Created, lease.HardwareID = now.UTC(), true
		leases = append(leases, lease)
	}
	nameLeases(leases, c.Config.Leases)
	return leases
}

// leases returns the stored leases. If the store was lost, it adds those that are reported and that Services hold.
func (c Cluster) leases(now time.Time) []Lease {
	leases := slices.Clone(c.Config.Leases)
	for _, report := range c.reports(func(*view.Node) bool { return true }) {
		report = c.latest(report)
		inUse := now.Before(report.Expires) && c.Held(report.Address)
		if inUse && !slices.ContainsFunc(leases, func(lease Lease) bool {
			return lease.MAC == report.MAC || lease.Address == report.Address || lease.Former == report.Address
		}) && !c.Config.ListsWithoutLease(report.Address) {
			leases = append(leases, report)
		}
	}
	return leases
}

// reports returns what some nodes' speakers say, or last said.
func (c Cluster) reports(of func(*view.Node) bool) []Lease {
	var names []string
	for name, node := range c.Nodes {
		if node.Speaker != nil && len(node.Speaker.DHCPLeases) > 0 && of(node) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var reports []Lease
	for _, name := range names {
		reports = append(reports, c.Nodes[name].Speaker.DHCPLeases...)
	}
	return reports
}

// latest returns a lease with the latest state that anyone has reported for it.
func (c Cluster) latest(lease Lease) Lease {
	for _, node := range c.Nodes {
		if node.Speaker == nil {
			continue
		}
		for _, report := range node.Speaker.DHCPLeases {
			if same(report, lease) && isLater(report, lease) {
				lease.DHCPState = report.DHCPState
			}
		}
	}
	return lease
}

func same(a, b Lease) bool { return a.MAC == b.MAC && a.Created.Equal(b.Created) }

// isLater goes by the grant first, so that a node which was cut off cannot end a lease that another has renewed.
func isLater(a, b Lease) bool {
	return cmp.Or(a.Granted.Compare(b.Granted), cmp.Compare(a.Revision, b.Revision)) > 0
}

func hasMAC(leases []Lease, mac string) bool {
	return slices.ContainsFunc(leases, func(lease Lease) bool { return lease.MAC == mac })
}
