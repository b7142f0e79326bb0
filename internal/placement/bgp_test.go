package placement_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/placement"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

// bgpWorld is two nodes, one IPv4 peer, one plain advertisement and one Service, for each case to change.
type bgpWorld struct {
	addr    netip.Addr
	ads     []config.BGPAdvertisement
	peers   []config.Peer
	nodes   map[string]*view.Node
	holders []placement.Holder
}

func newBGPWorld() *bgpWorld {
	w := &bgpWorld{
		addr:    netip.MustParseAddr("10.77.8.5"),
		ads:     []config.BGPAdvertisement{bgpAd("all", 0, nil)},
		peers:   []config.Peer{{Name: "tor", Address: netip.MustParseAddr("10.77.0.1")}},
		nodes:   map[string]*view.Node{},
		holders: []placement.Holder{holderNamed("web")},
	}
	for _, name := range []string{"birch", "cedar"} {
		w.nodes[name] = &view.Node{
			Name: name, Labels: map[string]string{"name": name}, Speaker: &view.Speaker{}, Lease: view.LeaseHeld,
			Ready: true,
		}
	}
	return w
}

func bgpAd(name string, localPref uint32, services config.Selectors) config.BGPAdvertisement {
	return config.BGPAdvertisement{
		Name: name, AggregationLength: 32, AggregationLengthV6: 128, LocalPref: localPref, ServiceSelectors: services,
	}
}

func holderNamed(name string) placement.Holder {
	return placement.Holder{
		Service:   &view.Service{Key: view.Key{Namespace: "shop", Name: name}, Labels: map[string]string{"name": name}},
		Endpoints: view.Endpoints{Best: view.Ready, ByNode: map[string]view.Health{"cedar": view.Ready}},
	}
}

func nameIs(name string) config.Selectors {
	return config.Selectors{labels.SelectorFromSet(labels.Set{"name": name})}
}

func (w *bgpWorld) cluster() *placement.Cluster {
	pool := &config.Pool{Name: "routed", BGP: w.ads, Ranges: []netipx.IPRange{
		netipx.MustParseIPRange("10.77.8.0-10.77.8.255"), netipx.MustParseIPRange("fd77:8::-fd77:8::ff"),
	}}
	return placement.NewCluster(&config.Config{Pools: []*config.Pool{pool}, Peers: w.peers}, w.nodes)
}

func TestBGPAdvertisers(t *testing.T) {
	const both = "[{birch [tor]} {cedar [tor]}]"
	v6 := netip.MustParseAddr("fd77:8::5")
	tests := map[string]struct {
		change func(w *bgpWorld)
		want   string
		warns  bool
	}{
		"every node under the Cluster policy": {change: func(*bgpWorld) {}, want: both},
		"the endpoint's node under Local": {
			change: func(w *bgpWorld) { w.holders[0].Service.Local = true }, want: "[{cedar [tor]}]",
		},
		"a draining endpoint keeps its route": {want: both, change: func(w *bgpWorld) {
			w.holders[0].Service.Local, w.holders[0].Endpoints.ByNode["birch"] = true, view.Terminating
		}},
		"the advertisement's nodes": {
			change: func(w *bgpWorld) { w.ads[0].NodeSelectors = nameIs("birch") }, want: "[{birch [tor]}]",
		},
		"the peer's nodes": {
			change: func(w *bgpWorld) { w.peers[0].NodeSelectors = nameIs("cedar") }, want: "[{cedar [tor]}]",
		},
		"not an excluded node": {
			change: func(w *bgpWorld) { w.nodes["birch"].Labels[placement.ExcludeLabel] = "" }, want: "[{cedar [tor]}]",
		},
		"not a dead speaker": {
			change: func(w *bgpWorld) { w.nodes["cedar"].Lease = view.LeaseGone }, want: "[{birch [tor]}]",
		},
		"IPv6 on a dual-stack peer": {
			change: func(w *bgpWorld) { w.addr, w.peers[0].DualStack = v6, true }, want: both,
		},
		"IPv4 on an unnumbered peer": {
			change: func(w *bgpWorld) { w.peers[0] = config.Peer{Name: "tor", Interface: "eth1"} }, want: both,
		},
		"only the peers named": {want: both, change: func(w *bgpWorld) {
			w.peers = append(w.peers, config.Peer{Name: "wan", DualStack: true})
			w.ads[0].Peers = []string{"tor", "unknown"}
		}},
		"two localPrefs on a whole pool only warn": {want: both, warns: true, change: func(w *bgpWorld) {
			w.ads = append(w.ads, bgpAd("other", 200, nil))
		}},
		"two localPrefs on different prefixes agree": {want: both, change: func(w *bgpWorld) {
			w.ads = append(w.ads, bgpAd("web", 200, nameIs("web")))
			w.ads[0].AggregationLength = 24
		}},
		"a sharer's conflict silences nobody else": {want: both, warns: true, change: func(w *bgpWorld) {
			w.ads = append(w.ads, bgpAd("mail", 200, nameIs("mail")))
			w.holders = append(w.holders, holderNamed("mail"))
		}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newBGPWorld()
			test.change(w)
			got := w.cluster().BGP(w.addr, w.holders)
			if !got.Advertised || got.Refusal != nil || fmt.Sprint(got.Nodes) != test.want ||
				(len(got.Warnings) > 0) != test.warns {
				t.Errorf("got %+v, want nodes %s and warnings: %v", got, test.want, test.warns)
			}
		})
	}
}

