// Package budget bounds the ARP and NDP frames that a node sends on a link in any second, because switches that inspect
// ARP shut a port which exceeds their limit. The probes of package liveness and the election take from one budget.
// Echoes are no ARP, and are free. It is pure.
package budget

import "time"

// Budget counts one link's frames over a sliding second. A token bucket would not do: it lets a full bucket and a
// second's refill through within one second.
type Budget struct {
	perSecond int
	sentAt    []time.Time
}

// New returns a Budget of which nothing is spent.
func New(perSecond int) *Budget { return &Budget{perSecond: perSecond} }

// Spare is the number of frames that may be sent now.
func (b *Budget) Spare(now time.Time) int {
	for len(b.sentAt) > 0 && now.Sub(b.sentAt[0]) > time.Second {
		b.sentAt = b.sentAt[1:]
	}
	return b.perSecond - len(b.sentAt)
}

// SpareAt is when Spare will next exceed a number, if nothing is sent meanwhile. It is zero if it does now. The number
// must be below the whole budget.
func (b *Budget) SpareAt(now time.Time, frames int) time.Time {
	if missing := frames - b.Spare(now); missing >= 0 {
		return b.sentAt[missing].Add(time.Second + time.Millisecond)
	}
	return time.Time{}
}

// Spend takes one frame, and reports whether there was one.
func (b *Budget) Spend(now time.Time) bool {
	if b.Spare(now) <= 0 {
		return false
	}
	b.sentAt = append(b.sentAt, now)
	return true
}

// Charge counts a frame that has been sent whatever the budget, such as an answer. Only the latest frames bear on what
// is spare, so a flood uses up no memory.
func (b *Budget) Charge(now time.Time) {
	if b.Spare(now) <= 0 && len(b.sentAt) > 0 {
		b.sentAt = b.sentAt[1:]
	}
	b.sentAt = append(b.sentAt, now)
}
