package speaker

import (
	"net/netip"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestOneSpeakerReportsForMembersThatHaveNone(t *testing.T) {
	master := &view.Node{Name: "master", Addresses: []netip.Addr{netip.MustParseAddr("10.77.0.5")}}
	far := announcetest.Node("alder", 10)
	far.Speaker.Links[0].Addresses = []netip.Prefix{netip.MustParsePrefix("10.78.0.10/24")}
	nodes := []*view.Node{far, announcetest.Node("birch", 11), announcetest.Node("cedar", 12), master}
	nodes[2].Addresses = []netip.Addr{netip.MustParseAddr("10.77.0.12")}
	for sender, want := range map[string]string{"10.77.0.5": "birch", "10.77.0.12": "", "10.77.0.99": ""} {
		if got := reporterOf(netip.MustParseAddr(sender), nodes); got != want {
			t.Errorf("for %s the reporter is %q, want %q", sender, got, want)
		}
	}
}