func TestBGPRefusals(t *testing.T) {
	tests := map[string]struct {
		change func(w *bgpWorld)
		reason reason.Reason
		says   string
	}{
		"outside every pool": {
			func(w *bgpWorld) { w.addr = netip.MustParseAddr("10.77.9.1") }, placement.NotInPool, "10.77.9.1",
		},
		"no advertisement": {func(w *bgpWorld) { w.ads = nil }, placement.NoAdvertisement, `pool "routed"`},
		"another Service's": {
			func(w *bgpWorld) { w.ads[0].ServiceSelectors = nameIs("mail") }, placement.NoAdvertisement,
			`serviceSelectors of BGPAdvertisement "all"`,
		},
		"no speaker": {func(w *bgpWorld) { clear(w.nodes) }, placement.NoSpeaker, "DaemonSet"},
		"no node selected": {
			func(w *bgpWorld) { w.ads[0].NodeSelectors = nameIs("oak") }, placement.NoEligibleNode,
			`nodeSelectors of BGPAdvertisement "all"`,
		},
		"no peer": {func(w *bgpWorld) { w.peers = nil }, placement.NoPeer, "create a BGPPeer"},
		"unknown peer": {
			func(w *bgpWorld) { w.ads[0].Peers = []string{"10.77.0.1"} }, placement.NoPeer, `only to "10.77.0.1"`,
		},
		"peer of no node": {
			func(w *bgpWorld) { w.peers[0].NodeSelectors = nameIs("oak") }, placement.NoPeer,
			`nodeSelectors of BGPPeer "tor"`,
		},
		"other family": {
			func(w *bgpWorld) { w.addr = netip.MustParseAddr("fd77:8::5") }, placement.NoPeer, "dualStackAddressFamily",
		},
		"no endpoint": {
			func(w *bgpWorld) { w.holders[0].Endpoints = view.Endpoints{} }, placement.NoEndpoints, "no ready endpoint",
		},
		"network unavailable": {func(w *bgpWorld) {
			w.ads[0].NodeSelectors, w.nodes["birch"].NetworkUnavailable = nameIs("birch"), true
		}, placement.NoEligibleNode, "NetworkUnavailable"},
		"no endpoint where the peer is": {func(w *bgpWorld) {
			w.holders[0].Service.Local, w.peers[0].NodeSelectors = true, nameIs("birch")
		}, placement.NoLocalEndpoint, "shop/web"},
		"labels that bring two localPrefs": {func(w *bgpWorld) {
			w.ads = append(w.ads, bgpAd("web", 200, nameIs("web")))
		}, placement.LocalPrefConflict,
			`"all" and "web" both send 10.77.8.5/32 to BGPPeer "tor", with localPref 0 and 200`},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			w := newBGPWorld()
			test.change(w)
			got := w.cluster().BGP(w.addr, w.holders)
			if len(got.Nodes) > 0 || got.Refusal == nil {
				t.Fatalf("got %+v, want a refusal", got)
			}
			if got.Refusal.Reason != test.reason || !strings.Contains(got.Refusal.Message(), test.says) ||
				got.Refusal.Fix == "" {
				t.Errorf("got %+v, want %s with a fix, saying %q", got.Refusal, test.reason, test.says)
			}
			want := test.reason != placement.NotInPool && test.reason != placement.NoAdvertisement
			if got.Advertised != want {
				t.Errorf("Advertised is %v, want %v", got.Advertised, want)
			}
			for node := range w.nodes {
				if routes := w.cluster().Routes(node, w.addr, w.holders); len(routes) > 0 {
					t.Errorf("%s sends %v all the same", node, routes)
				}
			}
		})
	}
}

