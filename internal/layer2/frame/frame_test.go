package frame_test

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	node   = view.MAC{2, 0, 0, 0, 0, 0x11}
	owner  = view.MAC{2, 0, 0, 0, 0, 0x12}
	client = view.MAC{2, 0, 0, 0, 0, 0x64}
	vip4   = netip.MustParseAddr("10.77.0.240")
	vip6   = netip.MustParseAddr("fd77::f0")

	request      = question(client, vip4, netip.MustParseAddr("10.77.0.100"))
	solicitation = question(client, vip6, netip.MustParseAddr("fe80::64"))
	probe6       = question(client, vip6, netip.IPv6Unspecified())
)

func question(src view.MAC, about, asker netip.Addr) frame.Frame {
	return frame.Frame{Kind: frame.Question, Src: src, Address: about, MAC: src, Asker: asker}
}

func encode(f frame.Frame) []byte {
	raw, err := frame.Encode(f)
	if err != nil {
		panic(err)
	}
	return raw
}

func TestFramesOnTheWire(t *testing.T) {
	tests := []struct {
		name  string
		frame frame.Frame
		// want is the frame, with dots for the checksum and without the padding.
		want string
	}{
		{"ARP answer", request.Reply(node, node),
			"020000000064 020000000011 0806 0001 0800 06 04 0002 020000000011 0a4d00f0 020000000064 0a4d0064"},
		{"ARP answer for another node", request.Reply(node, owner),
			"020000000064 020000000011 0806 0001 0800 06 04 0002 020000000012 0a4d00f0 020000000064 0a4d0064"},
		{"ARP probe", question(node, vip4, netip.Addr{}),
			"ffffffffffff 020000000011 0806 0001 0800 06 04 0001 020000000011 00000000 000000000000 0a4d00f0"},
		{"gratuitous reply, with equal hardware addresses",
			frame.Frame{Kind: frame.Announcement, Src: node, Address: vip4, MAC: node, AsReply: true},
			"ffffffffffff 020000000011 0806 0001 0800 06 04 0002 020000000011 0a4d00f0 020000000011 0a4d00f0"},
		{"NDP answer for another node, without Override", solicitation.Reply(node, owner),
			"020000000064 020000000011 86dd 60000000 0020 3a ff" +
				"fd7700000000000000000000000000f0 fe800000000000000000000000000064" +
				"88 00 .... 40000000 fd7700000000000000000000000000f0 0201 020000000012"},
		{"answer to a duplicate-address probe, to all nodes", probe6.Reply(node, node),
			"333300000001 020000000011 86dd 60000000 0020 3a ff" +
				"fd7700000000000000000000000000f0 ff020000000000000000000000000001" +
				"88 00 .... 20000000 fd7700000000000000000000000000f0 0201 020000000011"},
		{"solicitation from a link with no address", question(node, vip6, netip.Addr{}),
			"3333ff0000f0 020000000011 86dd 60000000 0020 3a ff" +
				"fe80000000000000000000fffe000011 ff0200000000000000000001ff0000f0" +
				"87 00 .... 00000000 fd7700000000000000000000000000f0 0101 020000000011"},
	}
	for _, test := range tests {
		got, want := hex.EncodeToString(encode(test.frame)), strings.ReplaceAll(test.want, " ", "")
		want += strings.Repeat("0", max(0, 120-len(want)))
		if i := strings.Index(want, "...."); i >= 0 {
			got = got[:i] + "...." + got[i+4:]
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", test.name, got, want)
		}
	}
}

// edited changes one byte of a frame. In an ICMPv6 message it fixes the checksum, so that only the edit is at fault.
func edited(raw []byte, offset int, value byte) []byte {
	raw = slices.Clone(raw)
	const checksum = 56
	if raw[12] == 0x86 && offset >= 22 && offset/2 != checksum/2 {
		shift := 8 * (1 - offset%2)
		sum := (int(raw[checksum])<<8 | int(raw[checksum+1])) + (int(raw[offset])-int(value))<<shift
		sum = (sum + 0xffff) % 0xffff
		raw[checksum], raw[checksum+1] = byte(sum>>8), byte(sum)
	}
	raw[offset] = value
	return raw
}

