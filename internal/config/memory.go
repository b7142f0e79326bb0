package config

import (
	"encoding/json"
	"iter"
	"maps"
	"net/netip"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// Memory is what one Load hands to the next: the last valid version of each object, and how each address was
// last announced. The zero value is empty. A Memory is never changed; its methods return new ones.
type Memory struct {
	versions map[objectKey]version
	// pools were in force at the last Load, and retired before that.
	pools, retired []*Pool
	subnets        Subnets
	leases         []v1alpha1.DHCPLease
	// carried has the pools' addresses that nodes have or lately had, with the node.
	carried map[netip.Addr]string
}

// Carried returns the pools' addresses that nodes have or lately had, with the node. The caller must not change it.
func (m Memory) Carried() map[netip.Addr]string { return m.carried }

// WithCarried replaces what Carried returns.
func (m Memory) WithCarried(carried map[netip.Addr]string) Memory {
	m.carried = carried
	return m
}

type objectKey struct {
	kind Kind
	name string
}

// version is the last valid version of an object.
type version struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name"`
	// Source is the ConfigMap that held it, if any.
	Source      string            `json:"source,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Spec        json.RawMessage   `json:"spec"`
	// Signed is true for a peer with an inline password. The password itself lasts only as long as the process, and is
	// behind a pointer so that printing a Memory cannot show it.
	Signed   bool `json:"signed,omitempty"`
	password *Password
}

// entries lists the remembered pool entries. Of two that hold an address, the one that it last belonged to comes first.
func (m Memory) entries() []poolEntry {
	return append(narrowestFirst(entriesOf(m.pools)), entriesOf(m.retired)...)
}

// Merge adds a stored Memory to a process's own. Where they differ the stored one wins, so that processes which saw
// different parts of the history come to agree.
func (m Memory) Merge(stored Memory) Memory {
	merged := Memory{versions: map[objectKey]version{}, retired: retire(nil, append(stored.entries(), m.entries()...))}
	merged.subnets, merged.leases, merged.carried = stored.subnets, stored.leases, stored.carried
	maps.Copy(merged.versions, m.versions)
	for key, f := range stored.versions {
		if f.Signed && f.password == nil {
			f.password = m.versions[key].password
		}
		merged.versions[key] = f
	}
	return merged
}

// Prune forgets the retired entries and the former prefixes that hold none of the addresses.
func (m Memory) Prune(held iter.Seq[netip.Addr]) Memory {
	m.subnets = m.subnets.pruned(held)
	if len(m.retired) == 0 {
		return m
	}
	entries := entriesOf(m.retired)
	inForce, retired := newIndex(entriesOf(m.pools)), newIndex(entries)
	needed := map[entryKey]bool{}
	for addr := range held {
		if c := retired.find(addr); c.pool != nil && inForce.find(addr).pool == nil {
			needed[c.entryKey] = true
		}
	}
	m.retired = poolsOf(entries, needed)
	return m
}

// retire returns, as pools, the past entries that have an address which no pool in force and no earlier entry has.
func retire(inForce []*Pool, past []poolEntry) []*Pool {
	needed := map[entryKey]bool{}
	for _, c := range newIndex(append(entriesOf(inForce), past...)) {
		needed[c.entryKey] = true
	}
	return poolsOf(past, needed)
}

// poolsOf copies the pools of the needed entries, each with only those entries and what it takes to announce them.
func poolsOf(entries []poolEntry, needed map[entryKey]bool) []*Pool {
	var pools []*Pool
	copied := map[*Pool]bool{}
	for _, c := range entries {
		if !needed[c.entryKey] || copied[c.pool] {
			continue
		}
		copied[c.pool] = true
		pool := &Pool{
			Name: c.pool.Name, SkipConflictCheck: c.pool.SkipConflictCheck, AllocationOnly: c.pool.AllocationOnly,
			L2: slices.Clip(c.pool.L2), BGP: slices.Clip(c.pool.BGP),
		}
		for i, r := range c.pool.Ranges {
			if needed[entryKey{c.pool, i}] {
				pool.Ranges = append(pool.Ranges, r)
			}
		}
		pools = append(pools, pool)
	}
	return pools
}
