package speaker

import (
	"net/netip"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/announce/announcetest"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestOneSpeakerReportsForMembersThatHaveNone(t *testing.T) {
	master := &view.Node{Name: "master", Addresses: []netip.Addr{netip.MustParseAddr("10.77.0.5")}}
	far := announcetest.Node("alder", 10)
	far.Speaker.Links[0].Addresses = []netip.Prefix{netip.MustParsePrefix("10.78.0.10/24")}
	nodes := []*view.Node{far, announcetest.Node("birch", 11), announcetest.Node("cedar", 12), master}
	for _, test := range []struct{ from, member, want string }{
		{"10.77.0.5", "master", "birch"},
		{"10.77.0.5", "cedar", ""},
		{"10.77.0.99", "master", ""},
	} {
		heard := report.Heard{From: netip.MustParseAddr(test.from)}
		heard.Members = []report.Member{{Name: test.member}}
		if got := reporterOf(heard, nodes); got != test.want {
			t.Errorf("%+v: the reporter is %q", test, got)
		}
	}
}
