package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// declared is what the objects say, before the DHCP leases and the pools' past are added.
type declared struct {
	pools    []*Pool
	peers    []Peer
	statuses []Status
	// judgedOn names the object that has the status of each pool: the pool itself, or its ConfigMap.
	judgedOn map[string]Ref
	// allocationOnly is Input's.
	allocationOnly bool
}

// ParsesLike reports whether the same objects come to the same under both memories, which may then differ only in their
// leases and their past pools.
func (m Memory) ParsesLike(other Memory) bool {
	return reflect.DeepEqual(m.versions, other.versions) && reflect.DeepEqual(m.subnets, other.subnets)
}

// WithMemory returns the Result for the leases and the past pools of another Memory. It parses no object again.
func (r Result) WithMemory(memory Memory) Result {
	r.Config = r.declared.config(memory)
	r.Statuses = r.declared.resolvedStatuses(r.Config.Pools)
	r.Memory.pools, r.Memory.retired, r.Memory.leases = r.Config.Pools, r.Config.Retired, r.Config.Leases
	return r
}

func (d *declared) config(memory Memory) *Config {
	cfg := &Config{Peers: d.peers, Leases: memory.leases}
	for _, pool := range d.pools {
		cfg.Pools = append(cfg.Pools, pool.withLeases(memory.leases))
	}
	cfg.Retired = retire(cfg.Pools, memory.entries())
	advertiseRetired(cfg.Retired, cfg.Pools)
	dropAdvertisements(cfg.Retired, d.allocationOnly)
	return cfg
}

// resolvedStatuses adds to the statuses of pools what their auto, subnet and dhcp entries stand for.
func (d *declared) resolvedStatuses(pools []*Pool) []Status {
	texts := map[Ref][]string{}
	for _, pool := range pools {
		judged, prefix := d.judgedOn[pool.Name], ""
		if judged.Kind == KindConfigMap {
			prefix = fmt.Sprintf("pool %q: ", pool.Name)
		}
		for _, entry := range pool.Entries {
			if entry.Kind != RangeEntry && len(entry.Ranges) > 0 && len(texts[judged]) < maxListed {
				texts[judged] = append(texts[judged], prefix+entry.String())
			}
		}
	}
	statuses := slices.Clone(d.statuses)
	for i, v := range statuses {
		if resolved := texts[v.Object]; resolved != nil {
			statuses[i].Why.Detail += " | resolved: " + strings.Join(resolved, ", ")
		}
	}
	return statuses
}
