// Package placement decides, from what Kubernetes knows, which nodes may announce an address, and says why when none
// may. Speakers act on the answer and the controller reports it, so the two always agree. It is pure.
package placement

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// ExcludeLabel keeps a node from announcing, unless every node with a speaker has it.
const ExcludeLabel = "node.kubernetes.io/exclude-from-external-load-balancers"

// The reasons for which an address is announced by no node, or less well than it could be.
const (
	NotInPool       reason.Reason = "NotInPool"
	NoAdvertisement reason.Reason = "NoAdvertisement"
	NoEndpoints     reason.Reason = "NoEndpoints"
	NoSpeaker       reason.Reason = "NoSpeaker"
	NoEligibleNode  reason.Reason = "NoEligibleNode"
	NoUsableLink    reason.Reason = "NoUsableLink"
	NoCarrier       reason.Reason = "NoCarrier"
	NodeDown        reason.Reason = "NodeDown"
	NoLocalEndpoint reason.Reason = "NoLocalEndpoint"
	ReservedAddress reason.Reason = "ReservedAddress"
	OffSubnet       reason.Reason = "OffSubnet"
)

// Cluster is all that placement needs besides the Services. It is never changed: make a new one when the
// configuration or a node changes.
type Cluster struct {
	Config *config.Config
	// Nodes are all nodes, by name.
	Nodes []*view.Node

	byName        map[string]*view.Node
	ignoreExclude bool
	reserved      map[netip.Addr]Reservation
	// subnets are those of all speakers' links.
	subnets   []netip.Prefix
	faults    map[string][]view.Fault
	conflicts map[netip.Addr]Conflict
}

// NewCluster indexes the nodes for placement.
func NewCluster(cfg *config.Config, nodes map[string]*view.Node) *Cluster {
	c := &Cluster{Config: cfg, byName: nodes, ignoreExclude: true}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		node := nodes[name]
		c.Nodes = append(c.Nodes, node)
		if _, excluded := node.Labels[ExcludeLabel]; !excluded && node.HasRunningSpeaker() {
			c.ignoreExclude = false
		}
	}
	c.reserved, c.faults = reservations(c.Nodes), credibleFaults(c.Nodes)
	c.subnets, c.conflicts = subnetsOf(c.Nodes), reportedConflicts(cfg, c.Nodes)
	return c
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *view.Node { return c.byName[name] }

// Eligible reports whether a node may announce anything at all, by layer 2 or by BGP.
func (c *Cluster) Eligible(node *view.Node) bool {
	_, excluded := node.Labels[ExcludeLabel]
	return !node.NetworkUnavailable &&
		(!excluded || c.ignoreExclude || node.Speaker != nil && node.Speaker.IgnoresExcludeLabel)
}

// PoolFor returns the pool whose advertisements apply to an address, or says why there is none.
func (c *Cluster) PoolFor(addr netip.Addr) (*config.Pool, *reason.Why) {
	if pool := c.Config.AnnouncingPool(addr); pool != nil {
		return pool, nil
	}
	return nil, &reason.Why{
		Reason: NotInPool,
		Detail: fmt.Sprintf("%s is in no pool, so nothing announces it", addr),
		Fix:    "add an IPAddressPool that holds it",
	}
}
