package frame

import (
	"cmp"
	"net/netip"

	"github.com/mdlayher/arp"
	"github.com/mdlayher/ethernet"

	"github.com/fairlead-lb/fairlead/internal/view"
)

// hardwareEthernet is ARP's number for Ethernet.
const hardwareEthernet = 1

func encodeARP(f Frame) ([]byte, error) {
	operation, sender, target, targetMAC := arp.OperationRequest, f.Address, f.Address, view.MAC{}
	asker := cmp.Or(f.Asker, netip.IPv4Unspecified())
	switch {
	case f.Kind == Question:
		sender = asker
	case f.Kind == Answer:
		operation, target, targetMAC = arp.OperationReply, asker, f.Dst
	case f.AsReply:
		// Linux lets a gratuitous reply replace a fresh entry only if its two hardware addresses are equal.
		operation, targetMAC = arp.OperationReply, f.MAC
	}
	packet, err := arp.NewPacket(operation, f.MAC[:], sender, targetMAC[:], target)
	if err != nil {
		return nil, err
	}
	payload, err := packet.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return encodeEthernet(f, view.MAC(ethernet.Broadcast), ethernet.EtherTypeARP, payload)
}

// decodeARP checks the types, the lengths and the operation, for which the library accepts any value.
func decodeARP(payload []byte) (Frame, bool) {
	var p arp.Packet
	if p.UnmarshalBinary(payload) != nil || p.HardwareType != hardwareEthernet ||
		p.ProtocolType != uint16(ethernet.EtherTypeIPv4) ||
		len(p.SenderHardwareAddr) != len(view.MAC{}) || !p.SenderIP.Is4() {
		return Frame{}, false
	}
	mac, reply := view.MAC(p.SenderHardwareAddr), p.Operation == arp.OperationReply
	switch {
	case !reply && p.Operation != arp.OperationRequest:
		return Frame{}, false
	case p.SenderIP == p.TargetIP:
		return Frame{Kind: Announcement, Address: p.SenderIP, MAC: mac, AsReply: reply}, true
	case reply:
		return Frame{Kind: Answer, Address: p.SenderIP, MAC: mac, Asker: p.TargetIP}, true
	}
	return Frame{Kind: Question, Address: p.TargetIP, MAC: mac, Asker: p.SenderIP}, true
}
