package election

import (
	"slices"
	"time"
)

// On a busy node MetalLB can miss a whole query, and a claim would draw its connections to a node that resets them.

const (
	// metalLBWait is how long a starting speaker trusts MetalLB's past over silence. It covers the time between the
	// first and the last start of a DaemonSet's pods, and bounds the harm of a record that MetalLB left behind.
	metalLBWait = time.Minute
	// metalLBSilence is how long a MetalLB that has answered must be silent to have gone. It outlasts startupWait, so
	// that a speaker that has just started beside it claims first.
	metalLBSilence = 3 * time.Second
)

// metalLBAnswers is what queries have shown of a node without a Speaker.
type metalLBAnswers struct {
	answered bool
	// missedAt is the end of the first query that it has missed since, if any.
	missedAt time.Time
}

func (m *metalLBAnswers) noteQuery(answered bool, now time.Time) {
	if answered {
		*m = metalLBAnswers{answered: true}
	} else if m.answered {
		m.missedAt = earliest(m.missedAt, now)
	}
}

// leftToMetalLB reports whether MetalLB on another node is taken to have the address, though it has not answered. It
// has if it has only just fallen silent, or if it has a record and no speaker runs beside it to claim the address.
func (s ownerInfo) leftToMetalLB(in *situation) bool {
	if in.now.Sub(in.started) >= metalLBWait {
		return false
	}
	if s.owner == nil && s.metalLB.answered && in.now.Sub(s.metalLB.missedAt) < metalLBSilence {
		return true
	}
	return slices.ContainsFunc(in.plan.Records, func(r Record) bool {
		node := in.described[r.Node]
		return r.ByMetalLB && r.Node != in.node.Name && node != nil && !node.HasRunningSpeaker()
	})
}
