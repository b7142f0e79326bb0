package dhcp

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/insomniacslk/dhcp/dhcpv4"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	// Retransmissions wait 4 s, then twice as long each time up to 64 s, give or take 1 s (RFC 2131, 4.1).
	firstWait, longestWait = 4 * time.Second, 64 * time.Second
	// A client waits at least 10 s after it declines (3.1). Servers set a declined address aside for up to a day, so a
	// host that answers for every address must not make it go through the whole range.
	firstDeclineWait, longestDeclineWait = 10 * time.Second, time.Hour
	// maxUnanswered is how many messages may go unanswered before that is reported. dnsmasq takes 3 s over
	// a new address.
	maxUnanswered = 2
	// maxRequests is how often an offer is asked for before the client starts again (3.1).
	maxRequests = 4
	// Three ARP probes within a second find any host that is on.
	probes, probeWait = 3, 400 * time.Millisecond
	// shortestLease keeps a misconfigured server from causing a stream of renewals.
	shortestLease = 10 * time.Second
)

// state is one of the states in figure 5 of RFC 2131.
type state uint8

const (
	selecting  state = iota // it sends DISCOVER until a server offers an address
	requesting              // it asks for an offer
	probing                 // it has been granted a new address, and asks by ARP whether another host uses it
	bound                   // it has a lease, and waits to renew it
	// renewing stands for RENEWING, REBINDING and REBOOTING, and sends the broadcast of the last (4.3.2). The answer to
	// the others goes to the leased address, which another node may have, or none.
	renewing
	// refused follows a NAK from the lease's server. An authoritative one that has lost its leases sends that too, so
	// the client keeps the address while it asks by DISCOVER whether the server would grant it afresh.
	refused
)

// Packet is a DHCP message or an ARP probe, to be broadcast on a link.
type Packet struct {
	Link    string
	Message *dhcpv4.DHCPv4
	Probe   netip.Addr
}

// client gets and keeps one lease.
type client struct {
	lease Lease
	mac   view.MAC
	place
	// assists is true if the lease's own node has a client too, which is then the one to say that no server answers.
	assists bool
	// mustProbe is false if addresses are taken although another host answers for them.
	mustProbe bool

	random *rand.Rand

	state state
	xid   dhcpv4.TransactionID
	// sent counts the messages of this state, the first of which went at began. The next goes at due.
	sent       int
	began, due time.Time
	// offer is the address under way while requesting or probing.
	offer v1alpha1.DHCPState
	// rebinding is true once the lease's server has been silent for so long that any other may renew it. offers counts
	// the offers since the last DISCOVER that was sent for that.
	rebinding bool
	offers    int
	// last is the address to ask for again. setbacks counts the refusals and declines since the last grant.
	last     netip.Addr
	setbacks int

	out []Packet
}

// newClient carries on from a lease's state. It has the server confirm an address at once, as after a reboot (3.2).
func newClient(lease Lease, now time.Time, random *rand.Rand) *client {
	c := &client{lease: lease, last: cmp.Or(lease.Address, lease.Former), random: random}
	c.mac, _ = view.ParseMAC(lease.MAC)
	c.start(now)
	return c
}

// start begins a new exchange at some time.
func (c *client) start(at time.Time) {
	c.xid = newXID(c.random)
	if c.lease.Address.IsValid() {
		c.enter(renewing, at)
	} else {
		c.enter(selecting, at)
	}
}

func (c *client) enter(next state, due time.Time) {
	c.state, c.sent, c.due, c.rebinding = next, 0, due, false
}

func (c *client) probeIsDue(now time.Time) bool {
	return c.state == probing && c.sent < probes && !now.Before(c.due)
}

// tick ends a lease that has run out, and sends what is due.
func (c *client) tick(now time.Time) {
	if c.lease.Address.IsValid() && !now.Before(c.lease.Expires) {
		c.end()
		c.start(now)
	}
	if now.Before(c.due) {
		return
	}
	if c.state == bound {
		c.start(now)
	}
	if c.sent == 0 {
		c.began = now
	}
	jitter := time.Duration(c.random.Int64N(int64(2*time.Second))) - time.Second
	c.due = now.Add(backoff(firstWait, longestWait, c.sent) + jitter)
	switch {
	case c.state == selecting:
		c.discover()
	case c.state == renewing:
		c.renew()
	case c.state == refused && c.sent < maxUnanswered:
		c.send(dhcpv4.MessageTypeDiscover, c.lease.Address, netip.Addr{})
	case c.state == refused:
		c.lose(c.lease.Server, now)
		return
	case c.state == requesting && c.sent < maxRequests:
		c.send(dhcpv4.MessageTypeRequest, c.offer.Address, c.offer.Server)
	case c.state == requesting:
		c.startOver(now, "DHCP server %s offers %s, but does not grant it", c.offer.Server, c.offer.Address)
		return
	case c.sent < probes:
		c.out, c.due = append(c.out, Packet{Link: c.link, Probe: c.offer.Address}), now.Add(probeWait)
	default:
		c.bind()
		return
	}
	c.sent++
}

