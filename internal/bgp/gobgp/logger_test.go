package gobgp

import (
	"bytes"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/osrg/gobgp/v3/pkg/log"
	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

var (
	us     = Identity{ASN: 64601, RouterID: netip.MustParseAddr("10.77.0.11")}
	router = Peer{Local: us.RouterID, Router: netip.MustParseAddr("10.77.0.1"), Port: 179, ASN: 64600}
)

func dialFails(err error) func(*logger) {
	return func(l *logger) {
		l.Debug("failed to connect", log.Fields{"Error": &net.OpError{Op: "dial", Err: err}})
	}
}

// fallsIdle logs a warning, if there is one, and then the return to Idle.
func fallsIdle(from wire.FSMState, reason, warning string, fields log.Fields) func(*logger) {
	return func(l *logger) {
		l.Warn(warning, fields)
		l.Debug("state changed", log.Fields{"old": from.String(), "new": wire.BGP_FSM_IDLE.String(), "reason": reason})
	}
}

// The lab's tests show that GoBGP logs these lines; this one covers the causes that a sound router does not produce.
func TestFailuresAreExplained(t *testing.T) {
	const up, opening = wire.BGP_FSM_ESTABLISHED, wire.BGP_FSM_OPENCONFIRM
	tests := map[string]struct {
		happen func(*logger)
		want   Failure
	}{
		"refused":   {dialFails(syscall.ECONNREFUSED), Failure{Message: "10.77.0.1:179 refused"}},
		"timed out": {dialFails(os.ErrDeadlineExceeded), Failure{Message: "expects a password", Unanswered: true}},
		"unreachable": {
			dialFails(syscall.EHOSTUNREACH), Failure{Message: "unreachable from 10.77.0.11", Unanswered: true},
		},
		"no MD5": {
			dialFails(os.NewSyscallError("setsockopt", syscall.ENOPROTOOPT)),
			Failure{Message: "setsockopt: protocol not available"},
		},
		"rejected": {fallsIdle(opening, "invalid-msg", "", nil), Failure{Message: "expects AS 64601 from 10.77.0.11"}},
		"lost":     {fallsIdle(up, "read-failed", "", nil), Failure{Message: "closed or lost", WasEstablished: true}},
		"silent": {
			fallsIdle(up, "hold-timer-expired", "hold timer expired", nil),
			Failure{Message: "hold time", WasEstablished: true},
		},
		"malformed": {
			fallsIdle(up, "notification-sent", "sent notification", log.Fields{"Code": uint8(3), "Subcode": uint8(1)}),
			Failure{Message: "malformed attribute list", WasEstablished: true},
		},
		"shut down, with text that must stay text": {
			fallsIdle(up, "notification-received", "received notification",
				log.Fields{"Code": uint8(6), "Subcode": uint8(2), "Communicated-Reason": "back\n\x1b[2Jsoon"}),
			Failure{Message: `administrative shutdown), "back\n\x1b[2Jsoon"`, WasEstablished: true},
		},
	}
	for name, test := range tests {
		l := newLogger(slog.New(slog.DiscardHandler))
		test.happen(l)
		got := l.takeEnded().explain(us, router)
		if !strings.Contains(got.Message, test.want.Message) || got.Unanswered != test.want.Unanswered ||
			got.WasEstablished != test.want.WasEstablished {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
		if len(l.changed) == 0 || l.takeEnded() != nil {
			t.Errorf("%s: the failure must be signalled, and told once", name)
		}
	}
}

func TestGoBGPsFieldsAreNeverLogged(t *testing.T) {
	var out bytes.Buffer
	l := newLogger(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug})))
	for _, write := range []func(string, log.Fields){l.Debug, l.Info, l.Warn, l.Error} {
		write("update peer configuration", log.Fields{"Config": "auth-password: sesame"})
	}
	text := out.String()
	if !strings.Contains(text, "update peer configuration") || strings.Contains(text, "sesame") {
		t.Errorf("the log is:\n%s", text)
	}
}
