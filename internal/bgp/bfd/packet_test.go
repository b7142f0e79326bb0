package bfd

import (
	"bytes"
	"errors"
	"testing"
	"time"
)

// upPacket is laid out by hand from RFC 5880, section 4.1: Up with Poll, multiplier 3, 50 ms out and 300 ms in.
var upPacket = []byte{
	0x20, 0xe0, 3, 24,
	0, 0, 0, 1,
	0, 0, 0, 2,
	0, 0, 0xc3, 0x50,
	0, 0x04, 0x93, 0xe0,
	0, 0, 0, 0,
}

func TestPacketLayout(t *testing.T) {
	want := packet{
		state: Up, poll: true, multiplier: 3, mine: 1, yours: 2,
		desiredTx: 50 * time.Millisecond, requiredRx: 300 * time.Millisecond,
	}
	if got, err := parsePacket(upPacket); err != nil || got != want {
		t.Errorf("parsed %+v, %v; want %+v", got, err, want)
	}
	if got := want.marshal(); !bytes.Equal(got, upPacket) {
		t.Errorf("wrote % x, want % x", got, upPacket)
	}
}

func TestPacketsThatMustBeDiscarded(t *testing.T) {
	tests := map[string]struct {
		offset int
		value  byte
		want   error
	}{
		"version 0":                  {0, 0x00, errVersion},
		"length below the least":     {3, 23, errShort},
		"length beyond the datagram": {3, 25, errShort},
		"multiplier 0":               {2, 0, errMultiplier},
		"multipoint":                 {1, 0xc1, errMultipoint},
		"authenticated":              {1, 0xc4, errAuth},
		"no discriminator":           {7, 0, errDiscriminator},
		"up without knowing ours":    {11, 0, errDiscriminator},
	}
	for name, test := range tests {
		b := bytes.Clone(upPacket)
		b[test.offset] = test.value
		if _, err := parsePacket(b); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func FuzzParsePacket(f *testing.F) {
	f.Add(upPacket)
	f.Add(upPacket[:23])
	f.Add(append(packet{state: Down, diag: diagExpired, multiplier: 1, mine: 9}.marshal(), 0xff))
	f.Fuzz(func(t *testing.T, b []byte) {
		p, err := parsePacket(b)
		if err != nil {
			return
		}
		if again, err := parsePacket(p.marshal()); err != nil || again != p {
			t.Fatalf("%+v came back as %+v, %v", p, again, err)
		}
		// Whatever a router sends, a session must answer with a few valid packets and then wait.
		w := upPair(t)
		w.a.receive(p, w.now)
		for sent := 0; ; sent++ {
			answer, due := w.a.step(w.now)
			if !due {
				return
			}
			if _, err := parsePacket(answer.marshal()); err != nil || sent > 2 {
				t.Fatalf("answer %d to %+v is %+v: %v", sent, p, answer, err)
			}
		}
	})
}
