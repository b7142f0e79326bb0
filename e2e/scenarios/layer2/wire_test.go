package layer2_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// Offsets into an Ethernet frame.
const (
	etherTypeAt       = 12
	payloadAt         = 14
	arpHardwareTypeAt = payloadAt + 1
	arpProtocolAt     = payloadAt + 2
	hopLimitAt        = payloadAt + 7
	icmpv6ChecksumAt  = payloadAt + 40 + 2
)

func withByte(frame []byte, at int, value byte) []byte {
	frame = slices.Clone(frame)
	frame[at] = value
	return frame
}

// wrongQuestions are frames that look like a question about an address, and must not be answered.
func wrongQuestions(asker *lab.NIC, addr netip.Addr) map[string][]byte {
	good := asker.QuestionFrame(addr, lab.MAC{})
	frames := map[string][]byte{
		"of another VLAN": slices.Insert(slices.Clone(good), etherTypeAt, 0x81, 0x00, 0, 7),
		"to another host": asker.QuestionFrame(addr, lab.MAC{0x02, 0, 0, 0, 0, 0x99}),
		"cut short":       good[:len(good)-2],
	}
	if addr.Is4() {
		frames["not for Ethernet"] = withByte(good, arpHardwareTypeAt, 99)
		frames["not for IPv4"] = withByte(good, arpProtocolAt, 99)
	} else {
		frames["from beyond a router"] = withByte(good, hopLimitAt, 64)
		frames["with a bad checksum"] = withByte(good, icmpv6ChecksumAt, ^good[icmpv6ChecksumAt])
	}
	return frames
}

func TestAnswersAsAHostWould(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy())
	l.Apply(lab.DefaultPool)
	web := l.Service("web")
	owner := l.Owner(web)
	answersFor := func(addr netip.Addr) func(lab.Frame) bool {
		return func(f lab.Frame) bool { return f.Kind == lab.Answer && f.Address == addr && f.At == owner.MAC }
	}

	l.Story(t, "arping and ndisc6 find the node", func(t *testing.T) {
		addresses := web.Addresses()
		for _, command := range [][]string{
			{"arping", "-c", "1", "-w", "30", "-I", "eth0", addresses[0].String()},
			{"ndisc6", "-1", "-r", "10", addresses[1].String(), "eth0"},
		} {
			out := l.Client.Run(command[0], command[1:]...)
			if !strings.Contains(strings.ToLower(out), owner.MAC.String()) {
				t.Errorf("%s did not name %s:\n%s", command[0], owner.MAC, out)
			}
		}
	})

	l.Story(t, "a unicast question, with which a host checks its cache, is answered", func(*testing.T) {
		wire := l.Client.Capture()
		for _, addr := range web.Addresses() {
			wire.Send(l.Client.QuestionFrame(addr, owner.MAC))
			wire.WaitFrame("an answer for "+addr.String(), answersFor(addr))
		}
	})

	l.Story(t, "a host that probes before taking the address finds it in use", func(*testing.T) {
		addresses := web.Addresses()
		newcomer := l.AddHost("newcomer")
		wire := l.LAN.Plug(newcomer, 50).Capture()
		wire.Send(newcomer.DuplicateProbeFrame(addresses[0]))
		wire.WaitFrame("an answer to the ARP probe", answersFor(addresses[0]))

		newcomer.Sysctl("net.ipv6.conf.eth0.accept_dad", "1")
		newcomer.Sysctl("net.ipv6.conf.eth0.dad_transmits", "30")
		newcomer.IP("address add %s/64 dev eth0", addresses[1])
		l.Wait("the newcomer's kernel to give the address up", func() error {
			if out := newcomer.Run("ip", "address", "show", "eth0"); !strings.Contains(out, "dadfailed") {
				return fmt.Errorf("it has:\n%s", out)
			}
			return nil
		})
	})

	l.Story(t, "a question that is invalid, or meant for others, gets no answer", func(t *testing.T) {
		for _, addr := range web.Addresses() {
			for name, frame := range wrongQuestions(l.Gateway.NIC, addr) {
				wire := l.Gateway.Capture()
				wire.Send(frame)
				// Frames are answered in order, so once a later question has its answer, this one has had its chance.
				l.WaitOwner(web, owner)
				answers := wire.Frames(func(f lab.Frame) bool { return answersFor(addr)(f) && f.To == l.Gateway.MAC })
				if len(answers) > 0 {
					t.Errorf("a question %s got %v", name, answers)
				}
				wire.Stop()
			}
		}
	})

	l.Story(t, "malformed frames do not stop the speaker", func(*testing.T) {
		wire := l.Gateway.Capture()
		random := rand.New(rand.NewPCG(1, 1))
		for _, addr := range web.Addresses() {
			good := l.Gateway.QuestionFrame(addr, lab.MAC{})
			for range 2000 {
				frame := slices.Concat(good, make([]byte, random.IntN(16)))
				for range 1 + random.IntN(4) {
					frame[payloadAt+random.IntN(len(frame)-payloadAt)] = byte(random.Uint32())
				}
				wire.Send(frame[:len(frame)-random.IntN(2)*random.IntN(len(frame)-payloadAt)])
			}
		}
		l.WaitOwner(web, owner)
		owner.Speaker.WaitReady()
	})

	// Most scenarios rest on this check of the lab's, which would pass them all if it took silence for an answer.
	l.Story(t, "Keeps fails while nobody answers", func(t *testing.T) {
		owner.Speaker.Stop()
		var log strings.Builder
		passed := lab.Run(&log, func(inner lab.T) {
			l.Use(inner)
			l.Keeps(0, web, owner)
		})
		if passed || !strings.Contains(log.String(), "point to []") {
			t.Errorf("it passed: %t, and said: %s", passed, &log)
		}
	})
}
