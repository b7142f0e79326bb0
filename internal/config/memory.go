package config

import (
	"encoding/json"
	"iter"
	"maps"
	"net/netip"
	"slices"
)

// Memory is what one Load hands to the next: the last good form of each object, and how each address was last
// announced. The zero value is empty. A Memory is never changed; its methods return new ones.
type Memory struct {
	forms map[formKey]form
	// pools were in force at the last Load, and retired before that.
	pools, retired []*Pool
}

type formKey struct {
	kind Kind
	name string
}

// form is the last good form of an object.
type form struct {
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

// claims lists the remembered entries, with those first that had the better right to an address.
func (m Memory) claims() []claim {
	return append(narrowestFirst(claimsOf(m.pools)), claimsOf(m.retired)...)
}

// Merge adds a stored Memory to a process's own. Where they differ the stored one wins, so that processes which saw
// different parts of the history come to agree.
func (m Memory) Merge(stored Memory) Memory {
	merged := Memory{forms: map[formKey]form{}, retired: retire(nil, append(stored.claims(), m.claims()...))}
	maps.Copy(merged.forms, m.forms)
	for key, f := range stored.forms {
		if f.Signed && f.password == nil {
			f.password = m.forms[key].password
		}
		merged.forms[key] = f
	}
	return merged
}

// Prune forgets the retired entries that hold none of the addresses.
func (m Memory) Prune(held iter.Seq[netip.Addr]) Memory {
	if len(m.retired) == 0 {
		return m
	}
	claims := claimsOf(m.retired)
	inForce, retired := newIndex(claimsOf(m.pools)), newIndex(claims)
	needed := map[claimKey]bool{}
	for addr := range held {
		if c := retired.find(addr); c.pool != nil && inForce.find(addr).pool == nil {
			needed[c.claimKey] = true
		}
	}
	m.retired = poolsOf(claims, needed)
	return m
}

// retire returns, as pools, the past entries that have an address which no pool in force and no earlier entry has.
func retire(inForce []*Pool, past []claim) []*Pool {
	needed := map[claimKey]bool{}
	for _, c := range newIndex(append(claimsOf(inForce), past...)) {
		needed[c.claimKey] = true
	}
	return poolsOf(past, needed)
}

// poolsOf copies the pools of the needed claims, each with only those entries and what it takes to announce them.
func poolsOf(claims []claim, needed map[claimKey]bool) []*Pool {
	var pools []*Pool
	copied := map[*Pool]bool{}
	for _, c := range claims {
		if !needed[c.claimKey] || copied[c.pool] {
			continue
		}
		copied[c.pool] = true
		pool := &Pool{Name: c.pool.Name, SkipConflictCheck: c.pool.SkipConflictCheck, L2: slices.Clip(c.pool.L2), BGP: slices.Clip(c.pool.BGP)}
		for i, r := range c.pool.Ranges {
			if needed[claimKey{c.pool, i}] {
				pool.Ranges = append(pool.Ranges, r)
			}
		}
		pools = append(pools, pool)
	}
	return pools
}