func (c *client) discover() {
	// A refusal or a decline says more than a short silence after it.
	silent := c.sent >= maxUnanswered && !c.offer.Server.IsValid()
	if silent && (c.lease.Problem.Reason == "" || c.sent > 2*maxUnanswered) {
		c.reportSilence(config.NoDHCPOffer, "no DHCP server offers an address to %s on %s of node %q",
			c.mac, c.link, c.node)
	}
	c.offer = v1alpha1.DHCPState{}
	c.send(dhcpv4.MessageTypeDiscover, cmp.Or(c.lease.Pin, c.last), netip.Addr{})
}

func (c *client) renew() {
	c.send(dhcpv4.MessageTypeRequest, c.lease.Address, netip.Addr{})
	if c.sent == 0 {
		return
	}
	// A server that has lost its leases ignores that request (4.3.2), and grants one that names it. Asking it by
	// DISCOVER would not do: it pings the address, we answer, and it offers another.
	c.send(dhcpv4.MessageTypeRequest, c.lease.Address, c.lease.Server)
	if c.sent >= maxUnanswered || c.due.After(c.lease.Expires) {
		c.reportSilence(config.LeaseExpiring,
			"no DHCP server on %s of node %q renews the lease of %s, which ends at %s",
			c.link, c.node, c.lease.Address, c.lease.Expires.Format(time.RFC3339))
		// Another server may have taken its place.
		c.rebinding, c.offers = true, 0
		c.send(dhcpv4.MessageTypeDiscover, c.lease.Address, netip.Addr{})
	}
}

// reply is a server's message to this client.
type reply struct {
	*dhcpv4.DHCPv4
	addr, server netip.Addr
}

func (r reply) offers() bool { return r.MessageType() == dhcpv4.MessageTypeOffer && r.addr.IsValid() }

func (r reply) grants(addr netip.Addr) bool {
	return r.MessageType() == dhcpv4.MessageTypeAck && r.addr == addr
}

func (r reply) refuses(addr netip.Addr) bool {
	return r.MessageType() == dhcpv4.MessageTypeNak ||
		r.MessageType() == dhcpv4.MessageTypeAck && r.addr.IsValid() && r.addr != addr
}

// receive takes in a message, which may be for any client.
func (c *client) receive(m *dhcpv4.DHCPv4, now time.Time) {
	r := reply{m, unicast(m.YourIPAddr), unicast(m.ServerIdentifier())}
	if m.OpCode != dhcpv4.OpcodeBootReply || m.TransactionID != c.xid || !bytes.Equal(m.ClientHWAddr, c.mac[:]) ||
		!r.server.IsValid() || c.sent == 0 {
		return
	}
	switch {
	case c.state == selecting && r.offers():
		c.consider(r, now)
	case c.state == requesting && r.server == c.offer.Server && r.grants(c.offer.Address):
		c.granted(r, now)
	case c.state == requesting && r.server == c.offer.Server && r.refuses(c.offer.Address):
		c.lose(r.server, now)
	case c.state == renewing:
		c.receiveRenewal(r, now)
	case c.state == refused && r.server == c.lease.Server && r.offers():
		if r.addr == c.lease.Address {
			c.request(r, now)
		} else {
			c.lose(r.server, now)
		}
	}
}

// receiveRenewal lets only the lease's own server refuse it. Every server on the link hears the broadcast, and an
// authoritative one refuses whatever is not in its own range.
func (c *client) receiveRenewal(r reply, now time.Time) {
	switch own := r.server == c.lease.Server; {
	case r.grants(c.lease.Address) && (own || c.rebinding):
		c.granted(r, now)
	case r.refuses(c.lease.Address) && own:
		c.enter(refused, now)
	case r.offers() && !own && c.rebinding && c.offers < maxRequests:
		c.offers++
		c.send(dhcpv4.MessageTypeRequest, c.lease.Address, r.server)
	}
}

