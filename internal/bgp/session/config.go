package session

import (
	"net/netip"
	"sync/atomic"
	"time"

	wire "github.com/osrg/gobgp/v3/pkg/packet/bgp"

	"github.com/fairlead-lb/fairlead/internal/config"
)

// Config says how to reach a router, and what to offer it.
type Config struct {
	// Local and Router have no zone: a link-local pair needs a Device.
	Local, Router netip.Addr
	Port          uint16
	// Device, unless empty, is the interface or VRF to which the socket is bound.
	Device   string
	MultiHop bool
	Password config.Password

	ASN      uint32
	RouterID netip.Addr
	// PeerASN is the router's ASN, or 0 for any but our own.
	PeerASN  uint32
	Families Families
	// RestartTime, unless 0, offers graceful restart: it is how long the router is to keep the routes after Drop.
	RestartTime time.Duration
	Form        OpenForm

	// HoldTime is offered to the router. If either end offers 0, there are no keepalives.
	HoldTime      time.Duration
	KeepaliveTime time.Duration
	// LeastSilence is how long the router may be silent even if the hold time that is agreed is shorter.
	LeastSilence time.Duration
}

// OpenForm is a way to write our OPEN.
type OpenForm uint8

// The forms other than the usual one are for routers that have refused that.
const (
	UsualOpen OpenForm = iota
	// PlainOpen has no capabilities (RFC 5492, section 5). Only IPv4 is then carried.
	PlainOpen
	// ExtendedOpen has the long lengths of RFC 9072. FRR 8.4 can read no other form while it is set to send that one.
	ExtendedOpen
)

func (c Config) internal() bool { return c.PeerASN == c.ASN }

// Families is a set of address families.
type Families struct{ IPv4, IPv6 bool }

// And returns the families that are in both sets.
func (f Families) And(g Families) Families { return Families{f.IPv4 && g.IPv4, f.IPv6 && g.IPv6} }

// Has reports whether the set has a prefix's family.
func (f Families) Has(prefix netip.Prefix) bool { return f.with(familyOf(prefix)) == f }

func (f Families) with(family wire.RouteFamily) Families {
	return Families{f.IPv4 || family == wire.RF_IPv4_UC, f.IPv6 || family == wire.RF_IPv6_UC}
}

func (f Families) list() (list []wire.RouteFamily) {
	if f.IPv4 {
		list = append(list, wire.RF_IPv4_UC)
	}
	if f.IPv6 {
		list = append(list, wire.RF_IPv6_UC)
	}
	return list
}

func familyOf(prefix netip.Prefix) wire.RouteFamily {
	if prefix.Addr().Is4() {
		return wire.RF_IPv4_UC
	}
	return wire.RF_IPv6_UC
}

// Counters count messages, over as many sessions as are given them. Any goroutine may read them.
type Counters struct{ Sent, Received Messages }

// Messages counts the messages that went one way.
type Messages struct{ Opens, Updates, Notifications, Keepalives, Refreshes, Total atomic.Uint64 }

func (m *Messages) count(kind uint8) {
	m.Total.Add(1)
	switch kind {
	case wire.BGP_MSG_OPEN:
		m.Opens.Add(1)
	case wire.BGP_MSG_UPDATE:
		m.Updates.Add(1)
	case wire.BGP_MSG_NOTIFICATION:
		m.Notifications.Add(1)
	case wire.BGP_MSG_KEEPALIVE:
		m.Keepalives.Add(1)
	case wire.BGP_MSG_ROUTE_REFRESH:
		m.Refreshes.Add(1)
	}
}
