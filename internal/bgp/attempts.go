package bgp

import (
	"cmp"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/session"
)

const (
	// The gap between attempts starts at firstGap, since a router that has just closed a session is soon ready for the
	// next, and doubles up to connectTime.
	firstGap           = 50 * time.Millisecond
	defaultConnectTime = time.Second
	// rejectedGap spares the log of a router that keeps giving the same reason, or ends each session as it begins.
	rejectedGap = 5 * time.Second
	// takeOverTime is how long attempts fail before rejectedGap applies. The router may still hold this node's session
	// with the program that is being replaced, and has no route from when that ends.
	takeOverTime = time.Minute
	// steadyTime is how long a session must have lasted for the next to be dialled at once.
	steadyTime = 10 * time.Second
)

// attempts is what the attempts to connect have shown, since a peer's settings last changed: when to make the next,
// what to offer in it, and why there is no session.
type attempts struct {
	// begunAt is when the last began, and firstAt when the first did since the last steady session.
	firstAt, begunAt, nextAt time.Time
	gap                      time.Duration
	establishedAt            time.Time

	// fallbackHoldTime, unless 0, and form stand in for what the router has refused.
	fallbackHoldTime time.Duration
	form             session.OpenForm

	// reason is from the last NOTIFICATION, and symptom from the last failure without one. A router that has given
	// its reason often just closes the next connections, which must not hide that reason.
	reason, symptom string
}

// begin notes an attempt, and returns what to offer in it.
func (a *attempts) begin(c session.Config) session.Config {
	a.begunAt = time.Now()
	a.firstAt = cmp.Or(a.firstAt, a.begunAt)
	if a.fallbackHoldTime > 0 {
		c.HoldTime, c.KeepaliveTime = a.fallbackHoldTime, a.fallbackHoldTime/3
	}
	c.Form = a.form
	return c
}

func (a *attempts) succeeded() { a.establishedAt, a.reason, a.symptom = time.Now(), "", "" }

// sessionEnded forgets the attempts that led to a steady session.
func (a *attempts) sessionEnded() {
	if time.Since(a.establishedAt) >= steadyTime {
		a.firstAt, a.begunAt, a.gap = time.Time{}, time.Time{}, 0
	}
}

// schedule plans the attempt that follows a failure.
func (a *attempts) schedule(failure session.Failure, p params, connectTime time.Duration) {
	if failure.Cause == session.HoldTimeRefused {
		a.fallbackHoldTime = p.fallbackHold
	}
	a.form = cmp.Or(failure.TryForm, a.form)
	a.gap = min(max(2*a.gap, firstGap), cmp.Or(connectTime, defaultConnectTime))
	repeated := failure.WasEstablished || failure.Message == a.reason
	if repeated && !a.firstAt.IsZero() && time.Since(a.firstAt) >= takeOverTime {
		a.gap = max(a.gap, rejectedGap)
	}
	a.nextAt = a.begunAt.Add(a.gap)
}

// note records a failure, and reports whether it is news.
func (a *attempts) note(failure session.Failure) bool {
	before := a.lastError()
	switch {
	case failure.Cause == session.Disconnected && failure.WasEstablished:
		// The peer's report has this as the cause of the last drop.
	case failure.Cause == session.Disconnected || failure.Cause == session.Unanswered:
		a.symptom = failure.Message
	case failure.Message != a.reason:
		a.reason, a.symptom = failure.Message, ""
	}
	return a.lastError() != before
}

func (a *attempts) lastError() string {
	if a.reason != "" && a.symptom != "" {
		return a.reason + ". Since then, " + a.symptom
	}
	return a.reason + a.symptom
}
