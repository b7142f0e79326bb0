package bgp

import (
	"log/slog"
	"time"

	"github.com/fairlead-lb/fairlead/internal/bgp/bfd"
	"github.com/fairlead-lb/fairlead/internal/bgp/gobgp"
	"github.com/fairlead-lb/fairlead/internal/config"
)

// reopenDelay paces the attempts to start BFD while its port is taken.
const reopenDelay = time.Second

// watch runs BFD beside one BGP session. BGP never waits for it: a router without BFD still gets its routes.
type watch struct {
	ports *bfd.Ports
	wake  signal
	log   *slog.Logger

	// profile is nil if the peer wants no BFD.
	profile *config.BFDProfile
	path    bfd.Path
	everDue bool
	// session is nil unless BFD runs. If it should, err says why it does not.
	session *bfd.Session
	err     error
	triedAt time.Time
	given   bfd.Profile
	last    bfd.Status
	// earlier counts the sessions that have been closed.
	earlier bfd.Counts
}

// converge runs BFD along a path once it is due. Before it is first due, it listens for a session that an earlier
// process has parked.
func (w *watch) converge(path bfd.Path, profile *config.BFDProfile, due bool) {
	w.everDue = w.everDue || due
	if w.everDue && !due {
		path = bfd.Path{}
	}
	if path != w.path || profile == nil {
		w.close()
	}
	w.path, w.profile = path, profile
	if profile == nil || path == (bfd.Path{}) {
		return
	}
	switch wanted := timersOf(profile, !due); {
	case w.session == nil && time.Since(w.triedAt) >= reopenDelay:
		w.open(wanted)
	case w.session != nil && wanted != w.given:
		w.session.SetProfile(wanted)
		w.given = wanted
	}
}

func (w *watch) open(profile bfd.Profile) {
	session, err := w.ports.Open(w.path, profile, w.wake.raise)
	if err != nil && w.err == nil {
		w.log.Warn("BFD cannot start, so BGP runs without it", "why", err)
	}
	w.session, w.err, w.triedAt, w.given = session, err, time.Now(), profile
	if err == nil {
		w.last = session.Status()
	}
}

func (w *watch) close() {
	if w.session != nil {
		w.session.Close()
		w.earlier = w.counts()
	}
	w.session, w.err, w.triedAt, w.last = nil, nil, time.Time{}, bfd.Status{}
}

func (w *watch) counts() bfd.Counts {
	if w.session == nil {
		return w.earlier
	}
	return w.earlier.Plus(w.session.Counts())
}

// park keeps BFD from cutting a graceful restart short.
func (w *watch) park() {
	if w.session != nil {
		w.session.Park(gobgp.RestartTime)
	}
}

// running reports whether BFD is sending.
func (w *watch) running() bool {
	return w.session != nil && (!w.given.Dormant || w.last.State == bfd.Up)
}

// failed reports whether BFD has lost the router since the last call.
func (w *watch) failed() bool {
	if w.session == nil {
		return false
	}
	before := w.last
	w.last = w.session.Status()
	if (w.last.State == bfd.Up) != (before.State == bfd.Up) {
		w.log.Info("BFD changed state", "state", w.last.State.String())
	}
	return w.last.Failures > before.Failures
}

// describe returns the BFD state and message of the peer's report.
func (w *watch) describe() (state, message string) {
	switch {
	case w.profile == nil:
		return "", ""
	case w.err != nil:
		state, message = "Unavailable", w.err.Error()
	case !w.running():
		state, message = bfd.Down.String(), "BFD starts once the BGP session is established"
	default:
		state, message = w.last.State.String(), w.last.Why
	}
	if w.profile.EchoMode {
		message = sentences(message, "echoMode is not in use: control packets alone detect a failure")
	}
	return state, message
}

func timersOf(p *config.BFDProfile, dormant bool) bfd.Profile {
	return bfd.Profile{
		TransmitInterval: p.TransmitInterval,
		ReceiveInterval:  p.ReceiveInterval,
		DetectMultiplier: p.DetectMultiplier,
		Passive:          p.PassiveMode,
		MinimumTTL:       p.MinimumTTL,
		Dormant:          dormant,
	}
}
