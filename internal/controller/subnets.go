package controller

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube/mirror"
)

// resolveSubnets gives the pools' auto and subnet entries the nodes' subnets, before anything is decided from them. It
// returns the changes, with the configuration among them if that has changed it.
func (c *controller) resolveSubnets(changes mirror.Changes, now time.Time) mirror.Changes {
	if changes.Config || changes.Nodes || c.subnets.Pending() {
		loaded := c.mirror.Loaded()
		subnets := c.subnets.Resolve(loaded.Config.Pools, loaded.Memory.Subnets(), c.mirror.Nodes(), now)
		changes.Config = c.mirror.SetSubnets(subnets) || changes.Config
	}
	return changes
}
