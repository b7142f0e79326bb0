package gobgp

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/osrg/gobgp/v3/pkg/log"
	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// journal is the logger that GoBGP is given. Its API says that a session is down but never why, so the cause is read
// from its log lines. No field of theirs is passed on, so neither is any configuration that one might hold.
type journal struct {
	log     atomic.Pointer[slog.Logger]
	changed chan struct{}

	mu sync.Mutex
	// clues gathers what is logged about the present connection, which becomes ended when the connection does.
	clues ending
	ended *ending
}

func newJournal(logger *slog.Logger) *journal {
	j := &journal{changed: make(chan struct{}, 1)}
	j.log.Store(logger)
	return j
}

func (j *journal) take() *ending {
	j.mu.Lock()
	defer j.mu.Unlock()
	ended := j.ended
	j.ended = nil
	return ended
}

func (j *journal) forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.clues, j.ended = ending{}, nil
}

// Debug is called for every message sent or received, with GoBGP's locks held.
func (j *journal) Debug(msg string, fields log.Fields) {
	switch msg {
	case "failed to connect":
		err, _ := fields["Error"].(error)
		j.finish(func(e *ending) bool { e.dialErr = err; return true })
	case "state changed":
		j.finish(func(e *ending) bool {
			if fields["new"] != wire.BGP_FSM_IDLE.String() {
				return false
			}
			e.established = fields["old"] == wire.BGP_FSM_ESTABLISHED.String()
			e.reason = fmt.Sprint(fields["reason"])
			// Idle also follows Idle or Active when a timer of graceful restart ends, with no connection to explain.
			return fields["old"] != wire.BGP_FSM_IDLE.String() && fields["old"] != wire.BGP_FSM_ACTIVE.String()
		})
	}
}

// finish wakes the session's owner, and ends the connection's record if complete says so.
func (j *journal) finish(complete func(*ending) bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if end := j.clues; complete(&end) {
		j.clues, j.ended = ending{}, &end
	}
	select {
	case j.changed <- struct{}{}:
	default:
	}
}

func (j *journal) Warn(msg string, fields log.Fields) {
	j.Info(msg, fields)
	j.mu.Lock()
	defer j.mu.Unlock()
	code, _ := fields["Code"].(uint8)
	subcode, _ := fields["Subcode"].(uint8)
	switch msg {
	case "received notification":
		text, _ := fields["Communicated-Reason"].(string)
		j.clues.received = &notification{code, subcode, text}
	case "sent notification":
		j.clues.sent = &notification{code: code, subcode: subcode}
		if e, ok := fields["Data"].(*wire.MessageError); ok {
			j.clues.sent = &notification{e.TypeCode, e.SubTypeCode, e.Message}
		}
	case "hold timer expired":
		j.clues.sent = &notification{code: wire.BGP_ERROR_HOLD_TIMER_EXPIRED}
	}
}

func (j *journal) Info(msg string, _ log.Fields)  { j.log.Load().Debug("GoBGP: " + msg) }
func (j *journal) Error(msg string, _ log.Fields) { j.log.Load().Error("GoBGP: " + msg) }

// Panic and Fatal must not return: GoBGP calls them where it cannot go on.
func (j *journal) Panic(msg string, _ log.Fields) { panic("GoBGP: " + msg) }
func (j *journal) Fatal(msg string, _ log.Fields) { panic("GoBGP: " + msg) }

// GetLevel is always debug, since below that GoBGP does not mention a failed dial.
func (j *journal) GetLevel() log.LogLevel { return log.DebugLevel }
func (j *journal) SetLevel(log.LogLevel)  {}
