package gobgp

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"
)

// ceaseBFDDown is from RFC 9384, which GoBGP v3 does not know.
const ceaseBFDDown = 10

// BFDFailureFix is the advice for a session that ended because BFD went down, whichever end noticed.
const BFDFailureFix = "check the link, and that neither end is too busy for the BFD intervals"

// Failure says why a connection could not be made, or ended.
type Failure struct {
	// Message says what happened, and what to check.
	Message string
	// Unanswered is true if the router was not reached at all, which the caller may be better placed to explain.
	Unanswered bool
	// WasEstablished is true if the connection had carried routes.
	WasEstablished bool
}

// connectionLog is what GoBGP logged about one connection, or one attempt at it.
type connectionLog struct {
	dialErr        error
	sent, received *notification
	// reason is GoBGP's name for the event that sent it back to Idle.
	reason      string
	established bool
	// noKeepalives is true if the hold time was negotiated as 0.
	noKeepalives bool
}

type notification struct {
	code, subcode uint8
	text          string
}

func (n *notification) is(code, subcode uint8) bool {
	return n != nil && n.code == code && n.subcode == subcode
}

func (n *notification) String() string {
	name := wire.NewNotificationErrorCode(n.code, n.subcode).String()
	if n.text == "" {
		return name
	}
	// The text is quoted because it may come from the router.
	return fmt.Sprintf("%s, %q", name, n.text)
}

func (c *connectionLog) explain(us Identity, peer Peer) *Failure {
	if c.dialErr != nil {
		return explainDial(c.dialErr, peer)
	}
	return &Failure{Message: c.describe(us, peer), WasEstablished: c.established}
}

func (c *connectionLog) describe(us Identity, peer Peer) string {
	switch {
	case c.sent.is(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_PEER_AS):
		return wrongASN(c.sent.text, us, peer)
	case c.sent.is(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_BGP_IDENTIFIER):
		return fmt.Sprintf("the router's ID is 0.0.0.0 or the same as ours, %s; "+
			"routerID must name the node, not the router", us.RouterID)
	case c.sent != nil && c.sent.code == wire.BGP_ERROR_HOLD_TIMER_EXPIRED:
		return "the router was silent for the whole hold time; check that it is up and reachable"
	case c.sent != nil:
		return fmt.Sprintf("the router sent a message that is not acceptable: %s", c.sent)
	case c.received.is(wire.BGP_ERROR_CEASE, ceaseBFDDown):
		return "the router ended the session because BFD went down; " + BFDFailureFix
	case c.received != nil:
		return fmt.Sprintf("the router ended the session: %s", c.received)
	case c.established && c.noKeepalives:
		return "the router asks for a hold time of 0, which is not supported; give it one of 3 seconds or more"
	case c.established:
		return "the connection to the router was closed or lost"
	case c.reason == "invalid-msg":
		// GoBGP drops a NOTIFICATION unread unless the session is established, so its code is not known.
		return fmt.Sprintf("the router rejected the session, most often for a wrong ASN; "+
			"check that it expects AS %d from %s, and accepts router ID %s and the hold time",
			us.ASN, peer.Local, us.RouterID)
	}
	return fmt.Sprintf("the router accepted the connection and closed it; "+
		"check that it has %s as a neighbor with AS %d, and no other session with that address", peer.Local, us.ASN)
}

func wrongASN(mismatch string, us Identity, peer Peer) string {
	var expected, actual uint32
	_, err := fmt.Sscanf(mismatch, "as number mismatch expected %d, received %d", &expected, &actual)
	if err != nil {
		return fmt.Sprintf("wrong ASN: the router is not AS %d; check peerASN", peer.ASN)
	}
	if peer.ASN == us.ASN {
		return fmt.Sprintf("wrong ASN: the router is AS %d, and an internal peer must be AS %d; "+
			"set peerASN to %d, or change the router", actual, expected, actual)
	}
	return fmt.Sprintf("wrong ASN: the router is AS %d, but peerASN is %d; make them agree", actual, expected)
}

func notExternal(us Identity) *Failure {
	return &Failure{Message: fmt.Sprintf("wrong ASN: the router is AS %d as we are, but dynamicASN is external; "+
		"make that internal, or change either ASN", us.ASN)}
}

func explainDial(err error, peer Peer) *Failure {
	router := netip.AddrPortFrom(peer.Router, peer.Port)
	var netErr net.Error
	timedOut := errors.As(err, &netErr) && netErr.Timeout()
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return &Failure{Message: fmt.Sprintf("%s refused the connection; "+
			"check that BGP runs there, with %s as a neighbor", router, peer.Local)}
	case timedOut && peer.Password != "":
		return &Failure{Unanswered: true, Message: fmt.Sprintf("connecting to %s timed out; "+
			"perhaps the router has another password or none, or a firewall drops the packets", router)}
	case timedOut:
		return &Failure{Unanswered: true, Message: fmt.Sprintf("connecting to %s timed out; "+
			"perhaps the router expects a password, or a firewall drops the packets", router)}
	case errors.Is(err, syscall.EHOSTUNREACH), errors.Is(err, syscall.ENETUNREACH):
		return &Failure{Unanswered: true, Message: fmt.Sprintf("%s is unreachable from %s; "+
			"check peerAddress and the routes in between", peer.Router, peer.Local)}
	}
	return &Failure{Message: fmt.Sprintf("cannot connect to the router: %v", err)}
}