func TestRoutesAreMaskedPerAdvertisementAndOutliveTheLease(t *testing.T) {
	w := newBGPWorld()
	w.peers[0].DualStack = true
	w.ads = append(w.ads, config.BGPAdvertisement{Name: "summary", AggregationLength: 24, AggregationLengthV6: 120})
	w.nodes["birch"].Lease = view.LeaseGone
	for addr, want := range map[string]string{
		"10.77.8.5": "tor 10.77.8.5/32 all, tor 10.77.8.0/24 summary",
		"fd77:8::5": "tor fd77:8::5/128 all, tor fd77:8::/120 summary",
	} {
		w.addr = netip.MustParseAddr(addr)
		if got := w.routesOf("birch"); got != want {
			t.Errorf("routes for %s are %q, want %q", addr, got, want)
		}
	}
}

func TestLocalServiceUnderAnAggregateGetsAHostRoute(t *testing.T) {
	summary := config.BGPAdvertisement{Name: "summary", AggregationLength: 24, AggregationLengthV6: 120}
	wide := config.BGPAdvertisement{Name: "wide", AggregationLength: 16}
	toTor := bgpAd("host", 0, nil)
	toTor.Peers = []string{"tor"}
	for name, test := range map[string]struct {
		change func(w *bgpWorld)
		want   string
	}{
		"IPv4": {func(*bgpWorld) {}, "tor 10.77.8.0/24 summary, tor 10.77.8.5/32 summary"},
		"IPv6": {
			func(w *bgpWorld) { w.addr, w.peers[0].DualStack = netip.MustParseAddr("fd77:8::5"), true },
			"tor fd77:8::/120 summary, tor fd77:8::5/128 summary",
		},
		"shared with a Cluster Service": {
			func(w *bgpWorld) { w.holders = []placement.Holder{holderNamed("mail"), w.holders[0]} },
			"tor 10.77.8.0/24 summary, tor 10.77.8.5/32 summary",
		},
		"two aggregates": {
			func(w *bgpWorld) { w.ads = append(w.ads, wide) },
			"tor 10.77.8.0/24 summary, tor 10.77.0.0/16 wide, tor 10.77.8.5/32 summary",
		},
		"one of two peers has its host route already": {
			func(w *bgpWorld) {
				w.ads, w.peers = append(w.ads, toTor), append(w.peers, config.Peer{Name: "wan", DualStack: true})
			},
			"tor 10.77.8.0/24 summary, tor 10.77.8.5/32 host, wan 10.77.8.0/24 summary, wan 10.77.8.5/32 summary",
		},
	} {
		w := newBGPWorld()
		w.ads, w.holders[0].Service.Local = []config.BGPAdvertisement{summary}, true
		test.change(w)
		if got, without := w.routesOf("cedar"), w.routesOf("birch"); got != test.want || without != "" {
			t.Errorf("%s: the pod's node sends %q, want %q; the other sends %q", name, got, test.want, without)
		}
	}
}

func (w *bgpWorld) routesOf(node string) string {
	var routes []string
	for _, route := range w.cluster().Routes(node, w.addr, w.holders) {
		routes = append(routes, fmt.Sprintf("%s %s %s", route.Peer, route.Prefix, route.Advertisement.Name))
	}
	return strings.Join(routes, ", ")
}

func TestSessionsFollowOnlyThePeersSelectors(t *testing.T) {
	w := newBGPWorld()
	w.peers = append(w.peers, config.Peer{Name: "wan", NodeSelectors: nameIs("cedar")})
	w.nodes["cedar"].NetworkUnavailable = true
	for node, want := range map[string]int{"birch": 1, "cedar": 2, "unknown": 0} {
		if got := w.cluster().Sessions(node); len(got) != want {
			t.Errorf("%s has sessions %v, want %d", node, got, want)
		}
	}
}
