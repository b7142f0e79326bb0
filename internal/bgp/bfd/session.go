package bfd

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// A session's last packet is sent three times, since losing it would turn a planned stop into a failure.
	lastPacketCopies = 3
	lastPacketGap    = 10 * time.Millisecond
)

// Path names the two ends of a session.
type Path struct {
	// Local and Router have no zone: a link-local pair needs a Device.
	Local, Router netip.Addr
	// Device, unless empty, is the interface or VRF to which the sockets are bound.
	Device   string
	MultiHop bool
}

// port is where both ends listen.
func (p Path) port() uint16 {
	if p.MultiHop {
		return 4784
	}
	return 3784
}

// Status is a session's state at one moment.
type Status struct {
	State State
	// Failures counts the times that the session went from Up to Down, other than at the router's request.
	Failures int
	// Why says, unless the session is up, what is wrong and what to check.
	Why string
}

// Counts are what a session has done so far.
type Counts struct {
	Sent, Received, Refused uint64
	// Ups and Downs count the times that it entered and left the Up state.
	Ups, Downs uint64
}

// Plus adds two sessions' counts.
func (c Counts) Plus(d Counts) Counts {
	return Counts{c.Sent + d.Sent, c.Received + d.Received, c.Refused + d.Refused, c.Ups + d.Ups, c.Downs + d.Downs}
}

// Session is a running BFD session.
type Session struct {
	path    Path
	sender  *net.UDPConn
	release func()
	changed func()

	mu      sync.Mutex
	machine *machine
	timer   *time.Timer
	// refused says why the router's last packet was dropped, if it was.
	refused string
	closed  bool
	counts  Counts
}

func newSession(path Path, profile Profile, sender *net.UDPConn, changed func()) *Session {
	random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	s := &Session{path: path, sender: sender, changed: changed}
	s.machine = newMachine(profile, 1+random.Uint32N(math.MaxUint32), random)
	s.timer = time.AfterFunc(math.MaxInt64, func() { s.update(func() {}) })
	return s
}

// SetProfile changes the timers without taking the session down.
func (s *Session) SetProfile(profile Profile) {
	s.update(func() { s.machine.setProfile(profile) })
}

// Close ends the session with AdminDown, which says that this is no failure.
func (s *Session) Close() { s.end(s.machine.shutDown) }

// Park ends this process's part in the session, and leaves it up at the router for the length of an absence, for a
// dormant session in the next process to take over. AdminDown would be the plain way to announce a restart, but BIRD
// 2.0 and FRR 8.4 take it for a failure, and drop the routes that graceful restart should keep.
func (s *Session) Park(absence time.Duration) {
	s.end(func() {
		if !s.machine.park(absence) {
			s.machine.shutDown()
		}
	})
}

// end sends the packet that results from lastEvent, and releases the sockets.
func (s *Session) end(lastEvent func()) {
	for i := range lastPacketCopies {
		if i > 0 {
			time.Sleep(lastPacketGap)
		}
		s.update(lastEvent)
	}
	s.update(func() { s.closed = true })
	s.release()
	s.sender.Close()
}

// Status returns the session's present state.
func (s *Session) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Status{State: s.machine.state, Failures: s.machine.failures, Why: s.why()}
}

// Counts returns the session's counts, also after it has ended.
func (s *Session) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

func (s *Session) why() string {
	m := s.machine
	kind := "single-hop"
	if s.path.MultiHop {
		kind = "multihop"
	}
	switch {
	case m.state == Up:
		return ""
	case s.refused != "":
		return s.refused
	case m.remote.mine == 0 && m.profile.Passive:
		return fmt.Sprintf("waiting in passive mode for %s BFD from %s on UDP port %d; "+
			"check that the router is not passive too", kind, s.path.Router, s.path.port())
	case m.remote.mine == 0:
		return fmt.Sprintf("no BFD packets come from %s; "+
			"check that it runs %s BFD with %s, and that UDP port %d is open",
			s.path.Router, kind, s.path.Local, s.path.port())
	case m.remote.state == AdminDown:
		return "the router has shut its BFD session down"
	}
	return fmt.Sprintf("the router's BFD packets arrive, but it has not answered ours; "+
		"check that UDP port %d is open towards %s", s.path.port(), s.path.Router)
}

// deliver takes a datagram that came from the router's address.
func (s *Session) deliver(datagram []byte, ttl int) {
	p, err := parsePacket(datagram)
	s.update(func() {
		switch least := leastTTL(s.path, s.machine.profile); {
		case ttl < least && s.path.MultiHop:
			s.refused = fmt.Sprintf("the router's BFD packets arrive with TTL %d, "+
				"below the profile's minimumTtl of %d; lower that, or have the router send with TTL 255", ttl, least)
		case ttl < least:
			s.refused = fmt.Sprintf("the router's BFD packets arrive with TTL %d, "+
				"and single-hop BFD needs 255; if it is further away, set ebgpMultiHop", ttl)
		case errors.Is(err, errAuth):
			s.refused = "the router's BFD packets are authenticated, which is not supported; " +
				"turn that off on the router"
		case err != nil:
			s.refused = "the router's BFD packets are malformed: " + err.Error()
		default:
			s.refused = ""
			s.counts.Received++
			s.machine.receive(p, time.Now())
			return
		}
		s.counts.Refused++
	})
}

// leastTTL is 255 on a single hop, which proves that a packet has crossed no router (RFC 5881, section 5).
func leastTTL(path Path, profile Profile) int {
	if path.MultiHop {
		return int(profile.MinimumTTL)
	}
	return maxTTL
}

// writeLimit bounds the wait for room in the send buffer, which a stalled card never makes.
const writeLimit = 100 * time.Millisecond

// update runs an event against the machine, sends what is due and sets the timer.
func (s *Session) update(event func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.summary()
	if event(); s.closed {
		s.timer.Stop()
		return
	}
	now, router := time.Now(), netip.AddrPortFrom(s.path.Router, s.path.port())
	for p, due := s.machine.step(now); due; p, due = s.machine.step(now) {
		// A failed send is a lost packet, which is the very thing that the protocol detects.
		_ = s.sender.SetWriteDeadline(time.Now().Add(writeLimit))
		if _, err := s.sender.WriteToUDPAddrPort(p.marshal(), router); err == nil {
			s.counts.Sent++
		}
	}
	if at, pending := s.machine.deadline(); pending {
		s.timer.Reset(at.Sub(now))
	} else {
		s.timer.Stop()
	}
	switch was, is := before.state == Up, s.machine.state == Up; {
	case is && !was:
		s.counts.Ups++
	case was && !is:
		s.counts.Downs++
	}
	if s.summary() != before {
		s.changed()
	}
}

// summary is what Status rests on, in a form that is cheap to compare at every packet.
type summary struct {
	state, remote State
	heard         bool
	refused       string
}

func (s *Session) summary() summary {
	return summary{s.machine.state, s.machine.remote.state, s.machine.remote.mine != 0, s.refused}
}
