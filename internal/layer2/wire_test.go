package layer2

import (
	"log/slog"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestAnsweringAllocatesNothingAndWakesTheLoopOnlyForSpeakers(t *testing.T) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(sockets[0])
	defer unix.Close(sockets[1])
	own, client, speaker := view.MAC{2, 0, 0, 0, 0, 1}, view.MAC{2, 0, 0, 0, 0, 2}, view.MAC{2, 0, 0, 0, 0, 3}
	w, p := NewWire(slog.New(slog.DiscardHandler)), &port{name: "eth0", mac: own}
	w.SetSpeakers(map[view.MAC]bool{own: true, speaker: true})
	out, answer := make([]byte, 0, longestFrame), make([]byte, longestFrame)

	for _, text := range []string{"10.77.0.240", "fd77::f0"} {
		addr := netip.MustParseAddr(text)
		w.Set(addr, p.name, own)
		for asker, passedOn := range map[view.MAC]bool{client: false, speaker: true} {
			question := frame.Frame{Kind: frame.Question, Src: asker, MAC: asker, Address: addr, Asker: addr.Next()}
			raw := frame.Append(nil, question)
			allocations := testing.AllocsPerRun(100, func() {
				w.receive(p, sockets[0], raw, out)
				n, _ := unix.Read(sockets[1], answer)
				if got, _ := frame.Decode(answer[:max(n, 0)]); got != question.Reply(own, own) {
					t.Fatalf("%s asked for %s and was told %+v", asker.String(), addr, got)
				}
			})
			if heard := len(w.frames); allocations > 0 || (heard > 0) != passedOn {
				t.Errorf("%s asking for %s: %v allocations a frame, and %d frames passed on", asker, addr, allocations, heard)
			}
			for len(w.frames) > 0 {
				<-w.frames
			}
		}
	}
}
