package bgp

import (
	"log/slog"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// bfdRetryDelay is the wait between attempts to start BFD, as while another program has its port.
const bfdRetryDelay = time.Second

// bfdSession is one running BFD session. The methods are those of bfd.Session.
type bfdSession interface {
	SetProfile(bfd.Profile)
	Status() bfd.Status
	Counts() bfd.Counts
	Park(absence time.Duration)
	Close()
}

// bfdOpener starts a BFD session, which wakes the peer's goroutine whenever its status changes.
type bfdOpener func(bfd.Path, bfd.Profile) (bfdSession, error)

// bfdRunner runs BFD beside one BGP session. BGP never waits for it: a router without BFD still gets its routes.
type bfdRunner struct {
	open bfdOpener
	log  *slog.Logger

	// profile is nil if the peer wants no BFD.
	profile *config.BFDProfile
	path    bfd.Path
	everDue bool

	// session is nil unless one is open. If one should be, openErr says why it is not.
	session  bfdSession
	openErr  error
	openedAt time.Time
	// applied is the profile that the session has, and status is its status as of the last call to failed.
	applied bfd.Profile
	status  bfd.Status
	// closedCounts adds up the counts of the sessions that have been closed.
	closedCounts bfd.Counts
}

// reconcile runs BFD along a path while it is due. Until it is first due the session is dormant: it sends nothing, and
// only takes over a session that was parked for a graceful restart.
func (b *bfdRunner) reconcile(path bfd.Path, profile *config.BFDProfile, due bool) {
	b.everDue = b.everDue || due
	if b.everDue && !due {
		path = bfd.Path{}
	}
	if path != b.path || profile == nil {
		b.close()
	}
	b.path, b.profile = path, profile
	if profile == nil || path == (bfd.Path{}) {
		return
	}
	switch wanted := bfdProfileOf(profile, !due); {
	case b.session == nil && time.Since(b.openedAt) >= bfdRetryDelay:
		b.start(wanted)
	case b.session != nil && wanted != b.applied:
		b.session.SetProfile(wanted)
		b.applied = wanted
	}
}

func (b *bfdRunner) start(profile bfd.Profile) {
	opened, err := b.open(b.path, profile)
	if err != nil && b.openErr == nil {
		b.log.Warn("BFD cannot start, so BGP runs without it", "why", err)
	}
	b.openErr, b.openedAt = err, time.Now()
	if err == nil {
		b.session, b.applied, b.status = opened, profile, opened.Status()
	}
}

func (b *bfdRunner) close() {
	if b.session != nil {
		b.session.Close()
		b.closedCounts = b.counts()
	}
	b.session, b.openErr, b.openedAt, b.status = nil, nil, time.Time{}, bfd.Status{}
}

func (b *bfdRunner) counts() bfd.Counts {
	if b.session == nil {
		return b.closedCounts
	}
	return b.closedCounts.Plus(b.session.Counts())
}

// park leaves the session up at the router for as long as a graceful restart may take, so that BFD does not end it.
// The next session is dormant again, and takes it over.
func (b *bfdRunner) park(restartTime time.Duration) {
	if b.session != nil {
		b.session.Park(restartTime)
		b.closedCounts, b.session = b.counts(), nil
	}
	b.close()
	b.everDue = false
}

// running reports whether BFD is sending.
func (b *bfdRunner) running() bool {
	return b.session != nil && (!b.applied.Dormant || b.status.State == bfd.Up)
}

// failed reads the session's status, and reports whether BFD has lost the router since the last call.
func (b *bfdRunner) failed() bool {
	if b.session == nil {
		return false
	}
	before := b.status
	b.status = b.session.Status()
	if (b.status.State == bfd.Up) != (before.State == bfd.Up) {
		b.log.Info("BFD changed state", "state", b.status.State.String())
	}
	return b.status.Failures > before.Failures
}

// whyDown is empty if BFD is up, or not wanted.
func (b *bfdRunner) whyDown() string {
	switch {
	case b.profile == nil:
		return ""
	case b.openErr != nil:
		return b.openErr.Error()
	case !b.running():
		return "BFD starts once the BGP session is established"
	}
	return b.status.Why
}

// describe returns the BFD state and message for the peer's report.
func (b *bfdRunner) describe() (state, message string) {
	switch message = b.whyDown(); {
	case b.profile == nil:
		return "", ""
	case b.openErr != nil:
		state = "Unavailable"
	case !b.running():
		state = bfd.Down.String()
	default:
		state = b.status.State.String()
	}
	if b.profile.EchoMode {
		message = joinSentences(message, "echoMode is not in use: control packets alone detect a failure")
	}
	return state, message
}

func bfdProfileOf(p *config.BFDProfile, dormant bool) bfd.Profile {
	return bfd.Profile{
		TransmitInterval: p.TransmitInterval,
		ReceiveInterval:  p.ReceiveInterval,
		DetectMultiplier: p.DetectMultiplier,
		Passive:          p.PassiveMode,
		MinimumTTL:       p.MinimumTTL,
		Dormant:          dormant,
	}
}