func TestMalformedFramesAreDropped(t *testing.T) {
	arp, ns, dad := encode(request), encode(solicitation), encode(probe6)
	for name, raw := range map[string][]byte{
		"empty":                             nil,
		"truncated ARP":                     arp[:30],
		"hardware type 99":                  edited(arp, 15, 99),
		"protocol other than IPv4":          edited(arp, 16, 0x86),
		"hardware length 2":                 edited(arp, 18, 2),
		"protocol length 16":                edited(append(arp, make([]byte, 24)...), 19, 16),
		"operation 3":                       edited(arp, 21, 3),
		"multicast sender":                  edited(arp, 22, 1),
		"multicast Ethernet source":         edited(arp, 6, 1),
		"truncated solicitation":            ns[:80],
		"hop limit 64":                      edited(ns, 21, 64),
		"code 1":                            edited(ns, 55, 1),
		"bad checksum":                      edited(ns, 57, ns[57]+1),
		"multicast target":                  edited(ns, 62, 0xff),
		"option of length 0":                edited(ns, 79, 0),
		"option past the end":               edited(ns, 79, 2),
		"router solicitation":               edited(ns, 54, 133),
		"probe to another group":            edited(dad, 53, 1),
		"solicited advertisement to groups": edited(encode(probe6.Reply(node, node)), 58, 0x60),
	} {
		if f, ok := frame.Decode(raw); ok {
			t.Errorf("%s was read as %+v", name, f)
		}
	}
}

func TestSolicitationWithoutItsOptionIsAnsweredAtItsSource(t *testing.T) {
	// Option 14 is the nonce that Linux adds to its probes.
	got, ok := frame.Decode(edited(encode(solicitation), 78, 14))
	if !ok || got != solicitation {
		t.Errorf("got %+v, %v; want %+v", got, ok, solicitation)
	}
}

func TestEveryFrameIsReadAsItWasWritten(t *testing.T) {
	macs := rapid.Custom(func(t *rapid.T) view.MAC {
		return view.MAC(append([]byte{2}, rapid.SliceOfN(rapid.Byte(), 5, 5).Draw(t, "mac")...))
	})
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{4, 16}).Draw(t, "size")
		address := func(first byte) netip.Addr {
			rest := rapid.SliceOfN(rapid.Byte(), size-1, size-1).Draw(t, "address")
			addr, _ := netip.AddrFromSlice(append([]byte{first}, rest...))
			return addr
		}
		asked := question(macs.Draw(t, "src"), address(10), address(11))
		asked.MAC = macs.Draw(t, "mac")
		if rapid.Bool().Draw(t, "unicast") {
			asked.Dst = macs.Draw(t, "dst")
		}
		announced := frame.Frame{Kind: frame.Announcement, Src: asked.Src, MAC: asked.MAC, Address: asked.Address}
		announced.AsReply = size == 4
		for _, want := range []frame.Frame{asked, asked.Reply(node, owner), announced} {
			if got, ok := frame.Decode(encode(want)); !ok || got != want {
				t.Fatalf("got %+v, %v; want %+v", got, ok, want)
			}
		}
	})
}

// FuzzDecode checks that no frame stops the reader, and that every question that is read gets a well-formed answer.
func FuzzDecode(f *testing.F) {
	for _, seed := range []frame.Frame{request, solicitation, probe6} {
		f.Add(encode(seed), uint8(0), uint8(0xff))
		f.Add(encode(seed.Reply(node, owner)), uint8(0), uint8(2))
	}
	f.Fuzz(func(t *testing.T, raw []byte, offset, value uint8) {
		// Random bytes would seldom get past the checksum.
		if len(raw) > 58 && int(offset) < len(raw) {
			raw = edited(raw, int(offset), value)
		}
		asked, ok := frame.Decode(raw)
		if !ok || asked.Kind != frame.Question {
			return
		}
		answer, ok := frame.Decode(encode(asked.Reply(node, owner)))
		if !ok || answer.Address != asked.Address || answer.MAC != owner || answer.Kind == frame.Question {
			t.Fatalf("%+v was answered with %+v, %v", asked, answer, ok)
		}
	})
}
