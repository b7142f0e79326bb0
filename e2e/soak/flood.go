package soak

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

const (
	// Each burst has this many frames of each of the three protocols: 30,000 in all.
	bursts, burstSize = 50, 200
	burstGap          = 40 * time.Millisecond
	bfdPort           = 3784

	// These are offsets in an Ethernet frame.
	arpStart, ipv6Start, icmpStart, optionStart = 14, 14, 54, 78
)

// flood sends frames that are each wrong in one way. Those from the client ask for, or claim, an address in use; BFD's
// come from the router's address and would take a session down. The speakers must act on none.
func (s *soak) flood() (undo func()) {
	capture := s.Client.Capture()
	defer capture.Stop()
	var bfd *net.UDPConn
	s.must(s.Gateway.Do(func() (err error) {
		bfd, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(s.Gateway.IPv4, 0)))
		return err
	}))
	defer bfd.Close()
	s.must(ipv4.NewConn(bfd).SetTTL(255))

	for range bursts {
		for range burstSize {
			node, host := s.Nodes[s.random.IntN(len(s.Nodes))], lan.first+s.random.IntN(4)
			capture.Send(corruptARP(s.random, s.Client.QuestionFrame(lan.address(host, bothFamilies[0]), lab.MAC{})))
			capture.Send(corruptNDP(s.random, s.Client.QuestionFrame(lan.address(host, bothFamilies[1]), node.MAC)))
			_, err := bfd.WriteToUDPAddrPort(corruptBFD(s.random), netip.AddrPortFrom(node.IPv4, bfdPort))
			s.must(err)
		}
		s.pause(burstGap)
	}
	answers := capture.Frames(func(f lab.Frame) bool {
		return f.Kind == lab.Answer && f.To == s.Client.MAC && poolOf(f.Address) == lan
	})
	if len(answers) > 0 {
		s.journal.violate(fmt.Errorf("%d malformed questions were answered, the first with %v",
			len(answers), answers[0]))
	}
	return func() {}
}

// otherThan returns any byte but one.
func otherThan(random *rand.Rand, b byte) byte { return b + byte(1+random.IntN(255)) }

func corruptARP(random *rand.Rand, frame []byte) []byte {
	const sender, target = arpStart + 14, arpStart + 24
	if random.IntN(2) == 0 {
		copy(frame[sender:sender+4], frame[target:])
	}
	// The first seven bytes are the two types, the two lengths and the upper half of the operation.
	if at := arpStart + random.IntN(8); at < arpStart+7 {
		// Linux takes hardware type 6, IEEE 802, for Ethernet, and would believe the frame.
		for was := frame[at]; frame[at] == was || frame[arpStart+1] == 6; {
			frame[at] = byte(random.Uint32())
		}
		return frame
	}
	return frame[:arpStart+1+random.IntN(len(frame)-arpStart-1)]
}

func corruptNDP(random *rand.Rand, frame []byte) []byte {
	if random.IntN(2) == 0 {
		frame[icmpStart], frame[optionStart] = 136, 2 // an advertisement, with the target's MAC
	}
	way := random.IntN(7)
	switch way {
	case 0:
		frame[ipv6Start+7] = otherThan(random, 255) // the hop limit
	case 1:
		frame[icmpStart+1] = otherThan(random, 0) // the code
	case 2:
		frame[optionStart+1] = otherThan(random, 1) // the option's length
	case 3:
		binary.BigEndian.PutUint16(frame[ipv6Start+4:], uint16(len(frame)+random.IntN(60000))) // the payload's
	case 4:
		frame[ipv6Start+8] = 0xff // a multicast source
	}
	setChecksum(frame)
	switch way {
	case 5:
		frame[icmpStart+2] ^= 0x10
	case 6:
		frame = frame[:ipv6Start+1+random.IntN(len(frame)-ipv6Start-1)]
	}
	return frame
}

func setChecksum(frame []byte) {
	const protocolICMPv6 = 58
	clear(frame[icmpStart+2 : icmpStart+4])
	sum := uint32(protocolICMPv6 + len(frame) - icmpStart)
	for pair := range slices.Chunk(frame[ipv6Start+8:], 2) {
		sum += uint32(binary.BigEndian.Uint16(pair))
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	binary.BigEndian.PutUint16(frame[icmpStart+2:], ^uint16(sum))
}

func corruptBFD(random *rand.Rand) []byte {
	// Version 1, Down, a multiplier of 3, 24 bytes, the sender's discriminator but not ours, and intervals of a second.
	packet := []byte{0x20, 0x40, 3, 24, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0x0f, 0x42, 0x40, 0, 0x0f, 0x42, 0x40, 0, 0, 0, 0}
	switch random.IntN(8) {
	case 0:
		packet[0] = byte(2+random.IntN(6)) << 5 // another version
	case 1:
		packet[1] |= 0x01 // multipoint
	case 2:
		packet[1] |= 0x04 // authenticated
	case 3:
		packet[2] = 0
	case 4:
		packet[3] = otherThan(random, 24)
	case 5:
		packet[7] = 0
	case 6:
		packet[11] = 1 // for a session that does not exist
	case 7:
		packet = packet[:random.IntN(len(packet))]
	}
	return packet
}
