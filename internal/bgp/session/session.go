// Package session speaks BGP over one connection to one router, and only announces. It looks no further into the
// router's UPDATEs than their length, so no route can crash it or take up memory. It is the only package that imports
// GoBGP, for its codec, and none of GoBGP's types leave it.
//
//	caller -> Update -> outbox -> writer's goroutine -> router
//	caller <- Status <- machine <- reader's goroutine <- router
//
// A Session is used once. Whether and when to start another is for the caller to decide.
package session

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"github.com/fairlead-lb/fairlead/internal/wake"
)

const (
	// closeTime is how long an ending session waits for the router to take its NOTIFICATION and close.
	closeTime = 300 * time.Millisecond
	// The reader rests after each batch of messages. A full table then takes a few seconds, and no flood takes a core.
	readBatch, readRest = 256, time.Millisecond
)

// Status is a session's state at one moment.
type Status struct {
	State State
	// Router is valid from OpenConfirm on.
	Router Capabilities
	// Routes is the number that the router has, or is about to be sent.
	Routes int
	// Failure is set once the state is Idle.
	Failure *Failure
}

// Session is one attempt to connect, and the connection that comes of it.
type Session struct {
	config   Config
	counters *Counters
	changed  func()
	// end ends the session. Its argument is a *Failure, and the first one counts.
	end  context.CancelCauseFunc
	done chan struct{}
	// work wakes the writer.
	work wake.Signal

	mu      sync.Mutex
	machine machine
	outbox  outbox
	// updated is true once the outbox has the whole table.
	updated bool
	failure *Failure
}

// Start dials at once. It calls changed, which must not block, whenever the state changes. The session lasts until it
// fails, or until Close or Drop.
func Start(c Config, dial Dialer, counters *Counters, changed func()) *Session {
	ctx, end := context.WithCancelCause(context.Background())
	s := &Session{
		config: c, counters: counters, changed: changed, end: end,
		done: make(chan struct{}), work: wake.New(),
		machine: machine{config: c, state: Active}, outbox: newOutbox(),
	}
	go s.run(ctx, dial)
	return s
}

// Status reports on the session.
func (s *Session) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure != nil {
		return Status{State: Idle, Failure: s.failure}
	}
	return Status{State: s.machine.state, Router: s.machine.router, Routes: len(s.outbox.routes)}
}

// Update announces and withdraws routes, of which it sends those that differ. It never waits for the router. The first
// call must have the whole table, even if that is empty: End-of-RIB follows, at which a router drops the routes that
// it has kept through a graceful restart and has not heard again.
func (s *Session) Update(routes []Route) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, route := range routes {
		s.outbox.set(route)
	}
	s.updated = true
	s.work.Send()
}

// Close ends the session with a NOTIFICATION, at which the router drops the routes even under graceful restart. It
// returns within closeTime.
func (s *Session) Close(why Cease) {
	s.end(refuse(notification{code: wire.BGP_ERROR_CEASE, subcode: uint8(why)}, "the session was closed"))
	<-s.done
}

// Drop is Close without the NOTIFICATION. Under graceful restart the router then keeps the routes for RestartTime.
func (s *Session) Drop() {
	s.end(&Failure{Message: "the session was dropped"})
	<-s.done
}

func (s *Session) run(ctx context.Context, dial Dialer) {
	defer close(s.done)
	conn, err := dial(ctx, s.config)
	if err != nil {
		s.end(explainDial(err, s.config))
		_ = s.fail(ctx) // There is no connection on which to send it.
		return
	}
	s.mu.Lock()
	s.machine.state = OpenSent
	s.mu.Unlock()
	s.changed()

	// Closing the connection frees whichever goroutine the router keeps waiting.
	context.AfterFunc(ctx, func() { time.AfterFunc(closeTime, func() { conn.Close() }) })
	var reading sync.WaitGroup
	reading.Go(func() {
		s.end(s.read(ctx, conn))
		// Closing with bytes unread would reset the connection, and the router might never see the NOTIFICATION.
		_, _ = io.Copy(io.Discard, conn)
	})
	w := writer{Session: s, conn: conn}
	w.run(ctx)
	w.finish(s.fail(ctx).reply)
	reading.Wait()
	conn.Close()
}

// fail publishes why the session has ended.
func (s *Session) fail(ended context.Context) *Failure {
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	errors.As(context.Cause(ended), &s.failure)
	s.failure.WasEstablished = s.machine.state == Established
	return s.failure
}

// read feeds the machine until the session ends.
func (s *Session) read(ctx context.Context, conn net.Conn) *Failure {
	messages, m := newReader(conn), s.snapshot()
	for n := 1; ctx.Err() == nil; n++ {
		var deadline time.Time
		if m.silenceTime() > 0 {
			deadline = time.Now().Add(m.silenceTime())
		}
		// This fails only on a closed connection, as the read then does.
		_ = conn.SetReadDeadline(deadline)
		msg, err := messages.next()
		if err != nil {
			return explainRead(err, m.state, s.config)
		}
		s.counters.Received.count(msg.kind)
		var failure *Failure
		if m, failure = s.receive(msg); failure != nil {
			return failure
		}
		if n%readBatch == 0 {
			time.Sleep(readRest)
		}
	}
	return nil
}

// receive gives the machine a message, and returns a copy of the machine as that leaves it.
func (s *Session) receive(msg message) (machine, *Failure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.machine
	failure := s.machine.receive(msg)
	if s.machine.state != before.state {
		s.changed()
	}
	if s.machine.state != before.state || s.machine.refresh != before.refresh {
		s.work.Send()
	}
	return s.machine, failure
}

func (s *Session) snapshot() machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machine
}
