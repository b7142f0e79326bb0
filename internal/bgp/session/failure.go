package session

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// Cease tells the router why a session is closed on purpose.
type Cease uint8

// The subcodes of RFC 4486 and RFC 9384 that are sent.
const (
	Shutdown     Cease = wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN
	Deconfigured Cease = wire.BGP_ERROR_SUB_PEER_DECONFIGURED
	Reconfigured Cease = wire.BGP_ERROR_SUB_OTHER_CONFIGURATION_CHANGE
	BFDDown      Cease = 10
)

// BFDFailureFix is the advice for a session that ended because BFD went down, whichever end noticed.
const BFDFailureFix = "check the link, and that neither end is too busy for the BFD intervals"

// Cause sorts failures by what the caller can do about them.
type Cause uint8

// The causes of a Failure.
const (
	// Disconnected means that the connection was refused, closed or lost, with no reason given.
	Disconnected Cause = iota
	// Unanswered means that the router was not reached at all, which the node's own tables may explain.
	Unanswered
	// Notified means that one end told the other why, in a NOTIFICATION.
	Notified
	// HoldTimeRefused is the router's NOTIFICATION that our hold time is too short.
	HoldTimeRefused
)

// Failure says why a session ended.
type Failure struct {
	Cause Cause
	// Message says what happened, and what to check.
	Message string
	// WasEstablished is true if the session had got that far.
	WasEstablished bool
	// TryForm is the form of OPEN that the router may accept, if it has refused the usual one.
	TryForm OpenForm
	// reply, unless nil, is sent to the router before the connection is closed.
	reply *notification
}

func (f *Failure) Error() string { return f.Message }

type notification struct {
	code, subcode uint8
	data          string
}

// String gives the codes, their names, and the operator's message if there is one (RFC 9003).
func (n notification) String() string {
	names := wire.NewNotificationErrorCode(n.code, n.subcode).String()
	mayHaveMessage := n.code == wire.BGP_ERROR_CEASE &&
		(n.subcode == uint8(Shutdown) || n.subcode == wire.BGP_ERROR_SUB_ADMINISTRATIVE_RESET)
	if !mayHaveMessage || len(n.data) < 2 || n.data[0] == 0 {
		return names
	}
	// Quoting escapes control characters and bytes that are not UTF-8, so the text is safe in a log or a status.
	return fmt.Sprintf("%s, %q", names, n.data[1:min(1+int(n.data[0]), len(n.data))])
}

// refuse ends a session for something that the router did.
func refuse(reply notification, format string, args ...any) *Failure {
	return &Failure{Cause: Notified, Message: fmt.Sprintf(format, args...), reply: &reply}
}

// explain explains a NOTIFICATION from the router.
func (m *machine) explain(n notification) *Failure {
	c := m.config
	f := &Failure{Cause: Notified, Message: "the router ended the session: " + n.String()}
	if m.state != Established {
		f.Message = "the router rejected the session: " + n.String()
	}
	n.data = ""
	switch n {
	case notification{code: wire.BGP_ERROR_CEASE, subcode: uint8(BFDDown)}:
		f.Message = "the router ended the session because BFD went down; " + BFDFailureFix
	case openError(wire.BGP_ERROR_SUB_BAD_PEER_AS):
		f.Message += fmt.Sprintf("; check that it expects AS %d from %s", c.ASN, c.Local)
	case openError(wire.BGP_ERROR_SUB_BAD_BGP_IDENTIFIER):
		f.Message += fmt.Sprintf("; ours is %s, and routerID must name the node, not the router", c.RouterID)
	case openError(wire.BGP_ERROR_SUB_UNACCEPTABLE_HOLD_TIME):
		f.Cause = HoldTimeRefused
		f.Message += fmt.Sprintf("; it was offered %.0fs, so set a holdTime that it accepts", c.HoldTime.Seconds())
	case openError(wire.BGP_ERROR_SUB_UNSUPPORTED_OPTIONAL_PARAMETER):
		if c.Families.IPv4 {
			f.TryForm = PlainOpen
		}
	case openError(0):
		if m.routerExtended {
			f.TryForm = ExtendedOpen
		}
	}
	return f
}

// explainRead explains an error of reader.next.
func explainRead(err error, state State, c Config) *Failure {
	var failure *Failure
	switch {
	case errors.As(err, &failure):
		return failure
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(notification{code: wire.BGP_ERROR_HOLD_TIMER_EXPIRED},
			"the router was silent for the whole hold time; check that it is up and reachable")
	case errors.Is(err, syscall.ETIMEDOUT), errors.Is(err, syscall.EHOSTUNREACH):
		return stalled()
	case state == Established:
		return &Failure{Message: "the connection to the router was closed or lost"}
	}
	return &Failure{Message: fmt.Sprintf("the router accepted the connection and closed it; "+
		"check that it has %s as a neighbor with AS %d, and no other session with that address", c.Local, c.ASN)}
}

// stalled has no NOTIFICATION, which would only queue behind all that the router has not read.
func stalled() *Failure {
	return &Failure{Message: "the router took none of our messages for the whole hold time; " +
		"check that it is up, reachable and not overloaded"}
}

func explainDial(err error, c Config) *Failure {
	router := netip.AddrPortFrom(c.Router, c.Port)
	var netErr net.Error
	timedOut := errors.As(err, &netErr) && netErr.Timeout()
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Failure{Message: fmt.Sprintf("%s refused the connection; "+
			"check that BGP runs there, with %s as a neighbor", router, c.Local)}
	case timedOut && c.Password != "":
		return &Failure{Cause: Unanswered, Message: fmt.Sprintf("connecting to %s timed out; "+
			"perhaps the router has another password or none, or a firewall drops the packets", router)}
	case timedOut:
		return &Failure{Cause: Unanswered, Message: fmt.Sprintf("connecting to %s timed out; "+
			"perhaps the router expects a password, or a firewall drops the packets", router)}
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return &Failure{Cause: Unanswered, Message: fmt.Sprintf("%s is unreachable from %s; "+
			"check peerAddress and the routes in between", c.Router, c.Local)}
	case errors.Is(err, syscall.ECONNRESET):
		return explainRead(err, OpenSent, c)
	}
	return &Failure{Message: fmt.Sprintf("cannot connect to the router: %v", err)}
}
