package handover_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/frame"
	"github.com/fairlead-lb/fairlead/internal/netfilter/handover"
	"github.com/fairlead-lb/fairlead/internal/view"
)

var web = netip.MustParseAddr("10.77.0.200")

func address(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 77, 0, byte(n)}) }
func mac(n int) view.MAC       { return view.MAC{2, 5: byte(n)} }
func name(n int) string        { return fmt.Sprintf("node%02d", n) }

// world is the Tracker of node 1 in a cluster of numbered nodes, and what it has had written to the kernel.
type world struct {
	*testing.T
	tracker *handover.Tracker
	nodes   []*view.Node
	now     time.Time
	// silent nodes answer no ping.
	silent map[netip.Addr]bool

	first      map[netip.Addr]netip.Addr
	neighbours handover.Neighbours
	probes     int
}

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newWorld(t *testing.T, nodes int, inherited ...handover.Route) *world {
	w := &world{
		T: t, tracker: handover.New(name(1), inherited), now: start,
		silent: map[netip.Addr]bool{}, first: map[netip.Addr]netip.Addr{},
	}
	for n := 1; n <= nodes; n++ {
		link := view.Link{Name: "eth0", MAC: mac(n), Addresses: []netip.Prefix{netip.PrefixFrom(address(n), 24)}}
		speaker := &view.Speaker{HandOver: true, Links: []view.Link{link}}
		w.nodes = append(w.nodes, &view.Node{Name: name(n), Lease: view.LeaseHeld, Speaker: speaker})
	}
	w.setNodes()
	return w
}

func (w *world) setNodes() {
	w.tracker.SetNodes(w.now, w.nodes, w.nodes[0].Speaker.Links)
	w.pass(0)
}

func (w *world) pass(d time.Duration) {
	for end := w.now.Add(d); ; w.now = w.tracker.Wake() {
		actions := w.tracker.Tick(w.now)
		for _, route := range actions.Routes {
			w.first[route.Address] = route.First
		}
		if actions.Changed {
			w.neighbours = actions.Neighbours
		}
		for _, probe := range actions.Probes {
			if w.probes++; !w.silent[probe.Address] {
				w.pong(probe.Address)
			}
		}
		if wake := w.tracker.Wake(); wake.IsZero() || wake.After(end) {
			w.now = end
			return
		}
	}
}

func (w *world) pong(from netip.Addr) {
	w.tracker.Hear(w.now, frame.Frame{Kind: frame.EchoReply, Address: from})
}

func (w *world) announces(n int) {
	w.tracker.Hear(w.now, frame.Frame{Kind: frame.Announcement, Src: mac(n), MAC: mac(n), Address: web})
	w.pass(2 * time.Second)
}

func (w *world) gain(from int, silence time.Duration) {
	w.tracker.Gain(w.now, web, "eth0", name(from), silence)
	w.pass(0)
}

// asks fails unless a packet for web is offered to these nodes, in this order.
func (w *world) asks(want ...int) {
	w.Helper()
	var got []int
	if first := w.first[web]; first.IsValid() {
		for _, hop := range append([]netip.Addr{first}, w.neighbours.Next...) {
			got = append(got, int(hop.As4()[3]))
		}
	}
	if !slices.Equal(got, want) {
		w.Fatalf("after %v it asks the nodes %v; want %v", w.now.Sub(start), got, want)
	}
}

func (w *world) reports(want ...string) {
	w.Helper()
	var got []string
	for progress := range w.tracker.InProgress() {
		got = append(got, progress.From)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("it reports hand-overs from %v; want %v", got, want)
	}
}

func TestNothingIsSentUntilAnAddressMovesOrAfterTheLimit(t *testing.T) {
	w := newWorld(t, 3)
	w.tracker.Gain(w.now, web, "eth0", "", 0)
	if w.pass(time.Minute); w.probes > 0 {
		t.Fatalf("%d probes at rest", w.probes)
	}
	w.gain(3, 0)
	w.pass(handover.Limit - time.Minute)
	w.asks(3, 3, 2)
	w.reports(name(3))
	w.pass(2 * time.Minute)
	w.asks()
	if !w.tracker.Wake().IsZero() {
		t.Error("it goes on probing")
	}
}

