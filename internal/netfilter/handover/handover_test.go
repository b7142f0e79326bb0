package handover

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/view"
)

var (
	start   = time.Unix(1e9, 0)
	service = netip.MustParseAddr("10.77.0.200")
)

func linkOn(lan, number byte) view.Link {
	address := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 77, lan, number}), 24)
	return view.Link{MAC: view.MAC{2, 0, 0, 0, lan, number}, Addresses: []netip.Prefix{address}, Default: lan == 0}
}

func nodeWith(name string, links ...view.Link) *view.Node {
	return &view.Node{Name: name, Lease: view.LeaseHeld, Speaker: &view.Speaker{Links: links}}
}

func tracking(nodes ...*view.Node) *Tracker {
	t := New(nil)
	t.SetNodes("self", []view.Link{linkOn(1, 1), linkOn(0, 1)}, nodes)
	return t
}

// answer records a round of tests, which the nodes with these numbers answer.
func (t *Tracker) answer(after time.Duration, numbers ...byte) {
	result := Result{Left: true}
	for _, number := range numbers {
		result.Answers = append(result.Answers, linkOn(0, number).MAC)
	}
	for _, n := range t.Networks() {
		t.Record(start.Add(after), n, result)
	}
}

func hopsFor(networks []Network, addr string) string {
	var hops []netip.Addr
	for _, hop := range networks[NetworkOf(networks, netip.MustParseAddr(addr))].Hops {
		hops = append(hops, hop.Address)
	}
	return fmt.Sprint(hops)
}

func TestPacketsStayOnTheirAddressesSubnetWhereTheyCan(t *testing.T) {
	floating, clone := linkOn(0, 4), linkOn(0, 5)
	floating.Addresses[0], clone.MAC = netip.PrefixFrom(floating.Addresses[0].Addr(), 32), linkOn(0, 1).MAC
	tracker := tracking(
		nodeWith("both", linkOn(1, 2), linkOn(0, 2)), nodeWith("first", linkOn(0, 3)), nodeWith("remote", linkOn(9, 9)),
		nodeWith("floating", floating), nodeWith("clone", clone), nodeWith("same NAT", linkOn(0, 1)))
	for addr, want := range map[string]string{
		"10.77.0.200": "[10.77.0.2 10.77.0.3]", "10.77.8.1": "[10.77.0.2 10.77.0.3]",
		"10.77.1.200": "[10.77.1.2 10.77.0.3]", "fd77::200": "[]",
	} {
		if got := hopsFor(tracker.Networks(), addr); got != want {
			t.Errorf("the packets for %s go to %s; want %s", addr, got, want)
		}
	}
}

func TestANodeIsAskedOnlyWhileItAnswers(t *testing.T) {
	tracker := tracking(nodeWith("birch", linkOn(0, 2)), nodeWith("cedar", linkOn(0, 3)))
	for _, round := range []struct {
		after   time.Duration
		answers []byte
		asked   string
		cutOff  bool
	}{
		{0, []byte{2}, "[10.77.0.2]", false},
		{time.Second, []byte{2, 3}, "[10.77.0.2 10.77.0.3]", false},
		// An hour with no test, as in a frozen speaker, is no hour of silence.
		{time.Hour, []byte{3}, "[10.77.0.2 10.77.0.3]", false},
		{time.Hour + askedWhileSilent, nil, "[10.77.0.3]", true},
		{time.Hour + retriedWhileSilent, nil, "[]", false},
		{2 * time.Hour, []byte{2}, "[10.77.0.2]", false},
	} {
		tracker.answer(round.after, round.answers...)
		if got := hopsFor(tracker.Asked(), service.String()); got != round.asked || tracker.CutOff() != round.cutOff {
			t.Errorf("after %v, %s are asked, and cut off is %v; want %+v", round.after, got, tracker.CutOff(), round)
		}
	}
}

func TestANodeThatHasLeftIsKeptUntilItFallsSilent(t *testing.T) {
	cedar := nodeWith("cedar", linkOn(0, 3))
	first := tracking(nodeWith("birch", linkOn(0, 2)), cedar)
	successor := New(first.Senders())
	for _, tracker := range []*Tracker{first, successor} {
		tracker.SetNodes("self", []view.Link{linkOn(0, 1)}, []*view.Node{cedar})
		tracker.answer(time.Hour, 2, 3)
		if got := hopsFor(tracker.Asked(), service.String()); got != "[10.77.0.2 10.77.0.3]" {
			t.Errorf("%s are asked", got)
		}
		tracker.answer(2*time.Hour, 3)
		tracker.answer(2*time.Hour+retriedWhileSilent, 3)
		if len(tracker.Senders()) != 1 || tracker.Pause() != restInterval {
			t.Errorf("the senders are %v, and the pause %v", tracker.Senders(), tracker.Pause())
		}
	}
}

func TestJudge(t *testing.T) {
	near, far := nodeWith("near", linkOn(0, 2)), nodeWith("far", linkOn(9, 9))
	down := nodeWith("down", linkOn(0, 3))
	down.Lease = view.LeaseGone
	for name, test := range map[string]struct {
		nodes     []*view.Node
		addresses []netip.Addr
		off       string
		unreached []string
	}{
		"alone":                 {nodes: []*view.Node{down}, addresses: []netip.Addr{service}},
		"before any Service":    {nodes: []*view.Node{near}},
		"one on another subnet": {[]*view.Node{near, far}, []netip.Addr{service}, "", []string{"far"}},
		"all on other subnets":  {[]*view.Node{far}, []netip.Addr{service}, "NoSharedSubnet", []string{"far"}},
		"a family that the nodes lack": {
			[]*view.Node{near}, []netip.Addr{service, netip.MustParseAddr("fd77::200")},
			"NoSharedSubnet", []string{"near"},
		},
	} {
		tracker := tracking(test.nodes...)
		tracker.answer(0, 2)
		off, unreached := tracker.Judge(test.addresses)
		if (off == nil) != (test.off == "") || (off != nil && string(off.Reason) != test.off) ||
			!slices.Equal(unreached, test.unreached) {
			t.Errorf("%s: off for %v, and %v are not reached", name, off, unreached)
		}
	}
}

func TestANodeWhoseCableIsOutIsNotAskedForThatSubnetByAnother(t *testing.T) {
	for unplugged, want := range map[byte]string{1: "[10.77.1.2] [10.77.0.2]", 0: "[10.77.1.2] [10.77.1.2]"} {
		links := []view.Link{linkOn(0, 2), linkOn(1, 2)}
		links[unplugged].NoCarrier = true
		networks := tracking(nodeWith("other", links...)).Networks()
		if got := hopsFor(networks, "10.77.1.200") + " " + hopsFor(networks, "10.77.8.1"); got != want {
			t.Errorf("with cable %d out, the packets for subnet 1 and for no subnet go to %s; want %s",
				unplugged, got, want)
		}
	}
}
