package bfd

import (
	"math"
	"math/rand/v2"
	"time"
)

const (
	// slowInterval is the fastest that a session may send while it is not up (RFC 5880, section 6.8.3).
	slowInterval = time.Second
	// parkedInterval is how often a parked session asks the router to send, so that the next process soon hears it.
	parkedInterval = 300 * time.Millisecond
)

// Profile is how a session behaves. It may change while the session is up.
type Profile struct {
	TransmitInterval time.Duration
	ReceiveInterval  time.Duration
	DetectMultiplier uint8
	// Passive sessions send nothing until they have heard the router.
	Passive bool
	// MinimumTTL is the least TTL with which a packet of a multihop session may arrive.
	MinimumTTL uint8
	// Dormant sessions send nothing, and ignore all packets but one that says Up. That shows a session that the
	// previous process parked, which they take over. Only a new session can be dormant.
	Dormant bool
}

// timers are the two intervals that a poll sequence negotiates.
type timers struct{ tx, rx time.Duration }

// machine is the state machine of RFC 5880, section 6.8. It has no clock and no socket: the caller passes the time,
// calls step after every event and at each deadline, and sends what step returns.
type machine struct {
	profile       Profile
	discriminator uint32
	random        *rand.Rand

	dormant bool

	state State
	diag  diagnostic
	// failures counts the times that the session left Up for any cause but the router's own AdminDown.
	failures int

	// offered is what packets say. agreed lags behind it while a poll sequence runs.
	offered, agreed timers

	// remote is the router's last packet. Its discriminator is 0 once the router has been silent for too long.
	remote  packet
	heardAt time.Time

	sentAt time.Time
	// jitter is the share of the interval that is to pass after sentAt.
	jitter    float64
	urgent    bool
	owesFinal bool
}

func newMachine(profile Profile, discriminator uint32, random *rand.Rand) *machine {
	m := &machine{profile: profile, discriminator: discriminator, random: random, dormant: profile.Dormant}
	m.remote = packet{state: Down, requiredRx: time.Microsecond}
	m.enter(Down, diagNone)
	return m
}

// setProfile takes effect, on a session that is up, through a poll sequence that the router's next packet starts.
func (m *machine) setProfile(profile Profile) {
	m.profile, m.dormant = profile, m.dormant && profile.Dormant
	if m.state != Up {
		m.slowDown()
	}
}

// shutDown enters AdminDown, which tells the router that the end of our packets is no failure.
func (m *machine) shutDown() { m.enter(AdminDown, diagAdminDown) }

// park raises the router's detection time to the length of an absence. It returns false unless the session is up.
func (m *machine) park(absence time.Duration) bool {
	if m.state != Up {
		return false
	}
	m.profile.TransmitInterval, m.profile.ReceiveInterval = slowInterval, parkedInterval
	m.profile.DetectMultiplier = uint8(min(absence/slowInterval, math.MaxUint8))
	m.offered, m.urgent = timers{tx: slowInterval, rx: parkedInterval}, true
	return true
}

func (m *machine) enter(state State, diag diagnostic) {
	m.state, m.diag, m.urgent = state, diag, true
	if state != Up {
		m.slowDown()
	}
}

func (m *machine) slowDown() {
	m.offered = timers{tx: max(m.profile.TransmitInterval, slowInterval), rx: m.profile.ReceiveInterval}
	m.agreed = m.offered
}

func (m *machine) polling() bool { return m.offered != m.agreed }

func (m *machine) receive(p packet, now time.Time) {
	if m.dormant && p.state == Up && m.state == Down {
		// Starting from Down, as the RFC has it, would take the router's side down too.
		m.dormant, m.discriminator = false, p.yours
		m.enter(Up, diagNone)
	}
	if m.dormant || p.yours != 0 && p.yours != m.discriminator {
		return
	}
	m.remote, m.heardAt = p, now
	if p.final {
		m.agreed = m.offered
	}
	if m.state == AdminDown {
		return
	}
	m.follow(p.state)
	m.owesFinal = m.owesFinal || p.poll
	// A packet without Final must separate two poll sequences, or a late answer to the first could end the second.
	if m.state == Up && !m.polling() && !p.final {
		m.offered = timers{tx: m.profile.TransmitInterval, rx: m.profile.ReceiveInterval}
	}
}

func (m *machine) follow(remote State) {
	switch {
	case remote == AdminDown && m.state != Down:
		m.enter(Down, diagNeighborDown)
	case remote == Down && m.state == Down:
		m.enter(Init, m.diag)
	case remote == Down && m.state == Up:
		m.failures++
		m.enter(Down, diagNeighborDown)
	case remote == Init && m.state != Up, remote == Up && m.state == Init:
		m.enter(Up, diagNone)
	}
}

// step applies the passing of time, and returns a packet if one is due. Call it until it returns none.
func (m *machine) step(now time.Time) (packet, bool) {
	if at, watching := m.expiry(); watching && !now.Before(at) {
		m.expire()
	}
	if m.owesFinal {
		m.owesFinal = false
		p := m.packet()
		p.poll, p.final = false, true
		return p, true
	}
	if at, sending := m.nextSend(); !sending || now.Before(at) {
		return packet{}, false
	}
	m.sentAt, m.urgent = now, false
	// RFC 5880, section 6.8.7, asks for 75 to 100%, and at most 90% if the multiplier is 1. Keeping to the narrower
	// range throughout leaves room for a timer that fires late.
	m.jitter = 0.75 + 0.15*m.random.Float64()
	return m.packet(), true
}

// expire forgets the router's discriminator only at the second call, once a Down has gone out with it: while FRR is
// up it ignores a packet that has none, and would not learn of a failure in one direction.
func (m *machine) expire() {
	if m.state == Up {
		m.failures++
	}
	if m.state == Up || m.state == Init {
		m.enter(Down, diagExpired)
	} else {
		m.remote.mine = 0
	}
}

// deadline says when step next has something to do, if no packet arrives first.
func (m *machine) deadline() (time.Time, bool) {
	send, sending := m.nextSend()
	expiry, watching := m.expiry()
	if !sending || watching && expiry.Before(send) {
		return expiry, watching
	}
	return send, true
}

// expiry keeps to the longer receive interval during a poll sequence: the router may not yet have sped up.
func (m *machine) expiry() (time.Time, bool) {
	interval := max(m.offered.rx, m.agreed.rx, m.remote.desiredTx)
	return m.heardAt.Add(time.Duration(m.remote.multiplier) * interval), m.remote.mine != 0
}

// nextSend keeps to the shorter transmit interval during a poll sequence: the router may not yet wait any longer.
func (m *machine) nextSend() (time.Time, bool) {
	demanded := m.remote.demand && m.state == Up && m.remote.state == Up
	switch {
	case m.dormant, m.profile.Passive && m.remote.mine == 0:
		return time.Time{}, false
	case m.urgent:
		return m.sentAt, true
	case m.remote.requiredRx == 0 && m.remote.mine != 0, demanded && !m.polling():
		return time.Time{}, false
	}
	interval := min(m.offered.tx, m.agreed.tx)
	if m.remote.mine != 0 {
		interval = max(interval, m.remote.requiredRx)
	}
	return m.sentAt.Add(time.Duration(m.jitter * float64(interval))), true
}

func (m *machine) packet() packet {
	return packet{
		diag:       m.diag,
		state:      m.state,
		poll:       m.polling(),
		multiplier: m.profile.DetectMultiplier,
		mine:       m.discriminator,
		yours:      m.remote.mine,
		desiredTx:  m.offered.tx,
		requiredRx: m.offered.rx,
	}
}
