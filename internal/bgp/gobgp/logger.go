package gobgp

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/osrg/gobgp/v3/pkg/log"
	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// logger is the log.Logger that GoBGP is given. GoBGP's API says that a session is down but never why, so logger reads
// the cause from the log lines. It passes on their messages but none of their fields, which might hold a password.
type logger struct {
	log     atomic.Pointer[slog.Logger]
	changed chan struct{}

	mu sync.Mutex
	// current gathers what is logged about the present connection. When that ends, its record moves to ended.
	current connectionLog
	ended   *connectionLog
}

func newLogger(to *slog.Logger) *logger {
	l := &logger{changed: make(chan struct{}, 1)}
	l.log.Store(to)
	return l
}

// takeEnded returns, once, the record of the last connection that ended.
func (l *logger) takeEnded() *connectionLog {
	l.mu.Lock()
	defer l.mu.Unlock()
	ended := l.ended
	l.ended = nil
	return ended
}

func (l *logger) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.ended = connectionLog{}, nil
}

// Debug is called for every message sent or received, with GoBGP's locks held.
func (l *logger) Debug(msg string, fields log.Fields) {
	switch msg {
	case "failed to connect":
		err, _ := fields["Error"].(error)
		l.update(func(c *connectionLog) bool { c.dialErr = err; return true })
	case "state changed":
		l.update(func(c *connectionLog) bool {
			if fields["new"] != wire.BGP_FSM_IDLE.String() {
				return false
			}
			c.established = fields["old"] == wire.BGP_FSM_ESTABLISHED.String()
			c.reason = fmt.Sprint(fields["reason"])
			// Idle also follows Idle or Active when a timer of graceful restart ends, with no connection to explain.
			return fields["old"] != wire.BGP_FSM_IDLE.String() && fields["old"] != wire.BGP_FSM_ACTIVE.String()
		})
	}
}

// update wakes the session's owner. It lets fill add to the connection's record, which it closes if fill returns true.
func (l *logger) update(fill func(*connectionLog) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record := l.current; fill(&record) {
		l.current, l.ended = connectionLog{}, &record
	}
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *logger) Warn(msg string, fields log.Fields) {
	l.Info(msg, fields)
	l.mu.Lock()
	defer l.mu.Unlock()
	code, _ := fields["Code"].(uint8)
	subcode, _ := fields["Subcode"].(uint8)
	switch msg {
	case "received notification":
		text, _ := fields["Communicated-Reason"].(string)
		l.current.received = &notification{code, subcode, text}
	case "sent notification":
		l.current.sent = &notification{code: code, subcode: subcode}
		if m, ok := fields["Data"].(*wire.MessageError); ok {
			l.current.sent = &notification{m.TypeCode, m.SubTypeCode, m.Message}
		}
	case "hold timer expired":
		l.current.sent = &notification{code: wire.BGP_ERROR_HOLD_TIMER_EXPIRED}
	}
}

func (l *logger) Info(msg string, _ log.Fields)  { l.log.Load().Debug("GoBGP: " + msg) }
func (l *logger) Error(msg string, _ log.Fields) { l.log.Load().Error("GoBGP: " + msg) }

// Panic and Fatal must not return: GoBGP calls them where it cannot go on.
func (l *logger) Panic(msg string, _ log.Fields) { panic("GoBGP: " + msg) }
func (l *logger) Fatal(msg string, _ log.Fields) { panic("GoBGP: " + msg) }

// GetLevel is always debug, since below that GoBGP does not mention a failed dial.
func (l *logger) GetLevel() log.LogLevel { return log.DebugLevel }
func (l *logger) SetLevel(log.LogLevel)  {}
