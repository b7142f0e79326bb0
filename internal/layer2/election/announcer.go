package election

import (
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// takeoverGaps are the times between the announcements that follow a claim. The first is short, because a client that
// misses the claim is cut off until the next. The second keeps a failover below the limit of ARP inspection.
var takeoverGaps = []time.Duration{
	100 * time.Millisecond, 900 * time.Millisecond, time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second,
}

// quickRepeats is the number of a takeover's repeats that fall within its first second.
const quickRepeats = 2

// newAddressGaps are for an address that has just been given out. No client waits for it, and every host on the LAN
// pays for each broadcast, so it gets one repeat, for a cache that remembers an earlier holder.
var newAddressGaps = []time.Duration{time.Second}

const (
	// An announcement that another node's frame provokes waits this long, so that a node about to yield has done so.
	provokedDelay = 200 * time.Millisecond
	// Nor does it follow the last within this time, so that two owners cannot make a storm.
	provokedInterval = 500 * time.Millisecond
)

// announcer sends an owner's gratuitous ARP or unsolicited advertisements: a quick run, and then those of
// steady.go.
type announcer struct {
	// gaps are those of the run. They are nil while it is stopped.
	gaps []time.Duration
	// sent counts the announcements since the run began, and sentAt is the time of the last.
	sent   int
	sentAt time.Time
	// due is when to send the next. It is zero while one is queued.
	due    time.Time
	queued bool
	// steadyTurn is true if the one that is queued is the steady announcement.
	steadyTurn bool
}

// steady reports whether the run is over.
func (n *announcer) steady() bool { return n.gaps != nil && n.sent > len(n.gaps) }

func (n *announcer) start(now time.Time, gaps []time.Duration) {
	*n = announcer{gaps: gaps, due: now, sentAt: n.sentAt}
}

func (n *announcer) stop() { *n = announcer{sentAt: n.sentAt} }

// hasten brings the next announcement forward.
func (n *announcer) hasten(now time.Time) {
	if n.gaps != nil && !n.queued {
		n.due = earliest(n.due, latest(now.Add(provokedDelay), n.sentAt.Add(provokedInterval)))
	}
}

// repeatRun goes through the repeats of a takeover again.
func (n *announcer) repeatRun(now time.Time) {
	if n.sent > 0 && !n.queued {
		n.gaps, n.sent = takeoverGaps, 1
		n.hasten(now)
	}
}

func (a *address) queueAnnouncement() {
	n, p := &a.announcer, &a.link.pacer
	n.due, n.queued = time.Time{}, true
	if n.sent == 0 {
		p.claims = append(p.claims, a)
	} else {
		p.repeats = append(p.repeats, a)
	}
}

// sendAnnouncement is called when the pacer has room for an announcement that the address queued.
func (a *address) sendAnnouncement() {
	n, l, now := &a.announcer, a.link, a.m.now
	if !n.queued {
		return
	}
	f := frame.Frame{Kind: frame.Announcement, Address: a.ip, MAC: l.MAC}
	l.send(f)
	a.announceFurther(f)
	// A few hosts heed only a reply. They get none while other addresses are still cut off, and none with the quickest
	// repeats, which would make a failover's frames too many for a switch that inspects ARP.
	if a.ip.Is4() && ((n.sent == 0 && !l.pacer.behind(now)) || (n.sent >= quickRepeats+1 && n.sent < len(n.gaps))) {
		f.AsReply = true
		l.send(f)
		a.announceFurther(f)
	}
	if n.steadyTurn && l.hasRoom() {
		// A host that has since been given the address by hand speaks up only when asked.
		l.send(l.DuplicateProbe(a.ip, view.MAC{}))
	}
	n.queued, n.steadyTurn, n.sentAt = false, false, now
	if n.sent < len(n.gaps) {
		n.due = now.Add(n.gaps[n.sent])
	} else {
		l.addSteady(a)
	}
	n.sent++
}
