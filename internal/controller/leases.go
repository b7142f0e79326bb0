package controller

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/dhcp"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
)

// resolveLeases brings the pools' DHCP leases in line with what Services needed at the last decision, and with what the
// speakers report. It returns the changes, with the configuration among them if that has changed it.
func (c *controller) resolveLeases(changes mirror.Changes, now time.Time) mirror.Changes {
	if c.evaluator.Cluster() == nil {
		return changes
	}
	allocator := c.evaluator.Allocator()
	cluster := dhcp.Cluster{Config: c.mirror.Config(), Nodes: c.mirror.Nodes(), Held: allocator.Claimed}
	leases := dhcp.Resolve(cluster, c.mirror.ClusterID(), allocator.LeaseRequests(), now)
	changes.Config = c.mirror.SetDHCPLeases(leases) || changes.Config
	return changes
}
