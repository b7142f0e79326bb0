package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// EchoInterval is the pace of an outage meter, and so the least that it can read.
	EchoInterval = 5 * time.Millisecond
	// QuestionInterval is the same for a silence meter.
	QuestionInterval = 10 * time.Millisecond
	// A stream has recovered after this many replies, so that a stray one does not end an outage.
	recoveredAfter = 20
)

// Meter measures the gaps in a steady stream of replies from each of some addresses.
type Meter struct {
	// Stop ends the streams before the story's end does.
	Stop func()

	lab     *Lab
	streams []*stream
}

type stream struct {
	addr    netip.Addr
	mu      sync.Mutex
	replies int
	last    time.Time
	longest time.Duration
}

func (s *stream) heard() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	if s.replies++; s.replies > 1 {
		s.longest = max(s.longest, now.Sub(s.last))
	}
	s.last = now
}

func (s *stream) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replies
}

func (s *stream) takeLongest() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	longest := s.longest
	s.longest = 0
	return longest
}

// opener opens a stream's socket. Errors in sending do not matter: a stream counts replies.
type opener func(*stream) (send, closeSocket func())

func (l *Lab) meter(addresses []netip.Addr, interval time.Duration, open opener) *Meter {
	l.t.Helper()
	m := &Meter{lab: l}
	ctx, cancel := context.WithCancel(context.Background())
	var senders sync.WaitGroup
	m.Stop = l.untilStoryEnds(func() {
		cancel()
		senders.Wait()
	})
	for _, addr := range addresses {
		s := &stream{addr: addr}
		m.streams = append(m.streams, s)
		send, closeSocket := open(s)
		senders.Go(func() {
			defer closeSocket()
			for tick := time.Tick(interval); ctx.Err() == nil; <-tick {
				send()
			}
		})
	}
	m.Lap()
	return m
}

// MeterOutage sends a UDP echo through each of a Service's addresses every EchoInterval. It returns once they flow.
func (h *Host) MeterOutage(s *Service) *Meter {
	h.lab.t.Helper()
	h.Fetch(s) // a flow that began before kube-proxy's rules would stay in conntrack without them
	return h.lab.meter(s.Addresses(), EchoInterval, func(st *stream) (send, closeSocket func()) {
		conn, err := h.dial(context.Background(), "udp", netip.AddrPortFrom(st.addr, s.Port+1).String())
		h.lab.must(err)
		go func() {
			for buffer := make([]byte, 1); ; {
				if _, err := conn.Read(buffer); err == nil {
					st.heard()
				} else if errors.Is(err, net.ErrClosed) {
					return
				}
			}
		}()
		return func() { _, _ = conn.Write([]byte{'?'}) }, func() { conn.Close() }
	})
}

// MeterSilence asks for each of a Service's addresses every QuestionInterval. It returns once they are answered.
func (l *Lab) MeterSilence(s *Service) *Meter {
	l.t.Helper()
	return l.meter(s.Addresses(), QuestionInterval, func(st *stream) (send, closeSocket func()) {
		nic := l.lanOf(st.addr).observer
		t := nic.host.tap(nic.Interface, func(f Frame) {
			if f.Kind == Answer && f.Address == st.addr {
				st.heard()
			}
		})
		question := nic.QuestionFrame(st.addr, MAC{})
		return func() { _ = t.send(question) }, t.close
	})
}

// Lap waits until every stream flows, and returns the longest gap of each since the last Lap, IPv4 first.
func (m *Meter) Lap() []time.Duration {
	m.lab.t.Helper()
	wanted := make([]int, len(m.streams))
	for i, s := range m.streams {
		wanted[i] = s.count() + recoveredAfter
	}
	gaps := make([]time.Duration, len(m.streams))
	for i, s := range m.streams {
		m.lab.Wait("replies from "+s.addr.String(), func() error {
			if missing := wanted[i] - s.count(); missing > 0 {
				return fmt.Errorf("%d of %d have not come", missing, recoveredAfter)
			}
			return nil
		})
		gaps[i] = s.takeLongest()
	}
	return gaps
}

// FailoverLimit is an outage that no failover by the wire may reach. It is many times the usual one, so that a busy
// machine keeps to it, but shorter than the wait for a Lease or for a client to doubt its cache.
const FailoverLimit = 4 * time.Second

// MustRecoverWithin is Lap, and fails the story if a gap was longer than the limit.
func (m *Meter) MustRecoverWithin(limit time.Duration) {
	m.lab.t.Helper()
	for i, gap := range m.Lap() {
		if gap > limit {
			m.lab.t.Fatalf("%s was out for %v, and the limit is %v", m.streams[i].addr, gap, limit)
		}
	}
}
