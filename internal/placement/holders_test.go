package placement_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// randomHolder has pods on some of the two nodes. Names that come earlier join later.
func randomHolder(random *rand.Rand, addr netip.Addr, place int) placement.Holder {
	h := holderNamed(fmt.Sprint(9 - place))
	h.Service.Key.Namespace = []string{"shop", "other"}[random.IntN(2)]
	h.Service.Local = random.IntN(4) > 0
	if place > 0 {
		h.Service.Joined = map[netip.Addr]time.Time{addr: time.Unix(int64(place), 0)}
	}
	birch, cedar := view.Health(random.IntN(3)), view.Health(random.IntN(3))
	h.Endpoints = view.Endpoints{
		Best: max(birch, cedar), ByNode: map[string]view.Health{"birch": birch, "cedar": cedar},
	}
	return h
}

func servedOn(h placement.Holder, node string) bool {
	return h.Endpoints.Best != view.NoEndpoint && (!h.Service.Local || h.Endpoints.ByNode[node] != view.NoEndpoint)
}

func TestAJoinerNeverDarkensAnEarlierHolder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		w := newLANWorld()
		w.pool.BGP = []config.BGPAdvertisement{bgpAd("all", 0, nil)}
		w.birch.Ready, w.birch.NetworkUnavailable = random.IntN(4) > 0, random.IntN(4) == 0
		peers := []config.Peer{{Name: "tor", Address: netip.MustParseAddr("10.77.0.1")}}
		cluster := placement.NewCluster(&config.Config{Pools: []*config.Pool{w.pool}, Peers: peers},
			map[string]*view.Node{"birch": w.birch, "cedar": w.cedar})
		// served says, for each protocol, whether all traffic of a holder arrives, and checks that Unserved agrees.
		served := func(h placement.Holder, holders []placement.Holder) (onL2, byBGP bool) {
			l2, bgp := cluster.Layer2(w.addr, holders), cluster.BGP(w.addr, holders)
			onL2 = len(l2.Candidates) > 0 && servedOn(h, l2.Candidates[0].Node)
			byBGP = len(bgp.Nodes) > 0 && !slices.ContainsFunc(bgp.Nodes, func(a placement.Advertiser) bool {
				return !servedOn(h, a.Node) || len(cluster.Routes(a.Node, w.addr, holders)) == 0
			})
			if h.Endpoints.Best != view.NoEndpoint && l2.Refusal == nil &&
				(onL2 == slices.Contains(l2.Unserved.Services, h.Service.Key) ||
					byBGP == slices.Contains(bgp.Unserved.Services, h.Service.Key)) {
				t.Fatalf("%s is served: %v and %v, but got %+v and %+v", h.Service.Key, onL2, byBGP, l2, bgp)
			}
			return onL2, byBGP
		}
		var holders []placement.Holder
		for place := range 4 {
			more := append([]placement.Holder{randomHolder(random, w.addr, place)}, holders...)
			for _, h := range holders {
				l2Before, bgpBefore := served(h, holders)
				if l2, bgp := served(h, more); l2Before && !l2 || bgpBefore && !bgp {
					t.Fatalf("%s is served no longer (%v, %v) once %+v joins", h.Service.Key, l2, bgp, more[0])
				}
			}
			holders = more
		}
	}
}