func TestAStallOfFiveSecondsIsRiddenOutAndDeathIsKnownBeforeSix(t *testing.T) {
	const silence = 200 * time.Millisecond
	for _, answersPing := range []bool{true, false} {
		w := newWorld(t, 3)
		if answersPing {
			w.pong(address(2))
		}
		w.silent[address(2)] = true
		w.gain(2, silence)
		w.pass(5200*time.Millisecond - silence)
		w.asks(2, 2, 3)
		w.pass(700 * time.Millisecond)
		w.asks(3, 3)
		w.reports()
	}
}

func TestNodeThatDropsPingIsTrustedWhileItHasALease(t *testing.T) {
	w := newWorld(t, 2)
	w.silent[address(2)] = true
	w.gain(2, time.Second)
	w.pass(time.Second)
	w.announces(2)
	w.pass(time.Hour)
	w.asks(2, 2)
	w.nodes[1].Lease = view.LeaseGone
	w.setNodes()
	w.pass(6 * time.Second)
	w.asks()
}

func TestRebootedNodeIsAskedOnlyOnceItsSpeakerRuns(t *testing.T) {
	w := newWorld(t, 3)
	w.gain(2, 0)
	w.silent[address(2)] = true
	w.pass(time.Minute)
	w.silent[address(2)] = false
	w.pong(address(2))
	w.pass(time.Minute)
	w.asks(3, 3)
	w.announces(2)
	w.asks(2, 2, 3)
}

func TestNodeBehindAFirewallStaysOutAlthoughItsSpeakerIsHeard(t *testing.T) {
	w := newWorld(t, 2)
	w.gain(2, 0)
	w.silent[address(2)] = true
	w.pass(6 * time.Second)
	for range 10 {
		w.announces(2)
		w.asks()
	}
}

func TestNodesThatMayLackTheRulesAreAskedLastOrNotAtAll(t *testing.T) {
	w := newWorld(t, 5)
	w.nodes[1].Speaker.HandOver, w.nodes[2].Speaker.HandOver, w.nodes[3].Lease = false, false, view.LeaseGone
	w.setNodes()
	w.gain(2, 0)
	w.asks(2, 5, 2, 4)
}

func TestInALargeClusterFormerOwnersAreAskedBeforeOtherNodes(t *testing.T) {
	w := newWorld(t, 50)
	w.announces(40)
	w.announces(30)
	w.announces(20)
	w.gain(20, 0)
	w.asks(20, 20, 30, 40, 2, 3, 4, 5, 6)
}

func TestOwnerThatWasCutOffHandsOverWithoutGainingAnything(t *testing.T) {
	question := frame.Frame{Kind: frame.Question, Src: mac(3), MAC: mac(3), Address: web}
	for story, test := range map[string]struct {
		heard      frame.Frame
		unverified bool
		want       []int
	}{
		"a rival's answer":            {question.Reply(mac(3), mac(3)), false, []int{3, 3, 2}},
		"a question while unverified": {question, true, []int{2, 2, 3}},
		"a question at rest":          {question, false, nil},
		"a stand-in's answer":         {question.Reply(mac(3), mac(1)), false, nil},
	} {
		t.Run(story, func(t *testing.T) {
			w := newWorld(t, 3)
			w.tracker.HearAboutOwn(w.now, "eth0", test.heard, test.unverified)
			w.pass(0)
			w.asks(test.want...)
		})
	}
}

func TestHandOverEndsSoonAfterTheAddressLeaves(t *testing.T) {
	w := newWorld(t, 2)
	w.gain(2, 0)
	w.tracker.Lose(w.now, web)
	w.pass(10 * time.Second)
	w.asks(2, 2)
	w.pass(time.Minute)
	w.asks()
}

func TestRestartedSpeakerGoesOnUntilTheSameLimit(t *testing.T) {
	w := newWorld(t, 20, handover.Route{Address: web, First: address(20), Until: start.Add(time.Hour)})
	w.pass(59 * time.Minute)
	w.asks(20, 20, 2, 3, 4, 5, 6, 7, 8)
	w.reports(name(20))
	w.pass(2 * time.Minute)
	w.asks()
}

func TestLinkWithNoAddressHandsOverThroughAnother(t *testing.T) {
	w := newWorld(t, 2)
	for n, node := range w.nodes {
		node.Speaker.Links = append(node.Speaker.Links, view.Link{Name: "vlan40", MAC: mac(n + 1)})
	}
	w.setNodes()
	w.tracker.Gain(w.now, web, "vlan40", name(2), 0)
	w.pass(0)
	w.asks(2, 2)
	if got := w.neighbours.Senders[mac(2)]; !slices.Equal(got, []netip.Addr{address(2)}) {
		t.Errorf("its packets are sent back to %v", got)
	}
}
