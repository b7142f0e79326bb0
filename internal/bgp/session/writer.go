package session

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// refreshGap is the least time between two answers to a route refresh, which bounds the work that a router can ask for.
const refreshGap = time.Second

// writer sends all of a session's messages. It takes routes from the outbox only as fast as the router reads them.
type writer struct {
	*Session
	conn net.Conn

	// broken is true once a write has failed, after which nothing may follow.
	broken       bool
	sentEndOfRIB bool
	// refreshRest is nil unless a route refresh was answered within refreshGap.
	refreshRest <-chan time.Time
}

// run returns when the session has ended.
func (w *writer) run(ctx context.Context) {
	w.send(ourOpen(w.config))
	m := w.snapshot()
	for ; m.state == OpenSent; m = w.snapshot() {
		select {
		case <-w.work:
		case <-ctx.Done():
			return
		}
	}
	w.send(wire.NewBGPKeepAliveMessage())
	// An interval of 0 gives a channel that never delivers.
	keepalives := time.Tick(m.keepaliveTime())
	for ctx.Err() == nil {
		w.sendRoutes(ctx, m)
		select {
		case <-w.work:
		case <-w.refreshRest:
			w.refreshRest = nil
		case <-keepalives:
			w.send(wire.NewBGPKeepAliveMessage())
			// Counting from now keeps the next a second away even if this one was late (RFC 4271, section 4.4).
			keepalives = time.Tick(m.keepaliveTime())
		case <-ctx.Done():
		}
	}
}

// sendRoutes sends the outbox's news, on the terms that the machine agreed.
func (w *writer) sendRoutes(ctx context.Context, agreed machine) {
	news, ok := w.takeNews()
	if !ok {
		return
	}
	e := encoder{asn: w.config.ASN, internal: w.config.internal(), fourByteASNs: agreed.router.fourByteASNs}
	for update := range e.updates(news) {
		if ctx.Err() != nil {
			return
		}
		w.send(update)
	}
	if !w.sentEndOfRIB {
		w.sentEndOfRIB = true
		for _, family := range w.config.Families.And(agreed.router.Families).list() {
			w.send(wire.NewEndOfRib(family))
		}
	}
}

// takeNews returns false while no UPDATE may be sent.
func (w *writer) takeNews() ([]Route, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.machine.state != Established || !w.updated {
		return nil, false
	}
	if w.machine.refresh != (Families{}) && w.refreshRest == nil {
		w.outbox.resend(w.machine.refresh)
		w.machine.refresh, w.refreshRest = Families{}, time.After(refreshGap)
	}
	return w.outbox.take(), true
}

func (w *writer) send(msg *wire.BGPMessage) {
	if w.broken {
		return
	}
	encoded, err := msg.Serialize()
	if err != nil {
		w.end(refuse(notification{code: wire.BGP_ERROR_CEASE}, "a message could not be encoded: %v", err))
		return
	}
	m := w.snapshot()
	if err = w.conn.SetWriteDeadline(time.Now().Add(m.stallTime())); err == nil {
		_, err = w.conn.Write(encoded)
	}
	switch w.broken = err != nil; {
	case err == nil:
		w.counters.Sent.count(msg.Header.Type)
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, syscall.ETIMEDOUT):
		w.end(stalled())
	}
	// Any other error is left for the reader to meet, after the router's NOTIFICATION if there is one.
}

// finish sends the last NOTIFICATION, if there is one, and tells the router that nothing follows.
func (w *writer) finish(last *notification) {
	if last != nil {
		w.send(wire.NewBGPNotificationMessage(last.code, last.subcode, []byte(last.data)))
	}
	tcp, ok := w.conn.(*net.TCPConn)
	if ok && !w.broken && tcp.CloseWrite() == nil {
		return
	}
	if ok {
		// A reset frees at once what the kernel still holds for the router.
		_ = tcp.SetLinger(0)
	}
	w.conn.Close()
}
