package layer2

import (
	"log/slog"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var ownMAC, clientMAC, peerMAC, peerPortMAC = view.MAC{2, 5: 1}, view.MAC{2, 5: 2}, view.MAC{2, 5: 3}, view.MAC{2, 5: 4}

// exchange gives a frame to a Wire that answers for its address, and returns the answer and what was passed on.
func exchange(t *testing.T, f frame.Frame) (answer, passedOn frame.Frame) {
	t.Helper()
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(sockets[0])
	defer unix.Close(sockets[1])
	w, p := NewWire(slog.New(slog.DiscardHandler)), &port{name: "eth0", mac: ownMAC}
	w.SetMACs(view.IndexMACs([]*view.Node{
		{Speaker: &view.Speaker{Links: []view.Link{{MAC: ownMAC}}}},
		{Speaker: &view.Speaker{Links: []view.Link{{MAC: peerMAC, PortMACs: []view.MAC{peerPortMAC}}}}},
	}))
	w.Set(f.Address, p.name, ownMAC, nil)
	raw, err := frame.Encode(f)
	if err != nil {
		t.Fatal(err)
	}
	w.receive(p, sockets[0], raw)
	buffer := make([]byte, longestFrame)
	n, _ := unix.Read(sockets[1], buffer)
	answer, _ = frame.Decode(buffer[:max(n, 0)])
	if len(w.frames) > 0 {
		passedOn = (<-w.frames).Frame
	}
	return answer, passedOn
}

var bothFamilies = []netip.Addr{netip.MustParseAddr("10.77.0.240"), netip.MustParseAddr("fd77::f0")}

func TestEveryoneIsAnsweredAndOnlySpeakersWakeTheLoop(t *testing.T) {
	for _, addr := range bothFamilies {
		for asker, knownAs := range map[view.MAC]view.MAC{clientMAC: {}, peerMAC: peerMAC, peerPortMAC: peerMAC} {
			question := frame.Frame{Kind: frame.Question, Src: asker, MAC: asker, Address: addr, Asker: addr.Next()}
			answer, passedOn := exchange(t, question)
			if answer != question.Reply(ownMAC, ownMAC) || passedOn.Src != knownAs {
				t.Errorf("%s asked for %s and was told %+v; passed on: %+v", asker, addr, answer, passedOn)
			}
		}
	}
}

func TestAnswerFromABondsPortIsItsNodes(t *testing.T) {
	for _, addr := range bothFamilies {
		question := frame.Frame{Kind: frame.Question, Src: ownMAC, MAC: ownMAC, Address: addr, Asker: addr.Next()}
		if _, got := exchange(t, question.Reply(peerPortMAC, peerPortMAC)); got != question.Reply(peerMAC, peerMAC) {
			t.Errorf("the election heard %+v, and would take it for another host's", got)
		}
	}
}

func TestOnlyFramesThatCallForActionAreSignalled(t *testing.T) {
	service, node := bothFamilies[0], netip.MustParseAddr("10.77.0.11")
	question := func(addr netip.Addr, to view.MAC) frame.Frame {
		return frame.Frame{Kind: frame.Question, Src: peerMAC, Dst: to, MAC: peerMAC, Address: addr, Asker: node.Next()}
	}
	for name, c := range map[string]struct {
		frame  frame.Frame
		urgent bool
	}{
		"a speaker asks everyone for the address": {question(service, view.MAC{}), true},
		"another node answers for it":             {question(service, ownMAC).Reply(peerMAC, peerMAC), true},
		"a watcher checks this speaker":           {question(service, ownMAC), false},
		"a watcher checks this node":              {question(node, view.MAC{}), false},
		"a node answers a probe":                  {question(node, ownMAC).Reply(peerMAC, peerMAC), false},
	} {
		w := NewWire(slog.New(slog.DiscardHandler))
		w.SetMACs(view.MACs{peerMAC: {Link: peerMAC}})
		w.Set(service, "eth0", ownMAC, nil)
		raw, err := frame.Encode(c.frame)
		if err != nil {
			t.Fatal(err)
		}
		w.receive(&port{name: "eth0", mac: ownMAC}, -1, raw)
		if signalled, heard := len(w.arrived) > 0, w.Frames(); signalled != c.urgent || len(heard) != 1 {
			t.Errorf("%s: signalled: %t; passed on: %+v", name, signalled, heard)
		}
	}
}
