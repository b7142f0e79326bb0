// Package subnet finds the nodes' subnet for each pool with an auto or subnet entry, from the links that the speakers
// report. It is pure. A change of subnet renumbers Services, so in doubt a pool keeps the subnet that it has.
package subnet

import (
	"net/netip"
	"slices"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// Delay is how long a change must last before a pool follows it. A node sees the old prefix deprecated at once, but
// has an address in the new one only after duplicate address detection, which takes up to two seconds.
const Delay = 3 * time.Second

// Resolver remembers the changes that have yet to last for the Delay. The zero value is ready to use.
type Resolver struct {
	pending map[key]change
}

type key struct {
	pool   string
	family view.Family
}

type change struct {
	prefix netip.Prefix
	cause  reason.Reason
	since  time.Time
}

// Pending reports whether Resolve may return something else later, with no other change than the time.
func (r *Resolver) Pending() bool { return len(r.pending) > 0 }

// Resolve returns the subnets that the pools are to have, given those that they have.
func (r *Resolver) Resolve(pools []*config.Pool, current config.Subnets, nodes map[string]*view.Node,
	now time.Time,
) config.Subnets {
	var next config.Subnets
	pending := map[key]change{}
	for _, pool := range pools {
		for _, family := range []view.Family{view.IPv4, view.IPv6} {
			old, known := current[pool.Name][family]
			if !pool.UsesSubnet(family) || !known && onlyByAuto(pool, family) && !clusterHas(nodes, family) {
				continue
			}
			subnet := choose(pool, old, family, nodes)
			if old.Prefix.IsValid() && (subnet.Prefix != old.Prefix || subnet.Problem != old.Problem) {
				c, waited := r.pending[key{pool.Name, family}]
				if !waited || c.prefix != subnet.Prefix || c.cause != subnet.Problem.Reason {
					c = change{subnet.Prefix, subnet.Problem.Reason, now}
				}
				if now.Sub(c.since) < Delay {
					pending[key{pool.Name, family}], subnet = c, old
				}
			}
			subnet.DHCP = dhcpService(pool, old, subnet.Prefix, nodes)
			if next == nil {
				next = config.Subnets{}
			}
			if next[pool.Name] == nil {
				next[pool.Name] = map[view.Family]config.Subnet{}
			}
			next[pool.Name][family] = subnet
		}
	}
	r.pending = pending
	return next
}

// dhcpService returns what is known of a DHCP server in the subnet of an auto entry. One that has ever answered counts
// for good, since its leases outlast its outages.
func dhcpService(pool *config.Pool, old config.Subnet, prefix netip.Prefix, nodes map[string]*view.Node,
) (service config.DHCPService) {
	isAuto := func(e config.Entry) bool { return e.Kind == config.AutoEntry }
	if !prefix.Addr().Is4() || !slices.ContainsFunc(pool.Entries, isAuto) {
		return service
	}
	// A LAN without a server is unlikely to gain one with a new prefix, and its Services are to keep their places.
	if prefix == old.Prefix || old.DHCP.None {
		service = old.DHCP
	}
	for _, node := range announcers(nodes) {
		for _, search := range node.Speaker.DHCPSearches {
			if search.Subnet == prefix && node.HasRunningSpeaker() && !service.Server.IsValid() {
				service = config.DHCPService{Server: search.Server, None: !search.Server.IsValid()}
			}
		}
	}
	return service
}

// onlyByAuto reports whether a pool can do without the subnet of a family, as auto can without IPv6.
func onlyByAuto(pool *config.Pool, family view.Family) bool {
	return family == view.IPv6 && !slices.ContainsFunc(pool.Entries, func(e config.Entry) bool {
		return e.Kind == config.SubnetEntry && e.UsesSubnet(family)
	})
}

// clusterHas goes by the Nodes' addresses. A link may have a family that the cluster does not use, as in kind.
func clusterHas(nodes map[string]*view.Node, family view.Family) bool {
	for _, node := range nodes {
		if slices.ContainsFunc(node.Addresses, func(addr netip.Addr) bool { return view.FamilyOf(addr) == family }) {
			return true
		}
	}
	return false
}

// choose returns the subnet that a pool would have if the nodes stayed as they are.
func choose(pool *config.Pool, old config.Subnet, family view.Family, nodes map[string]*view.Node) config.Subnet {
	// An advertisement that is deleted and made again must not take the pool to another link in between.
	if old.Prefix.IsValid() && len(pool.L2)+len(pool.BGP) == 0 && !pool.AllocationOnly {
		return old
	}
	var next config.Subnet
	next.Prefix, next.Problem = surveyOf(pool, family, nodes).decide(old)
	for _, prefix := range append([]netip.Prefix{old.Prefix}, old.Former...) {
		if prefix.IsValid() && prefix != next.Prefix {
			next.Former = append(next.Former, prefix)
		}
	}
	return next
}
