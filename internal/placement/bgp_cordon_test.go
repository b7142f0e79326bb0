package placement_test

import (
	"fmt"
	"testing"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/view"
)

func TestACordonWithdrawsRoutesOnlyWhereThatCostsNothing(t *testing.T) {
	const both, cedarAlone = "[birch cedar]", "[cedar]"
	for name, test := range map[string]struct {
		change func(w *bgpWorld, birch, cedar *view.Node)
		want   string
	}{
		"another node advertises": {func(*bgpWorld, *view.Node, *view.Node) {}, cedarAlone},
		"no hand-over here":       {func(_ *bgpWorld, birch, _ *view.Node) { birch.Speaker.HandOver = false }, both},
		"no hand-over there":      {func(_ *bgpWorld, _, cedar *view.Node) { cedar.Speaker.HandOver = false }, both},
		"all are cordoned":        {func(_ *bgpWorld, _, cedar *view.Node) { cedar.Cordoned = true }, both},
		"the other is not Ready":  {func(_ *bgpWorld, _, cedar *view.Node) { cedar.Ready = false }, both},
		"its session is down":     {func(_ *bgpWorld, _, cedar *view.Node) { cedar.Speaker.Peers = nil }, both},
		"they do not reach each other": {func(_ *bgpWorld, birch, cedar *view.Node) {
			birch.Speaker.Unreached, cedar.Speaker.Unreached = []string{"cedar"}, []string{"birch"}
		}, both},
		"it has the only pod under Local": {func(w *bgpWorld, _, _ *view.Node) {
			w.holders[0].Service.Local = true
			w.holders[0].Endpoints.ByNode = map[string]view.Health{"birch": view.Ready}
		}, "[birch]"},
		"each has a BGPPeer for one router": {func(w *bgpWorld, _, _ *view.Node) {
			w.peers[0].NodeSelectors = nameIs("cedar")
			w.peers = append(w.peers,
				config.Peer{Name: "own", Address: w.peers[0].Address, NodeSelectors: nameIs("birch")})
		}, cedarAlone},
		"it alone has a second router": {func(w *bgpWorld, _, _ *view.Node) {
			w.peers = append(w.peers, config.Peer{Name: "wan", Address: w.addr.Next(), NodeSelectors: nameIs("birch")})
		}, both},
	} {
		t.Run(name, func(t *testing.T) {
			w := newBGPWorld()
			for _, node := range w.nodes {
				node.Speaker.HandOver = true
				node.Speaker.Peers = []view.Peer{{Name: "tor", Established: true, Families: []view.Family{view.IPv4}}}
			}
			w.nodes["birch"].Cordoned = true
			test.change(w, w.nodes["birch"], w.nodes["cedar"])
			var got []string
			for _, advertiser := range w.cluster().BGP(w.addr, w.holders).Nodes {
				got = append(got, advertiser.Node)
			}
			sends := len(w.cluster().Routes("birch", w.addr, w.holders)) > 0
			if fmt.Sprint(got) != test.want || sends != (test.want != cedarAlone) {
				t.Errorf("%v advertise, and birch sends: %v; want %s", got, sends, test.want)
			}
		})
	}
}