// consider takes the first offer that will do.
func (c *client) consider(r reply, now time.Time) {
	if !c.lease.Pin.IsValid() || r.addr == c.lease.Pin {
		c.request(r, now)
		return
	}
	c.offer.Server = r.server
	c.reportAnswer(config.LeaseRefused, "the Service asks for %s, and DHCP server %s offers another",
		c.lease.Pin, r.server)
}

func (c *client) request(offer reply, now time.Time) {
	c.offer = v1alpha1.DHCPState{Address: offer.addr, Server: offer.server}
	c.enter(requesting, now)
}

// lose gives up the address that a server has refused for good.
func (c *client) lose(server netip.Addr, now time.Time) {
	asked := cmp.Or(c.lease.Address, c.offer.Address)
	c.end()
	c.last, c.lease.Node = netip.Addr{}, c.node
	c.startOver(now, "DHCP server %s refuses %s", server, asked)
}

// granted counts a lease's time from the first request for it (4.4.1).
func (c *client) granted(r reply, now time.Time) {
	length := r.IPAddressLeaseTime(0)
	if length < shortestLease {
		return
	}
	renewal := r.IPAddressRenewalTime(0)
	if renewal <= 0 || renewal >= length {
		renewal = length / 2
	}
	began := c.began.UTC()
	c.offer = v1alpha1.DHCPState{
		Address: r.addr, Server: r.server, Granted: began, Renews: began.Add(max(renewal, shortestLease/2)),
		Expires: began.Add(length).Truncate(time.Second), Node: c.node, HardwareID: c.lease.HardwareID,
	}
	if c.mustProbe && !c.lease.Address.IsValid() {
		c.enter(probing, now)
	} else {
		c.bind()
	}
}

func (c *client) bind() {
	// The earlier grant may have been timed by another node's clock.
	if !c.offer.Granted.After(c.lease.Granted) {
		c.offer.Granted = c.lease.Granted.Add(time.Millisecond)
	}
	c.lease.DHCPState, c.last, c.setbacks = c.offer, c.offer.Address, 0
	c.offer = v1alpha1.DHCPState{}
	c.enter(bound, c.lease.Renews)
}

// decline gives back the address that is being probed, which something else uses.
func (c *client) decline(user string, now time.Time) {
	c.send(dhcpv4.MessageTypeDecline, c.offer.Address, c.offer.Server)
	c.reportAnswer(config.LeaseDeclined, "DHCP server %s gave %s, which was declined since %s uses it",
		c.offer.Server, c.offer.Address, user)
	c.start(now.Add(backoff(firstDeclineWait, longestDeclineWait, c.setbacks)))
	c.last = netip.Addr{}
	c.setbacks++
}

// startOver begins again: at once the first time, since that is how a server moves a client to its reservation.
func (c *client) startOver(now time.Time, format string, args ...any) {
	if c.setbacks > 0 {
		now = now.Add(backoff(firstWait, longestWait, c.setbacks-1))
		if !c.lease.Address.IsValid() {
			c.reportAnswer(config.LeaseRefused, format, args...)
		}
	}
	c.start(now)
	c.setbacks++
}

// end gives up the address, if there is one.
func (c *client) end() {
	if c.lease.Address.IsValid() {
		c.lease.Address, c.lease.Problem = netip.Addr{}, v1alpha1.Note{}
		c.lease.Revision++
	}
}

// release hands back whatever the server has granted.
func (c *client) release() {
	grant := c.lease.DHCPState
	if c.state == probing || c.state == requesting {
		grant = c.offer
	}
	if grant.Address.IsValid() {
		c.send(dhcpv4.MessageTypeRelease, grant.Address, grant.Server)
	}
}

// reportAnswer says what a server has answered. That makes this node the lease's own, since it can reach the server.
func (c *client) reportAnswer(cause reason.Reason, format string, args ...any) {
	c.lease.Node = c.node
	c.report(cause, format, args...)
}

func (c *client) reportSilence(cause reason.Reason, format string, args ...any) {
	if !c.assists {
		c.report(cause, format, args...)
	}
}

func (c *client) report(cause reason.Reason, format string, args ...any) {
	problem := v1alpha1.Note{Reason: string(cause), Message: fmt.Sprintf(format, args...)}
	if problem != c.lease.Problem {
		c.lease.Problem = problem
		c.lease.Revision++
	}
}

func (c *client) send(kind dhcpv4.MessageType, addr, server netip.Addr) {
	c.out = append(c.out, Packet{Link: c.link, Message: c.message(kind, addr, server)})
}

func backoff(first, longest time.Duration, times int) time.Duration {
	const enough = 16 // doublings, which cannot overflow
	return min(first<<min(times, enough), longest)
}
