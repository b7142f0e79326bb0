package controller

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/dhcp"
	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
	"github.com/fairlead-lb/fairlead/internal/settings"
)

// source is the cluster together with what is in force in it.
type source struct {
	*mirror.Mirror
	*settings.Settings
}

// updateSettings brings the configuration, the pools' subnets and the DHCP leases up to date, before anything is
// decided from them, and reports whether they have changed. The leases follow what Services needed at the last
// decision, and what the speakers report.
func (c *controller) updateSettings(changes mirror.Changes, now time.Time) bool {
	nodes := c.mirror.Nodes()
	changed := c.settings.Update(changes.Config)
	changed = c.settings.ResolveSubnets(nodes, changed || changes.Nodes, now) || changed
	if c.evaluator.Cluster() == nil {
		return changed
	}
	allocator := c.evaluator.Allocator()
	cluster := dhcp.Cluster{Config: c.settings.Config(), Nodes: nodes, Held: allocator.Claimed}
	return c.settings.SetLeases(dhcp.Resolve(cluster, c.mirror.ClusterID(), allocator.LeaseRequests(), now)) || changed
}
