package lab

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ndp"
	"golang.org/x/sys/unix"
)

// FrameKind says what a frame is for, in words that fit both families.
type FrameKind string

// The kinds of frame that a capture keeps.
const (
	Question     FrameKind = "question"     // an ARP request or a neighbour solicitation
	Answer       FrameKind = "answer"       // an ARP reply or a neighbour advertisement, to one asker
	Announcement FrameKind = "announcement" // gratuitous ARP, or a neighbour advertisement to all nodes
	Ping         FrameKind = "ping"         // an ICMP echo request
	Pong         FrameKind = "pong"         // an ICMP echo reply
	Complaint    FrameKind = "complaint"    // an ICMP error or redirect
)

// Frame is an ARP, NDP or ICMP frame. The lab reads and writes them without Fairlead's code, so that a mistake there
// cannot cancel itself out.
type Frame struct {
	Time     time.Time
	Kind     FrameKind
	From, To MAC
	Address  netip.Addr // that it is about, or for ICMP, that it is sent to
	At       MAC        // where an answer or an announcement says that Address is
}

func (f Frame) String() string {
	return fmt.Sprintf("%s from %s to %s: %s at %s", f.Kind, f.From, f.To, f.Address, f.At)
}

const (
	ethernetHeader, ipv4Header, ipv6Header = 14, 20, 40
	ndpHopLimit                            = 255
)

var broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func parseFrame(data []byte) (Frame, bool) {
	if len(data) < ethernetHeader {
		return Frame{}, false
	}
	f := Frame{Time: time.Now(), To: MAC(data), From: MAC(data[6:])}
	switch payload := data[ethernetHeader:]; binary.BigEndian.Uint16(data[12:]) {
	case unix.ETH_P_ARP:
		f.readARP(payload)
	case unix.ETH_P_IP:
		if len(payload) > ipv4Header && payload[9] == unix.IPPROTO_ICMP {
			f.Kind, f.Address = icmpKinds[payload[ipv4Header]], netip.AddrFrom4([4]byte(payload[16:]))
		}
	case unix.ETH_P_IPV6:
		if len(payload) > ipv6Header && payload[6] == unix.IPPROTO_ICMPV6 {
			f.Kind, f.Address = icmpv6Kinds[payload[ipv6Header]], netip.AddrFrom16([16]byte(payload[24:]))
			f.readNDP(payload[ipv6Header:])
		}
	}
	return f, f.Kind != ""
}

var (
	icmpKinds   = map[byte]FrameKind{0: Pong, 3: Complaint, 5: Complaint, 8: Ping, 11: Complaint}
	icmpv6Kinds = map[byte]FrameKind{1: Complaint, 3: Complaint, 128: Ping, 129: Pong, 137: Complaint}
)

func (f *Frame) readARP(payload []byte) {
	var p arp.Packet
	if p.UnmarshalBinary(payload) != nil || len(p.SenderHardwareAddr) != len(f.At) {
		return
	}
	switch {
	case p.SenderIP == p.TargetIP && f.To == broadcast:
		f.Kind, f.Address, f.At = Announcement, p.SenderIP, MAC(p.SenderHardwareAddr)
	case p.Operation == arp.OperationReply:
		f.Kind, f.Address, f.At = Answer, p.SenderIP, MAC(p.SenderHardwareAddr)
	default:
		f.Kind, f.Address = Question, p.TargetIP
	}
}

func (f *Frame) readNDP(payload []byte) {
	message, _ := ndp.ParseMessage(payload) // other ICMPv6 gives nil
	switch m := message.(type) {
	case *ndp.NeighborSolicitation:
		f.Kind, f.Address = Question, m.TargetAddress
	case *ndp.NeighborAdvertisement:
		f.Kind, f.Address, f.At = Announcement, m.TargetAddress, f.From
		if m.Solicited {
			f.Kind = Answer
		}
		for _, option := range m.Options {
			if link, ok := option.(*ndp.LinkLayerAddress); ok {
				f.At = MAC(link.Addr)
			}
		}
	}
}

// QuestionFrame returns the interface's question about an address: to everyone, or if to is not zero, to that MAC.
func (n *NIC) QuestionFrame(addr netip.Addr, to MAC) []byte {
	if addr.Is4() {
		return n.arpRequest(n.IPv4, addr, to)
	}
	return n.solicitation(n.IPv6, addr, to, &ndp.LinkLayerAddress{Direction: ndp.Source, Addr: n.MAC[:]})
}

// DuplicateProbeFrame returns what a host sends before it takes an address for itself.
func (n *NIC) DuplicateProbeFrame(addr netip.Addr) []byte {
	if addr.Is4() {
		return n.arpRequest(netip.IPv4Unspecified(), addr, MAC{})
	}
	return n.solicitation(netip.IPv6Unspecified(), addr, MAC{})
}

func (n *NIC) arpRequest(sender, target netip.Addr, to MAC) []byte {
	if to == (MAC{}) {
		to = broadcast
	}
	header := []byte{0x08, 0x06, 0, 1, 0x08, 0x00, 6, 4, 0, byte(arp.OperationRequest)}
	return slices.Concat(to[:], n.MAC[:], header, n.MAC[:], sender.AsSlice(), make([]byte, len(to)), target.AsSlice())
}

func (n *NIC) solicitation(source, target netip.Addr, to MAC, options ...ndp.Option) []byte {
	destination := target
	if to == (MAC{}) {
		t := target.As16()
		to = MAC{0x33, 0x33, 0xff, t[13], t[14], t[15]}
		destination = netip.AddrFrom16([16]byte{0xff, 0x02, 11: 1, 0xff, t[13], t[14], t[15]})
	}
	// Only an address that is not IPv6 can fail this.
	message, _ := ndp.MarshalMessageChecksum(&ndp.NeighborSolicitation{TargetAddress: target, Options: options},
		source, destination)
	header := []byte{0x86, 0xdd, 6 << 4, 0, 0, 0, 0, byte(len(message)), unix.IPPROTO_ICMPV6, ndpHopLimit}
	return slices.Concat(to[:], n.MAC[:], header, source.AsSlice(), destination.AsSlice(), message)
}
