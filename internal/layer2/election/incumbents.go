package election

import (
	"maps"
	"net/netip"
	"time"
)

// An address that is withdrawn for a moment, because its pods are unready or its Service is made again, should come
// back on the node that has its connections. Its record has gone by then, so every speaker remembers who had it.

// This is how long they do. Few connections outlast a longer outage.
const incumbencyTime = time.Minute

// incumbents holds the last owners of withdrawn addresses. It goes by HashKey, to keep a Service's addresses together.
type incumbents struct {
	byKey map[netip.Addr]incumbent
	// prunedAt is when old entries were last deleted.
	prunedAt time.Time
}

type incumbent struct {
	node string
	at   time.Time
}

// noteWithdrawal remembers the address's owner, if one is known.
func (a *address) noteWithdrawal() {
	all, last := &a.m.incumbents, incumbent{node: a.m.options.Node, at: a.m.now}
	if p := a.owner(); p != nil {
		last.node = p.Node.Name
	} else if !a.owned() {
		return
	}
	if last.at.Sub(all.prunedAt) > incumbencyTime {
		maps.DeleteFunc(all.byKey, func(_ netip.Addr, i incumbent) bool { return last.at.Sub(i.at) > incumbencyTime })
		all.prunedAt = last.at
	}
	all.byKey[a.plan.HashKey] = last
}

// of names the node that lately had the addresses with a HashKey, if any.
func (all *incumbents) of(key netip.Addr, now time.Time) string {
	if last := all.byKey[key]; now.Sub(last.at) <= incumbencyTime {
		return last.node
	}
	return ""
}
