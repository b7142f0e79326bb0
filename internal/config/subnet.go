package config

import (
	"fmt"
	"iter"
	"maps"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/fairlead-lb/fairlead/internal/config/document"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// The reasons for which an auto or subnet entry has no addresses, or may have the wrong ones.
const (
	SubnetPending   reason.Reason = "SubnetPending"
	NoSubnet        reason.Reason = "NoSubnet"
	AmbiguousSubnet reason.Reason = "AmbiguousSubnet"
	SubnetTooSmall  reason.Reason = "SubnetTooSmall"
)

// Subnet is the nodes' subnet in one family, as the controller found it for a pool. It is stored in the Memory, from
// which the speakers and the CLI take it, so that all see the same ranges.
type Subnet struct {
	// Prefix is the zero Prefix if there is none to use.
	Prefix netip.Prefix `json:"prefix,omitzero"`
	// Former are the pool's earlier prefixes in which Services still hold addresses.
	Former []netip.Prefix `json:"former,omitempty"`
	// DHCP is what is known of a server in the Prefix, for a pool with an auto entry.
	DHCP DHCPService `json:"dhcp,omitzero"`
	// Problem says why there is no Prefix, or why it is kept although not every node has it.
	Problem reason.Why `json:"problem,omitzero"`
}

// Subnets has the subnets of each pool with an auto or subnet entry, by the pool's name and the family.
type Subnets map[string]map[view.Family]Subnet

// WithSubnets returns the Memory with other subnets.
func (m Memory) WithSubnets(subnets Subnets) Memory {
	m.subnets = subnets
	return m
}

// Subnets returns the subnets in the Memory. The caller must not change them.
func (m Memory) Subnets() Subnets { return m.subnets }

// pruned returns the subnets without the former prefixes that hold none of the addresses.
func (s Subnets) pruned(held iter.Seq[netip.Addr]) Subnets {
	kept := maps.Clone(s)
	for pool := range kept {
		kept[pool] = maps.Clone(kept[pool])
		for family, subnet := range kept[pool] {
			var former []netip.Prefix
			for _, prefix := range subnet.Former {
				if slices.ContainsFunc(slices.Collect(held), prefix.Contains) {
					former = append(former, prefix)
				}
			}
			subnet.Former = former
			kept[pool][family] = subnet
		}
	}
	return kept
}

// damaged reports whether a stored prefix is of another family than the one that it is stored under.
func (s Subnets) damaged() bool {
	for _, subnets := range s {
		for family, subnet := range subnets {
			wrong := func(p netip.Prefix) bool { return !p.IsValid() || view.FamilyOf(p.Addr()) != family }
			if subnet.Prefix.IsValid() && wrong(subnet.Prefix) || slices.ContainsFunc(subnet.Former, wrong) {
				return true
			}
		}
	}
	return false
}

// shift is the range of an entry in a former prefix, and the start of its range in the present one.
type shift struct {
	from netipx.IPRange
	to   netip.Addr
}

// Successor returns the address that takes the place of one whose subnet has changed, or else the zero Addr.
func (c *Config) Successor(addr netip.Addr) netip.Addr {
	if c.PoolOf(addr) != nil {
		return netip.Addr{}
	}
	for _, pool := range c.Pools {
		for _, s := range pool.shifts {
			if s.from.Contains(addr) {
				steps := RangeSize(netipx.IPRangeFrom(s.from.From(), addr))
				return advance(s.to, steps.Sub(steps, big.NewInt(1)))
			}
		}
	}
	return netip.Addr{}
}

// UsesSubnet reports whether any entry of the pool takes addresses from the nodes' subnet of a family.
func (p *Pool) UsesSubnet(family view.Family) bool {
	return slices.ContainsFunc(p.Entries, func(e Entry) bool { return e.UsesSubnet(family) })
}

var families = []view.Family{view.IPv4, view.IPv6}

// resolveSubnets gives a pool's auto and subnet entries their ranges, in the subnets that the Memory has for it.
func (l *loader) resolveSubnets(pool parsed[*Pool]) {
	subnets := l.memory.subnets[pool.Name]
	if l.offline || !slices.ContainsFunc(families, pool.value.UsesSubnet) {
		return
	}
	if subnets != nil {
		if l.next.subnets == nil {
			l.next.subnets = Subnets{}
		}
		l.next.subnets[pool.Name] = subnets
	}
	pool.value.Ranges = nil
	for i := range pool.value.Entries {
		resolveEntry(pool, i, subnets)
		pool.value.Ranges = append(pool.value.Ranges, pool.value.Entries[i].Ranges...)
	}
}

func resolveEntry(pool parsed[*Pool], index int, subnets map[view.Family]Subnet) {
	p, entry, field := pool.value, &pool.value.Entries[index], item("spec.addresses", index)
	var problems []reason.Why
	for _, family := range families {
		subnet, known := subnets[family]
		// The controller looks for auto's IPv6 subnet only in a cluster that has that family.
		if !entry.UsesSubnet(family) || !known && entry.Kind == AutoEntry && family == view.IPv6 {
			continue
		}
		r, why := entry.resolve(subnet, family)
		if r.IsValid() {
			entry.Ranges = append(entry.Ranges, r)
			if entry.Kind == AutoEntry && family == view.IPv4 {
				p.Auto, entry.server = Auto{subnet.Prefix, r, subnet.DHCP}, subnet.DHCP.Server
			}
			for _, former := range subnet.Former {
				if old, fits := entry.rangeIn(former); fits {
					p.shifts = append(p.shifts, shift{old, r.From()})
				}
			}
		} else {
			if p.Unresolved == nil {
				p.Unresolved = map[view.Family]reason.Why{}
			}
			p.Unresolved[family] = why
		}
		if why.Reason != "" && !slices.Contains(problems, why) {
			problems = append(problems, why)
		}
	}
	for _, why := range problems {
		switch {
		case len(entry.Ranges) == 0:
			pool.report(Error, field, why)
		case entry.Kind != AutoEntry || why.Reason != NoSubnet: // One family is enough for auto.
			pool.report(Warning, field, why)
		}
	}
}

// resolve returns the entry's range in a subnet, or why there is none. It returns both if the subnet is in doubt.
func (e Entry) resolve(subnet Subnet, family view.Family) (netipx.IPRange, reason.Why) {
	why, quoted := subnet.Problem, document.Quote(e.Text)
	if !subnet.Prefix.IsValid() {
		if why.Reason == "" {
			why = reason.Why{
				Reason: SubnetPending,
				Detail: "the nodes' subnet is not known yet",
				Fix:    "speakers report it, so check with fairlead doctor that they run, or write the addresses out",
			}
		}
		why.Detail = quoted + " has no addresses: " + why.Detail
		return netipx.IPRange{}, why
	}
	r, fits := e.rangeIn(subnet.Prefix)
	switch {
	case !fits:
		return r, reason.Why{
			Reason: SubnetTooSmall,
			Detail: fmt.Sprintf("the nodes' subnet %s is too small for %s", subnet.Prefix, quoted),
			Fix:    "choose host numbers " + hostNumbers(subnet.Prefix, family),
		}
	case why.Reason != "":
		why.Detail = fmt.Sprintf("%s stays in %s, although %s", quoted, subnet.Prefix, why.Detail)
	}
	return r, why
}

// hostNumbers says which host numbers a subnet has.
func hostNumbers(subnet netip.Prefix, family view.Family) string {
	size := RangeSize(netipx.RangeOfPrefix(subnet))
	if family == view.IPv4 {
		return fmt.Sprintf("within subnet+1-%d", size.Sub(size, big.NewInt(2)))
	}
	return fmt.Sprintf("within subnet6+1-%x", size.Sub(size, big.NewInt(1)))
}
