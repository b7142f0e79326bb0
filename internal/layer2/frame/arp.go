package frame

import (
	"bytes"
	"net/netip"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	arpRequest, arpReply = 1, 2
	arpLength            = 28
)

var (
	broadcast = view.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	// arpHeader is Ethernet, IPv4, the lengths of their addresses, and the high byte of the operation.
	arpHeader = []byte{0, 1, 0x08, 0x00, 6, 4, 0}
)

func appendARP(raw []byte, f Frame) []byte {
	operation, sender, target, targetMAC := byte(arpRequest), f.Address, f.Address, view.MAC{}
	switch {
	case f.Kind == Question:
		sender = f.Asker
	case f.Kind == Answer:
		operation, target, targetMAC = arpReply, f.Asker, f.Dst
	case f.AsReply:
		// Linux lets a gratuitous reply replace a fresh entry only if its two hardware addresses are equal.
		operation, targetMAC = arpReply, f.MAC
	}
	raw = append(append(appendEthernet(raw, f, broadcast, TypeARP), arpHeader...), operation)
	return appendParty(appendParty(raw, f.MAC, sender), targetMAC, target)
}

// appendParty writes 0.0.0.0 for no address.
func appendParty(raw []byte, mac view.MAC, addr netip.Addr) []byte {
	ip := addr.As16()
	return append(append(raw, mac[:]...), ip[12:]...)
}

func decodeARP(packet []byte) (Frame, bool) {
	if len(packet) < arpLength || !bytes.HasPrefix(packet, arpHeader) {
		return Frame{}, false
	}
	operation, mac := packet[7], view.MAC(packet[8:])
	sender, target := netip.AddrFrom4([4]byte(packet[14:])), netip.AddrFrom4([4]byte(packet[24:]))
	switch {
	case operation != arpRequest && operation != arpReply:
		return Frame{}, false
	case sender == target:
		return Frame{Kind: Announcement, Address: sender, MAC: mac, AsReply: operation == arpReply}, true
	case operation == arpReply:
		return Frame{Kind: Answer, Address: sender, MAC: mac, Asker: target}, true
	}
	return Frame{Kind: Question, Address: target, MAC: mac, Asker: sender}, true
}
