package liveness

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
)

// Switches that inspect ARP shut a port which exceeds a number of frames in any second. So each link has a budget of
// Options.Rate, from which both the probes and the election take. Echoes are no ARP, and are free.

// Spare is the number of ARP or NDP frames that the link may send now.
func (l *Link) Spare() int {
	for len(l.sentAt) > 0 && l.monitor.now.Sub(l.sentAt[0]) > time.Second {
		l.sentAt = l.sentAt[1:]
	}
	return l.monitor.options.Rate - len(l.sentAt)
}

// SpareAt is when Spare will next exceed a number, if nothing is sent meanwhile. It is zero if it does now.
func (l *Link) SpareAt(frames int) time.Time {
	if missing := frames - l.Spare(); missing >= 0 {
		return l.sentAt[missing].Add(time.Second + time.Millisecond)
	}
	return time.Time{}
}

// Spend takes one frame from the budget, and reports whether there was one.
func (l *Link) Spend() bool {
	if l.Spare() <= 0 {
		return false
	}
	l.sentAt = append(l.sentAt, l.monitor.now)
	return true
}

// send sends a probe if the budget allows. A probe whose silence would count must check Spare first.
func (l *Link) send(f frame.Frame) {
	if f.Kind == frame.Echo || l.Spend() {
		l.monitor.output.Probes = append(l.monitor.output.Probes, Probe{Link: l, Frame: f})
	}
}
