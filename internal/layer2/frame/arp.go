package frame

import (
	"net/netip"

	"github.com/mdlayher/arp"

	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	hardwareEthernet = 1
	protocolIPv4     = 0x0800
)

var broadcast = view.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

func encodeARP(f Frame) ([]byte, error) {
	operation, sender, target, targetMAC := arp.OperationRequest, f.Address, f.Address, view.MAC{}
	switch {
	case f.Kind == Question:
		sender = f.Asker
		if !sender.IsValid() {
			sender = netip.IPv4Unspecified()
		}
	case f.Kind == Answer:
		operation, target, targetMAC = arp.OperationReply, f.Asker, f.Dst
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
	return ethernet(f, broadcast, TypeARP, payload), nil
}

func decodeARP(payload []byte) (Frame, bool) {
	var p arp.Packet
	// The library takes any hardware type, protocol and lengths.
	if p.UnmarshalBinary(payload) != nil || p.HardwareType != hardwareEthernet || p.ProtocolType != protocolIPv4 ||
		p.HardwareAddrLength != 6 || p.IPLength != 4 {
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
