package ipam

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// clusterIPs indexes the cluster IPs of all Services, of whatever type.
type clusterIPs struct {
	clusterIPsOf map[view.Key][]netip.Addr
	// pooledClusterIPs has those that lie in a pool, which is a mistake and so rare.
	pooledClusterIPs map[netip.Addr]view.Key
}

func newClusterIPs() clusterIPs {
	return clusterIPs{map[view.Key][]netip.Addr{}, map[netip.Addr]view.Key{}}
}

func (c *clusterIPs) findPooledClusterIPs(cfg *config.Config) {
	clear(c.pooledClusterIPs)
	for key, addrs := range c.clusterIPsOf {
		for _, addr := range addrs {
			if cfg.PoolOf(addr) != nil {
				c.pooledClusterIPs[addr] = key
			}
		}
	}
}

// SetClusterIPs records the cluster IPs of any Service, or none for one that has gone. kube-proxy would send their
// traffic to a Service that was given one as its address.
func (a *Allocator) SetClusterIPs(key view.Key, addrs []netip.Addr) {
	before := a.clusterIPsOf[key]
	if slices.Equal(before, addrs) {
		return
	}
	for _, addr := range before {
		if a.pooledClusterIPs[addr] == key {
			delete(a.pooledClusterIPs, addr)
			a.retry = true
		}
	}
	if a.clusterIPsOf[key] = addrs; len(addrs) == 0 {
		delete(a.clusterIPsOf, key)
	}
	for _, addr := range addrs {
		if a.poolOf(addr) != nil {
			a.pooledClusterIPs[addr], a.retry = key, true
		}
	}
	for _, addr := range slices.Concat(before, addrs) {
		for _, s := range a.holders[addr] {
			a.due[s] = struct{}{}
		}
	}
}

// withheld returns why a pool may not give out one of its addresses, or nil.
func (a *Allocator) withheld(p *pool, addr netip.Addr) *reason.Why {
	if key, taken := a.pooledClusterIPs[addr]; taken {
		return &reason.Why{
			Reason: placement.ReservedAddress, Detail: fmt.Sprintf("%s is the cluster IP of Service %s", addr, key),
			Fix: fmt.Sprintf("give pool %q addresses outside the cluster's range for Services", p.Name),
		}
	}
	use, reserved := a.setting.Reserved[addr]
	if use.ControlPlane {
		return placement.ControlPlaneRefusal(addr)
	}
	if !reserved || use.Node == "" && len(p.L2) == 0 || p.ListsAlone(addr) {
		return nil
	}
	return &reason.Why{
		Reason: placement.ReservedAddress, Detail: fmt.Sprintf("%s is %s", addr, use.What),
		Fix: fmt.Sprintf("use another address, or list it alone in pool %q if you mean it", p.Name),
	}
}

// Withheld is an address that its pool does not give out, because a node, a link or a Service's cluster IP has it.
type Withheld struct {
	Address   netip.Addr
	Why       reason.Why
	ClusterIP bool
}

// Withheld returns those of a pool, in order.
func (a *Allocator) Withheld(name string) []Withheld {
	addrs := slices.AppendSeq(slices.Collect(maps.Keys(a.setting.Reserved)), maps.Keys(a.pooledClusterIPs))
	p := a.byName[name]
	addrs = slices.DeleteFunc(addrs, func(addr netip.Addr) bool {
		return p == nil || a.poolOf(addr) != p || p.avoids(addr)
	})
	slices.SortFunc(addrs, netip.Addr.Compare)
	var all []Withheld
	for _, addr := range slices.Compact(addrs) {
		if why := a.withheld(p, addr); why != nil {
			_, clusterIP := a.pooledClusterIPs[addr]
			all = append(all, Withheld{addr, *why, clusterIP})
		}
	}
	return all
}
