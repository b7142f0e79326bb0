// Package frame gives ARP and NDP one shape, so that nothing above it cares about the address family, and turns that
// shape into Ethernet frames and back. The codecs are mdlayher/arp and mdlayher/ndp; this package adds the checks
// that they leave out. It is pure.
package frame

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/mdlayher/ethernet"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// Kind says what a frame does.
type Kind uint8

// The kinds of frame.
const (
	Question     Kind = iota + 1 // an ARP request or a neighbour solicitation
	Answer                       // the reply to one
	Announcement                 // a gratuitous ARP or an unsolicited neighbour advertisement
	Echo                         // an ICMP echo request; the kernel frames it, so Address is the other end
	EchoReply                    // its reply, likewise
)

// Frame is one message on a link.
type Frame struct {
	Kind Kind
	// Src and Dst are the Ethernet addresses. Dst is zero for a frame to everyone whom it may concern.
	Src, Dst view.MAC
	// Address is what is asked about, answered for, or announced.
	Address netip.Addr
	// MAC is where Address is, in an answer or an announcement. In a question it is where the answer is to go.
	MAC view.MAC
	// Asker is the source of a question and the destination of an answer. It is the unspecified address in a
	// duplicate-address probe.
	Asker netip.Addr
	// AsReply gives an IPv4 announcement the form of an ARP reply, which is the only one that some hosts heed.
	AsReply bool
	// Interval, in an echo request, says that the sender got a reply to its last, and sends one this often. It is zero
	// in any other.
	Interval time.Duration
	// Relay, in an echo request, makes it a message about the node whose link has MAC.
	Relay Relay
}

// Relay is a step by which one node has another probe a third.
type Relay uint8

// The steps.
const (
	RelayRequest      Relay = iota + 1 // probe that node for me
	RelayConfirmation                  // it has answered
)

// Reply is the answer to a question, sent from src, saying that its address is at mac.
func (f Frame) Reply(src, mac view.MAC) Frame {
	if f.Address.Is6() && f.Asker.IsUnspecified() {
		// A host that is checking for duplicates has no address to be answered at (RFC 4861, 7.2.4).
		return Frame{Kind: Announcement, Src: src, Address: f.Address, MAC: mac}
	}
	return Frame{Kind: Answer, Src: src, Dst: f.MAC, Address: f.Address, MAC: mac, Asker: f.Asker}
}

// Encode returns the Ethernet frame of a question, an answer or an announcement.
func Encode(f Frame) ([]byte, error) {
	if f.Address.Is6() {
		return encodeNDP(f)
	}
	return encodeARP(f)
}

// Decode reads an Ethernet frame. It returns false for anything but well-formed ARP or NDP about a unicast address.
func Decode(raw []byte) (Frame, bool) {
	var e ethernet.Frame
	if e.UnmarshalBinary(raw) != nil || e.VLAN != nil {
		return Frame{}, false
	}
	var f Frame
	ok := false
	src, dst := view.MAC(e.Source), view.MAC(e.Destination)
	switch e.EtherType {
	case ethernet.EtherTypeARP:
		f, ok = decodeARP(e.Payload)
	case ethernet.EtherTypeIPv6:
		f, ok = decodeNDP(e.Payload, src)
	}
	if !ok || !unicast(src) || !unicast(f.MAC) || f.Address.IsUnspecified() || f.Address.IsMulticast() {
		return Frame{}, false
	}
	f.Src = src
	if unicast(dst) {
		f.Dst = dst
	}
	return f, true
}

func unicast(mac view.MAC) bool { return mac[0]&1 == 0 && mac != view.MAC{} }

// encodeEthernet addresses a payload to f.Dst, or to the group if that is zero.
func encodeEthernet(f Frame, group view.MAC, etherType ethernet.EtherType, payload []byte) ([]byte, error) {
	dst := cmp.Or(f.Dst, group)
	e := ethernet.Frame{Destination: dst[:], Source: f.Src[:], EtherType: etherType, Payload: payload}
	return e.MarshalBinary()
}
